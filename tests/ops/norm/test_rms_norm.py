"""npu_rms_norm, against its formula in float64."""

import pytest
import torch

import torch_npu
from tests.support import (
    TOLERANCE,
    assert_matches,
    on_npu,
    with_gradients,
)


def check(on_device, reference, tensors):
    got = with_gradients(on_device, on_npu(tensors), {})
    assert_matches(got, with_gradients(reference, tensors, {}), 3 * TOLERANCE[tensors[0].dtype])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("shape", "normalized"), [((2, 5, 32), (32,)), ((3, 4, 8), (4, 8)), ((32,), (32,))]
)
def test_rms_norm(shape, normalized, dtype):
    def reference(x, gamma):
        inner = tuple(range(-gamma.dim(), 0))
        rstd = (x.double().square().mean(inner, keepdim=True) + 1e-3).rsqrt()
        return (x.double() * rstd * gamma.double()).to(dtype), rstd.float().detach()

    tensors = [torch.randn(size).to(dtype).requires_grad_() for size in (shape, normalized)]
    check(lambda x, gamma: torch_npu.npu_rms_norm(x, gamma, 1e-3), reference, tensors)
