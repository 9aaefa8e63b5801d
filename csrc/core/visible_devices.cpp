// Parses ASCEND_RT_VISIBLE_DEVICES as CANN does.
#include "csrc/core/visible_devices.h"

#include <c10/util/Exception.h>

#include <cstdlib>
#include <cstring>

#include "csrc/cann/environment.h"
#include "csrc/cann/loader.h"

namespace npu {

std::optional<VisibleDevices> visible_devices() {
  cann::tidy_visible_devices();
  uint32_t installed = 0;
  if (!cann::drvGetDevNum || cann::drvGetDevNum(&installed) != 0) return std::nullopt;
  VisibleDevices devices{static_cast<int>(installed)};
  std::vector<int>& ids = devices.physical_ids;
  const char* list = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  if (list == nullptr) {
    while (ids.size() < installed) ids.push_back(static_cast<int>(ids.size()));
    return devices;
  }
  // Like CANN, this stops at any other character, or at a device that is absent.
  const std::string_view numbers(list, std::strspn(list, "0123456789,"));
  for (const std::string& item : environment::split(numbers, ',')) {
    const int64_t id = environment::parse_integer(item).value_or(installed);
    if (id >= installed || ids.size() == installed) break;
    TORCH_CHECK(ids.empty() || id > ids.back(), "ASCEND_RT_VISIBLE_DEVICES=", list,
                " is not valid: CANN takes the devices only in ascending order, each once.");
    ids.push_back(static_cast<int>(id));
  }
  return devices;
}

}  // namespace npu
