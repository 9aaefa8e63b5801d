// Searches the standard locations for CANN, and chooses between it and the emulator.
#include "csrc/cann/installation.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "csrc/cann/environment.h"

namespace npu::cann {
namespace {

namespace fs = std::filesystem;

enum RuntimeChoice : uint8_t { kAuto, kCann, kEmulator };

RuntimeChoice wanted_runtime() {
  const auto value = environment::choice("TORCH_NPU_RUNTIME", {"auto", "cann", "emulator", "off"});
  TORCH_CHECK(value != 3, "TORCH_NPU_RUNTIME=off turns the NPU off. Unset it to use one.");
  return static_cast<RuntimeChoice>(value.value_or(kAuto));
}

std::vector<fs::path>& search_roots() {
  static std::vector<fs::path> roots;
  return roots;
}

bool is_present(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

bool has_card() {
  std::error_code unreadable;
  for (const auto& node : fs::directory_iterator("/dev", unreadable)) {
    if (node.path().filename().string().starts_with("davinci")) return true;
  }
  return false;
}

// CANN's installers record their install paths in files of `key=value` lines.
std::optional<fs::path> recorded_path(const fs::path& file, const std::string& key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key + "=")) return line.substr(key.size() + 1);
  }
  return std::nullopt;
}

std::vector<fs::path> standard_homes() {
  std::vector<fs::path> parents;
  for (const fs::path& root : search_roots())
    parents.insert(parents.end(), {root / "Ascend", root});
  for (const char* name : {"CONDA_PREFIX", "HOME"}) {
    const fs::path root = environment::text(name);
    if (root.empty()) continue;
    parents.push_back(root / "Ascend");
    if (auto noted = recorded_path(root / "Ascend/ascend_cann_install.info", "Install_Path")) {
      parents.push_back(*noted);
    }
  }
  if (auto noted = recorded_path("/etc/Ascend/ascend_cann_install.info", "Install_Path")) {
    parents.push_back(*noted);
  }
  parents.emplace_back("/usr/local/Ascend");

  std::vector<fs::path> homes;
  for (const fs::path& parent : parents) {
    for (const char* name : {"cann", "ascend-toolkit/latest", "nnae/latest"}) {
      homes.push_back(parent / name);
    }
  }
  return homes;
}

fs::path driver_home() {
  return recorded_path("/etc/ascend_install.info", "Driver_Install_Path_Param")
             .value_or("/usr/local/Ascend") /
         "driver";
}

// Returns the path of Huawei's driver or of a real CANN, if either is installed.
std::optional<fs::path> installed_ascend_software() {
  if (is_present(driver_home() / "lib64")) return driver_home();
  auto homes = standard_homes();
  if (const fs::path home = environment::text("ASCEND_HOME_PATH"); !home.empty())
    homes.push_back(home);
  for (const fs::path& home : homes) {
    if (is_present(home / "lib64/libascendcl.so") &&
        !is_present(home / "include/npu_emu_operator.h"))
      return home;
  }
  return std::nullopt;
}

Installation installation_at(const fs::path& home) {
  const fs::path driver = driver_home() / "lib64";
  return {home,
          {home / "lib64", home / "runtime/lib64", home / "lib64/plugin/opskernel",
           home / "lib64/plugin/nnengine", driver, driver / "common", driver / "driver"}};
}

Installation find_cann(const std::string& why) {
  constexpr const char* kRemedy =
      " Install CANN's toolkit and operator packages and source its set_env.sh, or set "
      "TORCH_NPU_RUNTIME=emulator to run without a card.";
  if (const fs::path home = environment::text("ASCEND_HOME_PATH"); !home.empty()) {
    TORCH_CHECK(is_present(home / "lib64/libascendcl.so"), why,
                ", but ASCEND_HOME_PATH=", home.string(), " holds no lib64/libascendcl.so.",
                kRemedy);
    return installation_at(home);
  }
  const auto homes = standard_homes();
  const auto found = std::ranges::find_if(
      homes, [](const fs::path& home) { return is_present(home / "lib64/libascendcl.so"); });
  TORCH_CHECK(found != homes.end(), why,
              ", but CANN was not found: ASCEND_HOME_PATH is not set, and there is none ",
              "below /usr/local/Ascend, ~/Ascend or the Python environment.", kRemedy);
  return installation_at(*found);
}

}  // namespace

fs::path emulator_home() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&emulator_home), &library);
  return fs::absolute(library.dli_fname).parent_path().parent_path().lexically_normal() /
         "emulator";
}

bool runtime_is_automatic() { return wanted_runtime() == kAuto; }

void add_search_roots(const std::vector<std::string>& roots) {
  search_roots().insert(search_roots().end(), roots.begin(), roots.end());
}

Installation find_installation() {
  const RuntimeChoice wanted = wanted_runtime();
  if (wanted == kCann) return find_cann("TORCH_NPU_RUNTIME=cann asks for CANN");
  if (wanted == kEmulator) return installation_at(emulator_home());
  if (has_card()) return find_cann("This machine has an Ascend card");
  const auto software = installed_ascend_software();
  TORCH_CHECK(!software, "This machine has Ascend software at ", software.value_or("").string(),
              ", but this process sees no card (/dev/davinci*). Load the driver, or give the "
              "container its devices. To run without a card, set TORCH_NPU_RUNTIME=emulator.");
  return installation_at(emulator_home());
}

}  // namespace npu::cann
