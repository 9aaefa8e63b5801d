"""Helpers that compare results on the NPU with results on the CPU."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

TOLERANCE = {torch.float16: 1e-2, torch.bfloat16: 6e-2, torch.float32: 1e-4, torch.float64: 1e-9}
EDGES = torch.tensor([0.0, -0.0, 1, -1, -2, 2, torch.inf, -torch.inf, torch.nan])


def on_npu(values):
    return tree_map_only(
        torch.Tensor, lambda t: t.detach().npu().requires_grad_(t.requires_grad), values
    )


def assert_matches(got, want, tolerance=None):
    """Assert that `got` is on the NPU and has the shapes, dtypes and values of `want`."""
    for actual, expected in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if not isinstance(expected, torch.Tensor):
            assert actual == expected
            continue
        assert actual.is_npu
        limit = TOLERANCE.get(expected.real.dtype, 0) if tolerance is None else tolerance
        torch.testing.assert_close(
            actual.detach().cpu(), expected.detach(), rtol=limit, atol=limit, equal_nan=True
        )


def assert_relatively_close(got, want, tolerance):
    torch.testing.assert_close(got.cpu(), want, rtol=tolerance, atol=0)


def with_gradients(function, args, kwargs):
    outputs = tree_leaves(function(*args, **kwargs))
    inputs = [t for t in tree_leaves((args, kwargs)) if getattr(t, "requires_grad", False)]
    roots = [t for t in outputs if getattr(t, "requires_grad", False)]
    if not roots or not inputs:
        return outputs
    generator = torch.Generator().manual_seed(1)
    grad_outputs = [torch.randn(t.shape, generator=generator).to(t) for t in roots]
    return [*outputs, *torch.autograd.grad(roots, inputs, grad_outputs, allow_unused=True)]


def check_against_cpu(function, *args, tolerance=None, **kwargs):
    """Assert that the function gives the same outputs and gradients on the NPU and the CPU."""
    device_args, device_kwargs = on_npu((args, kwargs))
    got = with_gradients(function, device_args, device_kwargs)
    assert_matches(got, with_gradients(function, args, kwargs), tolerance)


def keep_busy():
    """Queue tens of milliseconds of work on the current stream."""
    matrix = torch.full((768, 768), 1 / 768, device="npu")
    for _ in range(8):
        matrix = matrix @ matrix
    return matrix
