// Overloads of the fused operators that accept the keyword `input` in place of `self`.
#pragma once

#include <c10/macros/Export.h>

namespace npu {

// The vendor's sources name an argument `self` that the vendor's wheel names `input`. This adds an
// overload with `input` to each such operator. Call it after all operators are defined.
C10_EXPORT void accept_input_for_self();

}  // namespace npu
