// One-sided reads and writes of another rank's window, and HCCL's functions that register one.
#include "emulator/hccl/window.h"

#include <algorithm>

#include "emulator/hccl/api.h"
#include "emulator/hccl/communicator.h"
#include "emulator/hccl/rendezvous.h"

extern "C" {
#define ACL_FUNCTION(library, need, result, name, ...) result name(__VA_ARGS__);
#include "abi/acl_functions.inc"
#undef ACL_FUNCTION
}

namespace emu::hccl {
namespace {

// A request is followed by the data to write, if any. The reply is kDone and the data that was
// read, or kFailed and an error message.
struct Request {
  uint64_t offset;
  uint64_t bytes_to_read;
};
constexpr char kDone = '+';
constexpr char kFailed = '-';

}  // namespace

Window::Window(void* buffer, uint64_t bytes) : buffer_{static_cast<char*>(buffer), bytes} {
  ::aclrtGetCurrentContext(&context_);
}

void* Window::open(void* address, uint64_t bytes) {
  if (address == nullptr || bytes == 0) fail(HCCL_E_PARA, "a window needs an address and a size");
  const std::lock_guard lock(mutex_);
  if (registered_) fail(HCCL_E_PARA, "the communicator already has a window");
  registered_ = {static_cast<char*>(address), bytes};
  return address;
}

void Window::check_handle(const void* handle) const {
  if (!registered_ || registered_->address != handle)
    fail(HCCL_E_PARA, handle, " is no window of this communicator");
}

void Window::close(const void* handle) {
  const std::lock_guard lock(mutex_);
  check_handle(handle);
  registered_.reset();
}

void Window::wait_for_peers(const void* handle, Links& links, std::span<const uint32_t> peers) {
  std::unique_lock lock(mutex_);
  check_handle(handle);
  if (std::ranges::any_of(peers, [&](uint32_t peer) { return peer >= links.size(); }))
    fail(HCCL_E_PARA, "peerRanks must be ranks of the communicator");
  for (const uint32_t peer : peers) ++exchange_counts_[peer];
  const auto counts = exchange_counts_;
  lock.unlock();
  const auto key = [](int count, uint32_t owner, uint32_t user) {
    return text("window ", count, " of rank ", owner, " for rank ", user);
  };
  for (const uint32_t peer : peers) links.set(key(counts.at(peer), links.rank(), peer), "");
  const Deadline deadline = connect_deadline();
  for (const uint32_t peer : peers) links.get(key(counts.at(peer), peer, links.rank()), deadline);
}

char* Window::locate(uint64_t offset, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const Range range = registered_.value_or(buffer_);
  if (offset > range.bytes || bytes > range.bytes - offset) {
    fail(HCCL_E_PARA, "a window of ", range.bytes, " bytes has no room for ", bytes, " at offset ",
         offset);
  }
  return range.address + offset;
}

void Window::access(Exchange& exchange, uint32_t peer, uint64_t offset, std::span<char> bytes,
                    bool writes) {
  Links& links = exchange.links();
  if (peer == links.rank()) {
    char* own = npuEmuTranslate(locate(offset, bytes.size()), bytes.size());
    if (own == nullptr) fail(HCCL_E_PTR, "its window is not memory of its device");
    std::copy_n(writes ? bytes.data() : own, bytes.size(), writes ? own : bytes.data());
    return;
  }
  const Request request{offset, writes ? 0 : bytes.size()};
  std::string message(reinterpret_cast<const char*>(&request), sizeof(request));
  if (writes) message.append(bytes.data(), bytes.size());
  links.post({peer, Channel::kRequest}, message);
  const auto [box, answer] = exchange.receive({{peer, Channel::kAnswer}});
  if (!answer.starts_with(kDone))
    fail(HCCL_E_PARA, "on rank ", links.name(peer), ", ", answer.substr(1));
  if (!writes) answer.copy(bytes.data(), bytes.size(), 1);
}

std::string Window::answer(std::string_view message) {
  Request request{};
  message.remove_prefix(message.copy(reinterpret_cast<char*>(&request), sizeof(request)));
  const bool writes = !message.empty();
  const uint64_t bytes = writes ? message.size() : request.bytes_to_read;
  try {
    char* place = locate(request.offset, bytes);
    std::string answer(1 + (writes ? 0 : bytes), kDone);
    ::aclrtSetCurrentContext(context_);
    const aclError status =
        writes ? ::aclrtMemcpy(place, bytes, message.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE)
               : ::aclrtMemcpy(&answer[1], bytes, place, bytes, ACL_MEMCPY_DEVICE_TO_HOST);
    if (status != ACL_SUCCESS) fail(status, "the window cannot be reached (error ", status, ")");
    return answer;
  } catch (const std::exception& error) {
    return kFailed + std::string(error.what());
  }
}

}  // namespace emu::hccl

namespace emu::api {

using hccl::Communicator;

void HcclCommRegister(HcclComm comm, void* addr, uint64_t size, void** handle, uint32_t flag) {
  auto& out = required(handle, "handle");
  if (flag != 0) fail(HCCL_E_PARA, "flag must be 0");
  out = Communicator::of(comm)->window->open(addr, size);
}

void HcclCommDeregister(HcclComm comm, void* handle) {
  Communicator::of(comm)->window->close(handle);
}

void HcclCommExchangeMem(HcclComm comm, void* windowHandle, uint32_t* peerRanks,
                         uint32_t peerRankNum) {
  const auto communicator = Communicator::of(comm);
  communicator->window->wait_for_peers(windowHandle, *communicator->links,
                                       {&required(peerRanks, "peerRanks"), peerRankNum});
}

}  // namespace emu::api
