// The schema of npu_quant_matmul, which other families call too.
#pragma once

#include "csrc/dispatch/custom/schema.h"

namespace npu {

inline constexpr Schema kQuantMatmul(R"(
    npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None,
        Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None,
        int? x2_dtype=None, int? pertoken_scale_dtype=None, int? scale_dtype=None,
        int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor)");

}  // namespace npu
