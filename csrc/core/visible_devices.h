// The machine's NPUs according to the driver, which can be queried before CANN is initialized.
#pragma once

#include <optional>
#include <vector>

namespace npu {

struct VisibleDevices {
  int installed;
  std::vector<int> physical_ids;  // as ASCEND_RT_VISIBLE_DEVICES now selects them
};

// Returns nullopt if the driver cannot be queried. Throws for a list that CANN would reject. The
// runtime library must be loaded.
std::optional<VisibleDevices> visible_devices();

}  // namespace npu
