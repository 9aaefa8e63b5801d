"""Cases for the vendor's dropout operators."""

import torch

from tests.ops.harness import Options, case, integers, learned, randn


@case("_npu_dropout", Options(random=True), self=learned(4, 40), p=0.0)
def dropout(self, p):
    return self, None


@case(
    "npu_dropout_backward",
    grad_output=randn(2, 8),
    mask=integers(0, 256, 16, dtype=torch.uint8),
    p=0.5,
)
def dropout_backward(grad_output, mask, p):
    return grad_output * (mask[:2, None] >> torch.arange(8) & 1) / (1 - p)
