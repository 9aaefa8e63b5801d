// Tests of CPU_AFFINITY_CONF and of the division of cores, on a fake sysfs.
#include "csrc/core/core_plan.h"

#include <c10/util/Exception.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace {

namespace fs = std::filesystem;
using npu::AffinityConfig;
using npu::Cores;

// Two NUMA nodes with interleaved cores, and three cards, two of them on the second node.
class CorePlan : public testing::Test {
 protected:
  void SetUp() override {
    write("devices/system/node/node0/cpulist", "0-1,4-5");
    write("devices/system/node/node1/cpulist", "2-3,6-7");
    for (const std::string bus : {"01", "81", "82", "90"}) {
      const fs::path device = "bus/pci/devices/0000:" + bus + ":00.0";
      write(device / "vendor", "0x19e5");
      write(device / "class", bus == "90" ? "0x020000" : "0x120000");
      write(device / "local_cpulist", bus == "01" ? "0-1,4-5" : "2-3,6-7");
    }
  }
  void TearDown() override { fs::remove_all(sys); }

  void write(const fs::path& file, const std::string& line) const {
    fs::create_directories((sys / file).parent_path());
    std::ofstream(sys / file) << line << '\n';
  }

  const fs::path sys = fs::path(testing::TempDir()) / ("sys-" + std::to_string(getpid()));
  const Cores all{0, 1, 2, 3, 4, 5, 6, 7};
};

TEST_F(CorePlan, SharesStayOnANodeAndInTheCpuset) {
  EXPECT_EQ(npu::share_of_cores(all, {1, 2}, sys), (Cores{2, 3, 6, 7}));
  EXPECT_EQ(npu::share_of_cores({1, 2, 4, 7}, {0, 2}, sys), (Cores{1, 4}));
  EXPECT_EQ(npu::share_of_cores({3}, {2, 8}, sys), (Cores{3}));
  EXPECT_EQ(npu::share_of_cores(all, {1, 2}, sys / "absent"), (Cores{4, 5, 6, 7}));
}

TEST_F(CorePlan, CardsOfOneNodeDivideItsCores) {
  EXPECT_EQ(npu::share_near_card(all, {0, 3}, sys), (Cores{0, 1, 4, 5}));
  EXPECT_EQ(npu::share_near_card(all, {2, 3}, sys), (Cores{6, 7}));
  EXPECT_TRUE(npu::share_near_card({0, 1}, {2, 3}, sys).empty());
}

TEST_F(CorePlan, TheSettingIsReadOrRefused) {
  const auto config = AffinityConfig::parse("mode:2, force:1,NPU1:0-1,npu1:6");
  EXPECT_TRUE(config.mode == AffinityConfig::kFine && config.force && !config.near_card);
  EXPECT_EQ(config.chosen.at(1), (Cores{0, 1, 6}));
  for (const char* text : {"3", "1,npu0:5-2", "1,npu:0-1", "1,force:yes", "1,npu0:0-99999", "on"})
    EXPECT_THROW(AffinityConfig::parse(text), c10::Error) << text;
}

}  // namespace
