"""Cases for the matmul that accumulates into a float32 tensor."""

import torch

from tests.ops.harness import case, randn


@case("_npu_matmul_add_fp32", x=randn(5, 3), weight=randn(5, 4), C=randn(3, 4, dtype=torch.float32))
def matmul_add_fp32(x, weight, C):
    C += x.T @ weight
