"""Cases for npu_gather_sparse_index."""

import torch

from tests.ops.harness import case, integers, learned


@case("npu_gather_sparse_index", input=learned(5, 4), index=integers(0, 5, 2, 3, dtype=torch.int32))
def gather_sparse_index(input, index):
    return input[index]
