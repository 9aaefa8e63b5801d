// A device's streams, synchronization and peer access.
#include "emulator/runtime/device.h"

#include <bit>

#include "emulator/runtime/capture.h"
#include "emulator/runtime/context.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/log.h"

namespace emu {
namespace {

// A handle encodes the device and the slot, so an invalid one is detected without dereferencing it.
constexpr uintptr_t kStreamTag = uintptr_t{0x57} << 32;

aclrtStream stream_handle(int device, size_t slot) {
  return std::bit_cast<aclrtStream>(kStreamTag | static_cast<uintptr_t>(device) << 16 | slot);
}

}  // namespace

Device::Device(int index)
    : saturates(settings().chip.family == Family::k310P),
      index_(index),
      memory_(*this, visible_devices()[index], settings().memory) {}

void Device::retain() {
  const std::lock_guard lock(mutex_);
  if (users_ == 0) open_stream();
  ++users_;
}

void Device::release() {
  wait_until_idle();
  const std::lock_guard lock(mutex_);
  if (users_ == 0) return;
  if (--users_ > 0) return;
  for (Stream* stream : streams_) {
    if (stream != nullptr) stream->open = false;
  }
  peers_ = 0;
  stopped_ = false;
}

size_t Device::open_stream() {
  const size_t limit = settings().chip.family == Family::k310P ? 1024 : kMaxStreams;
  for (size_t slot = 0; slot < limit; ++slot) {
    if (streams_[slot] == nullptr) streams_[slot] = new Stream(*this, slot);
    Stream& stream = *streams_[slot];
    if (stream.open) continue;
    stream.stop_on_failure = false;
    stream.force_destroyed = false;
    for (auto& limit : stream.core_limits) limit = 0;
    stream.open = true;
    return slot;
  }
  fail(ACL_ERROR_RT_NO_STREAM_RESOURCE, "device ", index_, " already has its ", limit, " streams");
}

aclrtStream Device::create_stream() {
  const std::lock_guard lock(mutex_);
  return stream_handle(index_, open_stream());
}

void Device::destroy_stream(aclrtStream handle, bool by_force) {
  if (handle == nullptr) fail(ACL_ERROR_INVALID_PARAM, "the default stream cannot be destroyed");
  Stream& target = stream(handle);
  capture::refuse_if_capturing(target, "destroyed");
  target.force_destroyed = by_force;
  target.wait_for(target.end());
  target.take_fault();
  target.open = false;
}

Stream& Device::stream(aclrtStream handle) {
  if (handle == nullptr && captures > 0) {
    fail(ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT,
         "the default stream cannot be used during a capture");
  }
  Stream& found = any_stream(handle);
  if (&found.device() != this) {
    fail(ACL_ERROR_RT_STREAM_CONTEXT, "the stream belongs to device ", found.device().index_,
         ", but this thread's context is on device ", index_);
  }
  return found;
}

void Device::wait_until_idle() {
  for (Stream* stream : streams_) {
    if (stream == nullptr) break;
    stream->wait_for(stream->end());
  }
}

bool Device::is_busy() const {
  return std::ranges::any_of(streams_, [](const Stream* stream) {
    return stream != nullptr && !stream->reached(stream->end());
  });
}

void Device::abort_tasks() {
  stop("the device's tasks are being aborted");
  wait_until_idle();
  for (Stream* stream : streams_) {
    if (stream != nullptr) stream->take_fault();
  }
  stopped_ = false;
}

void Device::synchronize(Clock::time_point deadline) {
  if (captures > 0) {
    fail(ACL_ERROR_RT_STREAM_CAPTURED, "a device cannot be synchronized during a capture");
  }
  if (running_device() == this) {
    fail(ACL_ERROR_RT_PARAM_INVALID, "a host function cannot wait for the device that runs it");
  }
  for (Stream* stream : streams_) {
    if (stream == nullptr) break;
    if (!stream->wait_for(stream->end(), deadline))
      time_out(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the device's work");
  }
  throw_if_stopped();
  // Clear the fault of every stream, and report the first.
  std::optional<Fault> first;
  for (Stream* stream : streams_) {
    if (stream == nullptr) break;
    auto fault = stream->take_fault();
    if (!first) first = std::move(fault);
  }
  if (first) fail(first->code, first->message);
}

void Device::enable_peer(int peer) {
  constexpr int kMostPeers = 8;
  const Family family = settings().chip.family;
  const uint32_t wanted = peers_ | 1U << peer;
  if ((family == Family::kA2 || family == Family::k310P) && std::popcount(wanted) > kMostPeers)
    fail(ACL_ERROR_RT_INTERNAL_ERROR, "device ", index_, " already has its ", kMostPeers, " peers");
  peers_ |= wanted;
}

void Device::stop(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (stopped()) return;
  stop_reason_ = reason;
  stopped_ = true;
}

void Device::throw_stop_reason() {
  const std::lock_guard lock(mutex_);
  fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, stop_reason_);
}

Stream& any_stream(aclrtStream handle) {
  if (handle == nullptr) return *current_device().stream_in_slot(0);
  const uintptr_t bits = std::bit_cast<uintptr_t>(handle) ^ kStreamTag;
  const uintptr_t slot = bits & 0xffff;
  const Device* device = bits >> 16 < kMaxDevices ? existing_device(bits >> 16) : nullptr;
  Stream* stream = device && slot < Device::kMaxStreams ? device->stream_in_slot(slot) : nullptr;
  if (stream == nullptr || !stream->open) {
    fail(ACL_ERROR_RT_INVALID_HANDLE, handle, " is not a stream, or was destroyed");
  }
  return *stream;
}

}  // namespace emu
