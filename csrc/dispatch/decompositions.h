// The hook through which C++ runs PyTorch's decompositions, which are written in Python.
#pragma once

#include <c10/macros/Export.h>

#include <functional>
#include <string>

namespace npu {

// Takes a name such as "aten::elu" and the kind of its first tensor ("real", "complex", "integer"
// or "none"), and returns whether there is a decomposition. If there is, it has registered it as
// the kernel of an operator with the same name and schema in the namespace "npu_decomposed".
using DecompositionSource = std::function<bool(const std::string& name, const std::string& kind)>;

C10_EXPORT void set_decomposition_source(DecompositionSource source);

}  // namespace npu
