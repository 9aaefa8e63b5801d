// Reads and clears a stream's overflow flag.
#include "csrc/backend/overflow.h"

#include <array>

#include "csrc/core/errors.h"
#include "csrc/memory/allocator.h"

namespace npu {

bool has_overflowed(Stream stream) {
  std::array<uint32_t, 16> status{};
  const c10::DataPtr on_device = allocate(sizeof(status), stream);
  stream.submit([address = on_device.get(), handle = stream.handle()] {
    call(cann::aclrtGetOverflowStatus, address, sizeof(status), handle);
  });
  stream.copy_and_wait(status.data(), on_device.get(), sizeof(status), ACL_MEMCPY_DEVICE_TO_HOST,
                       "Reading the overflow flag");
  return status[0] != 0;
}

void clear_overflow(Stream stream) {
  stream.submit([handle = stream.handle()] { call(cann::aclrtResetOverflowStatus, handle); });
}

}  // namespace npu
