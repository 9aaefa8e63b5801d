#include "emulator/hccl/transport.h"

#include <ATen/ops/from_blob.h>

#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "csrc/compat/gloo.h"

namespace emu::hccl {
namespace {

class BoardStore final : public c10d::HashStore {
 public:
  BoardStore(Board& board, Deadline deadline) : board_(board), deadline_(deadline) {}

  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    board_.pin("gloo/" + key, {value.begin(), value.end()});
  }
  std::vector<uint8_t> get(const std::string& key) override {
    const std::string value = board_.read("gloo/" + key, deadline_);
    return {value.begin(), value.end()};
  }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }
  void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds&) override {
    wait(keys);
  }
  bool hasExtendedApi() const override { return false; }

 private:
  Board& board_;
  Deadline deadline_;
};

struct GlooTransfer final : Transfer {
  explicit GlooTransfer(c10::intrusive_ptr<c10d::Work> work) : work(std::move(work)) {}
  // Time limits are the caller's, who cancels.
  bool wait() override { return work->wait(std::chrono::years(10)); }
  void cancel() override { work->abort(); }

  c10::intrusive_ptr<c10d::Work> work;
};

struct GlooWire final : Wire {
  std::unique_ptr<Transfer> start(bool sends, uint32_t peer, int lane,
                                  std::span<char> bytes) override {
    std::vector tensors{at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte)};
    const auto other = static_cast<int>(peer);
    return std::make_unique<GlooTransfer>(sends ? backend->send(tensors, other, lane)
                                                : backend->recv(tensors, other, lane));
  }

  c10::intrusive_ptr<c10d::Backend> backend;
};

}  // namespace

std::unique_ptr<Wire> Wire::connect(Board& board, uint32_t rank, uint32_t size,
                                    const std::string& host, Deadline deadline) {
  using Gloo = c10d::ProcessGroupGloo;
  using namespace std::chrono_literals;
  auto options = c10::make_intrusive<Gloo::Options>(
      std::max(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()), 1000ms));
  options->devices = {Gloo::createDeviceForHostname(host, /*lazy=*/false)};
  options->threads = 0;  // only Gloo's collectives use them
  auto wire = std::make_unique<GlooWire>();
  wire->backend = c10::make_intrusive<Gloo>(c10::make_intrusive<BoardStore>(board, deadline), rank,
                                            size, std::move(options));
  return wire;
}

}  // namespace emu::hccl
