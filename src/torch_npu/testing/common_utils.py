"""Generators of test inputs, and decorators that skip tests."""

import itertools
import unittest
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
import torch

from torch_npu._core import settings
from torch_npu.npu.utils import _is_gte_cann_version, get_device_name, set_device

_Test = Callable[..., Any]
_Pair = tuple[torch.Tensor, torch.Tensor]


@contextmanager
def freeze_rng_state() -> Iterator[None]:
    """Return a context that restores the state of the CPU's random generator when it ends."""
    with torch.random.fork_rng(devices=[]):
        yield


def iter_indices(tensor: torch.Tensor) -> Iterable[Any]:
    """Return the index of each element of a tensor: ints for 1-d, tuples for more, none for 0-d."""
    if tensor.dim() < 2:
        return range(len(tensor) if tensor.dim() else 0)
    return itertools.product(*map(range, tensor.shape))


def is_iterable(obj: Any) -> bool:
    """Return whether `iter(obj)` succeeds."""
    try:
        return iter(obj) is not None
    except TypeError:
        return False


def get_npu_device() -> str:
    """Return the device that tests use, such as "npu:0". SET_NPU_DEVICE gives its index."""
    return "npu:" + (settings.text("SET_NPU_DEVICE") or "0")


def set_npu_device() -> str:
    """Make the device of `get_npu_device` the current one, and return it."""
    set_device(get_npu_device())
    return get_npu_device()


def _cpu_and_npu_copies(values: Any, npu_format: int, device: Any) -> _Pair:
    on_host = torch.from_numpy(values)
    on_device = on_host.to(device or get_npu_device(), copy=True)
    if npu_format != -1:
        on_device = torch.ops.npu.npu_format_cast(on_device, npu_format)
    return on_host, on_device


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: Any = None
) -> _Pair:
    """Create a tensor of uniform random values on the CPU, and a copy on the NPU.

    Args:
        item (sequence): the NumPy dtype, the NPU format (-1 for no cast) and the shape.
        minValue, maxValue (float): the range of the values.
        device (optional): the NPU. Default: `get_npu_device()`.

    Returns:
        The CPU tensor and the NPU tensor.
    """
    dtype, npu_format, shape = item[:3]
    return _cpu_and_npu_copies(
        np.random.uniform(minValue, maxValue, shape).astype(dtype), npu_format, device
    )


def create_dtype_tensor(
    shape: Sequence[int],
    dtype: torch.dtype,
    npu_format: int = -1,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: Any = None,
) -> _Pair:
    """Create a tensor of random values on the CPU, and a copy on the NPU.

    Args:
        shape (sequence of ints): the shape.
        dtype (torch.dtype): bool, float16 or float32. Any other dtype gives int32.
        npu_format (int): the format of a floating-point NPU tensor, or -1 for no cast.
        min_value, max_value (int): the range of the values. Integers include both ends.
        no_zero (bool): whether to replace zeros with ones.
        device (optional): the NPU. Default: `get_npu_device()`.

    Returns:
        The CPU tensor and the NPU tensor.
    """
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
    return _cpu_and_npu_copies(values, npu_format if dtype in floats else -1, device)


def test_2args_broadcast(fn: Callable[..., torch.Tensor]) -> list[list[Any]]:
    """Run a binary function on the CPU and the NPU, with two pairs of shapes that broadcast.

    Args:
        fn (callable): takes two float32 tensors.

    Returns:
        For each pair of shapes, the CPU's output and the NPU's, as NumPy arrays.
    """
    results = []
    for shape in ((1, 1, 1), (4, 5)):
        pairs = [create_common_tensor([np.float32, -1, s], 0, 1) for s in ((2, 3, 4, 5), shape)]
        results.append([fn(*side).cpu().numpy() for side in zip(*pairs, strict=True)])
    return results


# Despite its name this is a helper, so pytest must not collect it.
test_2args_broadcast.__test__ = False  # type: ignore[attr-defined]


def check_operators_in_prof(
    expected_operators: Iterable[str], prof: Any, unexpected_operators: Iterable[str] | None = None
) -> bool:
    """Return whether a profile has all the expected operators and none of the unexpected ones.

    Args:
        expected_operators (iterable of str): names, as in `prof.key_averages()`.
        prof: a profiler that has finished. An empty profile gives False.
        unexpected_operators (iterable of str, optional): names that must be absent.
    """
    seen = {event.key.replace("cached_", "") for event in prof.key_averages()}
    return (
        bool(seen)
        and seen >= set(expected_operators)
        and seen.isdisjoint(unexpected_operators or ())
    )


class _SkipRule:
    """A skip decorator that decides when the test runs, so that an import does not use the NPU."""

    def _skip_reason(self) -> str | None:
        raise NotImplementedError

    def __call__(self, fn: _Test) -> _Test:
        @wraps(fn)
        def test(*args: Any, **kwargs: Any) -> Any:
            if reason := self._skip_reason():
                raise unittest.SkipTest(reason)
            return fn(*args, **kwargs)

        return test


class SkipIfNoLapack(_SkipRule):
    """A decorator that skips a test if PyTorch was built without LAPACK."""

    def _skip_reason(self) -> str | None:
        return None if torch._C.has_lapack else "this PyTorch has no LAPACK"


class SupportedDevices(_SkipRule):
    """A decorator that skips a test unless device 0 belongs to one of the given chip families.

    Args:
        supported_devices (list of str): such as "Ascend910B", "Ascend910_93", "Ascend950" and
            "Ascend310P".
    """

    def __init__(self, supported_devices: Container[str]) -> None:
        self.supported_devices = supported_devices

    def _skip_reason(self) -> str | None:
        name = get_device_name(0)
        length = 12 if name.startswith("Ascend910_") else 9 if name.startswith("Ascend950") else 10
        if name[:length] in self.supported_devices:
            return None
        return f"needs one of {self.supported_devices}, not {name}"


class SkipIfNotGteCANNVersion(_SkipRule):
    """A decorator that skips a test if CANN is older than a given version.

    Args:
        base_version (str): the oldest version that the test supports.
        module (str): the component whose version is compared, as for `get_cann_version`.
    """

    def __init__(self, base_version: str, module: str = "CANN") -> None:
        self.base_version = base_version
        self.module = module

    def _skip_reason(self) -> str | None:
        if _is_gte_cann_version(self.base_version, self.module):
            return None
        return f"needs {self.module} {self.base_version} or newer"
