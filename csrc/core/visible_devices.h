// The machine's NPUs according to the driver, which can be asked before CANN has started.
#pragma once

#include <optional>
#include <vector>

namespace npu {

struct VisibleDevices {
  int installed;
  std::vector<int> physical_ids;  // as ASCEND_RT_VISIBLE_DEVICES now selects them
};

// Nothing if the driver does not tell. Throws for a list that CANN would reject. The runtime must
// be loaded.
std::optional<VisibleDevices> visible_devices();

}  // namespace npu
