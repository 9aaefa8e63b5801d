#include "csrc/runtime/visible_devices.h"

#include <cstdlib>

#include "csrc/cann/environment.h"
#include "csrc/cann/loader.h"

namespace npu {

// Like CANN, this stops at the first id that is malformed, absent or out of order.
std::optional<VisibleDevices> visible_devices() {
  uint32_t installed = 0;
  if (!cann::drvGetDevNum || cann::drvGetDevNum(&installed) != 0) return std::nullopt;
  VisibleDevices devices{static_cast<int>(installed)};
  std::vector<int>& ids = devices.physical_ids;
  constexpr const char* kList = "ASCEND_RT_VISIBLE_DEVICES";
  if (std::getenv(kList) == nullptr) {
    while (ids.size() < installed) ids.push_back(static_cast<int>(ids.size()));
    return devices;
  }
  for (const std::string& item : environment::split(environment::text(kList), ',')) {
    const int64_t id = environment::whole_number(item).value_or(-1);
    if (id <= (ids.empty() ? -1 : ids.back()) || id >= installed) break;
    ids.push_back(static_cast<int>(id));
  }
  return devices;
}

}  // namespace npu
