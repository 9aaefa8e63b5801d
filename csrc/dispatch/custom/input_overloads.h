#pragma once

#include <c10/macros/Export.h>

namespace npu {

// The vendor's sources call an argument `self` that its wheel calls `input`. This gives each such
// operator another overload, once all are defined.
C10_EXPORT void accept_input_for_self();

}  // namespace npu
