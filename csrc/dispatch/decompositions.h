// PyTorch keeps its decompositions in Python, which the operators know nothing of.
#pragma once

#include <c10/macros/Export.h>

#include <functional>
#include <string>

namespace npu {

// Given a name such as "aten::elu" and the kind of its first tensor ("real", "complex", "integer"
// or "none"), it says whether there is a decomposition. If so, it has made that the kernel of an
// operator of the same name and schema in the namespace "npu_decomposed".
using DecompositionSource = std::function<bool(const std::string& name, const std::string& kind)>;

C10_EXPORT void set_decomposition_source(DecompositionSource source);

}  // namespace npu
