"""Test inputs, and the rules by which a test is skipped."""

import itertools
import unittest
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
import torch

import torch_npu
from torch_npu._core import settings

_Test = Callable[..., Any]
_Pair = tuple[torch.Tensor, torch.Tensor]


@contextmanager
def freeze_rng_state() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        yield


def iter_indices(tensor: torch.Tensor) -> Iterable[Any]:
    if tensor.dim() < 2:
        return range(len(tensor) if tensor.dim() else 0)
    return itertools.product(*map(range, tensor.shape))


def is_iterable(obj: Any) -> bool:
    try:
        return iter(obj) is not None
    except TypeError:
        return False


def get_npu_device() -> str:
    return "npu:" + (settings.text("SET_NPU_DEVICE") or "0")


def set_npu_device() -> str:
    torch_npu.npu.set_device(get_npu_device())
    return get_npu_device()


def _on_both(values: Any, npu_format: int, device: Any) -> _Pair:
    on_host = torch.from_numpy(values)
    on_device = on_host.to(device or get_npu_device(), copy=True)
    if npu_format != -1:
        on_device = torch_npu.npu_format_cast(on_device, npu_format)
    return on_host, on_device


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: Any = None
) -> _Pair:
    """Return the same uniform numbers on the CPU and the NPU. `item` is [dtype, format, shape]."""
    dtype, npu_format, shape = item[:3]
    return _on_both(np.random.uniform(minValue, maxValue, shape).astype(dtype), npu_format, device)


def create_dtype_tensor(
    shape: Sequence[int],
    dtype: torch.dtype,
    npu_format: int = -1,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: Any = None,
) -> _Pair:
    """Like create_common_tensor. A dtype other than bool, float16 and float32 gives int32."""
    floats = {torch.float16: np.float16, torch.float32: np.float32}
    values: Any
    if dtype in floats:
        values = np.random.uniform(min_value, max_value, shape).astype(floats[dtype])
    elif dtype == torch.bool:
        values = np.random.randint(0, 2, shape).astype(bool)
    else:
        values = np.random.randint(min_value, max_value + 1, shape).astype(np.int32)
    if no_zero:
        values[values == 0] = 1
    return _on_both(values, npu_format if dtype in floats else -1, device)


def test_2args_broadcast(fn: Callable[..., torch.Tensor]) -> list[list[Any]]:
    """Return [the CPU's result, the NPU's] for each of two ways to broadcast."""
    results = []
    for shape in ((1, 1, 1), (4, 5)):
        pairs = [create_common_tensor([np.float32, -1, s], 0, 1) for s in ((2, 3, 4, 5), shape)]
        results.append([fn(*side).cpu().numpy() for side in zip(*pairs, strict=True)])
    return results


test_2args_broadcast.__test__ = False  # type: ignore[attr-defined]  # a helper, whatever its name


def check_operators_in_prof(
    expected_operators: Iterable[str], prof: Any, unexpected_operators: Iterable[str] | None = None
) -> bool:
    seen = {event.key.replace("cached_", "") for event in prof.key_averages()}
    return (
        bool(seen)
        and seen >= set(expected_operators)
        and seen.isdisjoint(unexpected_operators or ())
    )


class _SkipRule:
    """A decorator that asks when the test runs, so that importing it does not touch the device."""

    def _objection(self) -> str | None:
        raise NotImplementedError

    def __call__(self, fn: _Test) -> _Test:
        @wraps(fn)
        def test(*args: Any, **kwargs: Any) -> Any:
            if reason := self._objection():
                raise unittest.SkipTest(reason)
            return fn(*args, **kwargs)

        return test


class SkipIfNoLapack(_SkipRule):
    def _objection(self) -> str | None:
        return None if torch._C.has_lapack else "this PyTorch has no LAPACK"


class SupportedDevices(_SkipRule):
    """Chips go by their family: Ascend910B, Ascend910_93, Ascend950, Ascend310P."""

    def __init__(self, supported_devices: Container[str]) -> None:
        self.supported_devices = supported_devices

    def _objection(self) -> str | None:
        name = torch_npu.npu.get_device_name(0)
        length = 12 if name.startswith("Ascend910_") else 9 if name.startswith("Ascend950") else 10
        if name[:length] in self.supported_devices:
            return None
        return f"needs one of {self.supported_devices}, not {name}"


class SkipIfNotGteCANNVersion(_SkipRule):
    def __init__(self, base_version: str, module: str = "CANN") -> None:
        self.base_version = base_version
        self.module = module

    def _objection(self) -> str | None:
        if torch_npu.npu.utils._is_gte_cann_version(self.base_version, self.module):
            return None
        return f"needs {self.module} {self.base_version} or newer"
