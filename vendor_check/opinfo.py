"""Programs that run samples of PyTorch's operator database, OpInfo."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from tests.ops.opinfo import OPERATORS, has_values, on_device, samples
from tests.support import on_npu, with_gradients
from vendor_check.recorder import Program


def _run(op: Any, sample: Any, device: str) -> Any:
    arguments = (sample.input, *sample.args), sample.kwargs
    arguments = on_npu(arguments) if device == "npu" else arguments
    return with_gradients(on_device(op, op, device), *arguments)


def _launch(op: Any, sample: Any) -> None:
    _run(op, sample, "npu")


def _check_values(op: Any, sample: Any) -> None:
    want = _run(op, sample, "cpu")
    got = tree_map_only(torch.Tensor, torch.Tensor.cpu, _run(op, sample, "npu"))
    if not has_values(op, sample):
        got, want = tree_map_only(torch.Tensor, torch.zeros_like, (got, want))
    for actual, expected in zip(got, want, strict=True):
        if actual is not None or expected is not None:
            torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True)


def _steps(op: Any, dtype: torch.dtype, count: int) -> Iterator[Callable[[], None]]:
    # Some samples come from these generators, and both adapters must get the same ones.
    random.seed(0)
    np.random.seed(0)
    grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    for sample in samples(op, dtype, count, grad):
        yield partial(_check_values if dtype == torch.float32 else _launch, op, sample)


def programs(dtype: torch.dtype, count: int) -> dict[str, Program]:
    """Return a program of up to `count` samples for each operator.

    Results are compared with the CPU's only in float32, where one tolerance fits all operators.
    """
    suffix = "" if dtype == torch.float32 else f" in {str(dtype).removeprefix('torch.')}"
    return {
        name + suffix: partial(_steps, op, dtype, count)
        for name, op in OPERATORS.items()
        if dtype in op.dtypes
    }
