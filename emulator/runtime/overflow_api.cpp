// The saturation mode, and each stream's overflow flag.
#include <cstring>

#include "emulator/runtime/call.h"
#include "emulator/runtime/capture.h"
#include "emulator/runtime/context.h"

bool npuEmuSaturates() { return emu::running_device()->saturates.load(std::memory_order_relaxed); }

void npuEmuNoteOverflow() {
  emu::Stream& stream = *emu::running_stream();
  if (stream.tracks_overflows) stream.overflowed = true;
}

namespace emu::api {

void aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  Device& device = current_device();
  const bool saturating = mode == ACL_RT_OVERFLOW_MODE_SATURATION;
  if (!saturating && mode != ACL_RT_OVERFLOW_MODE_INFNAN)
    fail(ACL_ERROR_RT_PARAM_INVALID, "mode ", mode, " is unknown");
  if (settings().chip.family == (saturating ? Family::k950 : Family::k310P))
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, settings().chip.name, " lacks overflow mode ", mode);
  device.saturates = saturating;
}

void aclrtSetStreamOverflowSwitch(aclrtStream stream, uint32_t flag) {
  if (flag > 1) fail(ACL_ERROR_INVALID_PARAM, "flag is ", flag, ", not 0 or 1");
  Stream& target = any_stream(stream);
  capture::refuse_if_capturing(target, "switched to track overflows");
  if (!target.device().saturates)
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only a device that saturates can track overflows");
  target.tracks_overflows = flag != 0;
}

void aclrtGetOverflowStatus(void* outputAddr, size_t outputSize, aclrtStream stream) {
  constexpr size_t kBytes = 64;
  Stream& target = current_device().stream(stream);
  if (outputSize != kBytes)
    fail(ACL_ERROR_RT_PARAM_INVALID, "outputSize is ", outputSize, " instead of ", kBytes);
  capture::refuse_if_capturing(target, "asked for its overflow status");
  target.submit("GET_OVERFLOW_STATUS", /*light=*/true, [&target, outputAddr] {
    char* status = npuEmuTranslate(outputAddr, kBytes);
    if (status == nullptr) fail(ACL_ERROR_RT_PARAM_INVALID, "outputAddr is not device memory");
    std::memset(status, 0, kBytes);
    status[0] = target.overflowed ? 1 : 0;
  });
}

void aclrtResetOverflowStatus(aclrtStream stream) {
  Stream& target = current_device().stream(stream);
  capture::refuse_if_capturing(target, "cleared of its overflow status");
  target.submit("CLEAR_OVERFLOW_STATUS", /*light=*/true, [&target] { target.overflowed = false; });
}

}  // namespace emu::api
