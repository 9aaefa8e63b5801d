// Implements the interface that kernels use to communicate.
#include "emulator/hccl/group.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "emulator/hccl/api.h"
#include "emulator/hccl/operations.h"

namespace emu::hccl {
namespace {

class KernelSession final : public Session {
 public:
  KernelSession(Exchange& exchange, Window& window) : exchange_(exchange), window_(window) {}

  void all_to_all(const std::string& signature, const std::vector<std::span<char>>& sent,
                  const ReceiveBuffer& receive_buffer) override {
    Links& links = exchange_.links();
    for (uint32_t peer = 0; peer < links.size(); ++peer)
      links.post({peer, Channel::kKernel}, text(sent[peer].size(), ' ', signature));
    std::vector<std::span<char>> received;
    for (uint32_t peer = 0; peer < links.size(); ++peer) {
      const size_t bytes = peer == links.rank() ? sent[peer].size() : agree(peer, signature);
      received.emplace_back(receive_buffer(peer, bytes), bytes);
    }
    // After a failure the caller frees the buffers, so the transport must stop using them.
    const auto cancel = c10::make_scope_exit([&] { exchange_.cancel_transfers(); });
    for (uint32_t peer = 0; peer < links.size(); ++peer) {
      if (peer == links.rank()) {
        std::copy(sent[peer].begin(), sent[peer].end(), received[peer].begin());
        continue;
      }
      exchange_.start(Direction::kReceive, peer, Lane::kKernel, received[peer]);
      exchange_.start(Direction::kSend, peer, Lane::kKernel, sent[peer]);
    }
    exchange_.finish();
  }

  void read(uint32_t peer, uint64_t offset, std::span<char> bytes) override {
    window_.access(exchange_, peer, offset, bytes, /*writes=*/false);
  }

  void write(uint32_t peer, uint64_t offset, std::span<char> bytes) override {
    window_.access(exchange_, peer, offset, bytes, /*writes=*/true);
  }

 private:
  // Checks that the peer runs the same operation, and returns the number of bytes that it sends.
  size_t agree(uint32_t peer, const std::string& signature) {
    const std::string message = exchange_.receive({{peer, Channel::kKernel}}).second;
    if (const std::string theirs = message.substr(message.find(' ') + 1); theirs != signature) {
      exchange_.abort(HCCL_E_PARA, text("it began ", signature, ", but rank ",
                                        exchange_.links().name(peer), " began ", theirs));
    }
    return std::stoull(message);
  }

  Exchange& exchange_;
  Window& window_;
};

class NamedGroup final : public Group {
 public:
  explicit NamedGroup(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)) {}

  uint32_t rank() const override { return communicator_->links->rank(); }
  uint32_t size() const override { return communicator_->links->size(); }
  uint64_t buffer_bytes() const override { return communicator_->buffer_bytes; }

  void run(const char* name, const std::function<void(Session&)>& kernel) override {
    Communicator& communicator = *communicator_;
    const std::lock_guard lock(communicator.running_kernel);
    Exchange exchange(*communicator.links, text(name, " of communicator ", communicator.name),
                      communicator.timeout);
    count_operation(exchange);
    KernelSession session(exchange, *communicator.window);
    try {
      kernel(session);
    } catch (const c10::Error& error) {
      exchange.abort(HCCL_E_PARA, error.what_without_backtrace());
    } catch (const std::exception& error) {
      exchange.abort(HCCL_E_PARA, error.what());
    }
  }

 private:
  std::shared_ptr<Communicator> communicator_;
};

}  // namespace
}  // namespace emu::hccl

void npuEmuFindGroup(const char* name, std::unique_ptr<emu::hccl::Group>* found) {
  if (auto communicator = emu::hccl::Communicator::named(name))
    *found = std::make_unique<emu::hccl::NamedGroup>(std::move(communicator));
}
