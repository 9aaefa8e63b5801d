"""Compiles and launches a generated kernel, or else computes its formula with aclnn.

Inductor's own launcher is not used, since it autotunes with CUDA's timers.
"""

import inspect
import linecache
import math
import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor
from torch._inductor.codecache import sha256_hash

from torch_npu import _C
from torch_npu._compiler.overlap import storage_id
from torch_npu._core import settings
from torch_npu._core.formats import Format, get_npu_format
from torch_npu._inductor.triton.blocks import Tiling
from torch_npu._inductor.triton.evaluator import SCOPE, Evaluator, slabs
from torch_npu._inductor.triton.verification import UnusableKernelError, Verifier
from torch_npu.npu import streams, utils

_LONGEST_REASON = 300


def _verifies() -> bool:
    if settings.text("TORCH_NPU_VERIFY_KERNELS"):
        return settings.flag("TORCH_NPU_VERIFY_KERNELS")
    return not _C.is_emulated()


@cache
def _vector_cores(device: int) -> int:
    return utils.get_device_properties(device).vector_core_num


def _jit(name: str, source: str) -> Any:
    """Return the kernel as a Triton function, with one binary for all values of its arguments."""
    import triton

    from torch_npu._inductor.triton import helpers

    # Triton asks `inspect` for the source, which looks in this cache first.
    file = f"<{name} {sha256_hash(source.encode())[:8]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope: dict[str, Any] = {"__name__": __name__, "triton": triton, "tl": triton.language}
    scope |= {"tl_math": triton.language.math, "libdevice": helpers, "triton_helpers": helpers}
    exec(compile(source, file, "exec"), scope)
    variables = list(inspect.signature(scope[name]).parameters)[:-2]
    return triton.jit(scope[name], do_not_specialize=variables)


def _summary(error: BaseException) -> str:
    """Return the first cause of a compiler's error, without the source that Triton quotes."""
    while error.__cause__:
        error = error.__cause__
    text = str(getattr(error, "error_message", None) or error)
    line = next((line for line in text.splitlines() if "error: " in line), text)
    return f"{type(error).__name__}: {' '.join(line.split())[:_LONGEST_REASON]}"


def _copy_of(tensor: Tensor) -> Tensor:
    """Copy a tensor with all of its storage, since a kernel treats it as a pointer."""
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return tensor.new_empty(0).set_(tensor.untyped_storage().clone(), *layout)


def _is_fractal(tensor: Tensor) -> bool:
    """Return whether it has a private format, which a kernel cannot read."""
    # The first test is the cheaper one, and holds for every such storage.
    return not tensor.untyped_storage().resizable() and get_npu_format(tensor) == Format.FRACTAL_NZ


def _span(tensor: Tensor) -> Tensor:
    """Return a flat view from the tensor's first element to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.detach().as_strided([last + 1 if tensor.numel() else 0], [1])


class Launcher:
    """The callable for one kernel in Inductor's generated module.

    Args:
        name: The name of its function, followed by a number.
        source: Its Triton function, or "" if it is left to aclnn.
        formula: The code that `formula.write` returns.
        tiling: How it covers its axes.
        read: The positions of the tensors that it loads from.
        written: The positions of those that it stores to.
    """

    def __init__(
        self,
        name: str,
        source: str,
        formula: str,
        tiling: Tiling,
        read: tuple[int, ...],
        written: tuple[int, ...],
    ) -> None:
        self._name, self._source, self._tiling = name, source, tiling
        self._read, self._written = read, written
        self._tensors = {*read, *written}
        scope: dict[str, Any] = dict(SCOPE)
        exec(formula, scope)
        self._sizes: Callable[..., list[int]] = scope["sizes"]
        self._formula: Callable[..., None] = scope["formula"]
        self._elements = tiling.elements
        self._proven: set[tuple[int, int]] = set()  # Each pair of block sizes is another binary.
        self._lock = threading.Lock()

    @cached_property
    def _function(self) -> Any:
        return _jit(self._name.rpartition("_")[0], self._source)

    def __call__(self, *arguments: Any) -> None:
        sizes = self._sizes(*arguments)
        if 0 in sizes[: self._tiling.parallel_axes]:
            return
        if (device := arguments[0].device.index) != _C.current_device():
            with utils.device(device):
                self(*arguments)
        elif any(_is_fractal(arguments[i]) for i in self._tensors):
            self._call_with_plain_copies(arguments)
        elif not self._source:
            self._evaluate(Evaluator, arguments, sizes, {})
        elif (blocks := self._tiling.blocks(sizes, self._elements)) in self._proven:
            self._launch(arguments, sizes, blocks)
        else:
            with self._lock:
                self._launch_first(arguments, sizes)

    def _call_with_plain_copies(self, arguments: Sequence[Any]) -> None:
        tensors = {id(arguments[i]): arguments[i] for i in self._tensors}
        copies = {key: _span(x).clone() for key, x in tensors.items() if _is_fractal(x)}
        self(*(copies.get(id(argument), argument) for argument in arguments))
        for key in copies.keys() & {id(arguments[i]) for i in self._written}:
            _span(tensors[key]).copy_(copies[key])

    def _launch(self, arguments: Sequence[Any], sizes: list[int], blocks: tuple[int, int]) -> None:
        programs = min(self._tiling.tiles(sizes, blocks), _vector_cores(arguments[0].device.index))
        self._function[programs,](*arguments, *blocks)

    def _evaluate(
        self,
        kind: type[Evaluator],
        arguments: Sequence[Any],
        sizes: list[int],
        sources: dict[int, Tensor],
    ) -> None:
        with torch.no_grad(), torch.autocast("npu", enabled=False):
            for ranges in slabs(sizes, self._tiling.parallel_axes):
                evaluator = kind(ranges, self._tiling.parallel_axes, arguments[0].device, sources)
                self._formula(evaluator, *arguments)
                evaluator.finish()

    def _save_overwritten(self, arguments: Sequence[Any]) -> dict[int, Tensor]:
        """Copy the tensors that the kernel both reads and writes. Map each one's id to its copy."""
        written = {storage_id(arguments[i]) for i in self._written}
        read = [arguments[i] for i in self._read]
        return {id(x): _copy_of(x) for x in read if storage_id(x) in written}

    def _launch_first(self, arguments: Sequence[Any], sizes: list[int]) -> None:
        verifies, sources, warning = _verifies(), {}, ""
        # Nothing can be compared during a capture, so the graph gets the aclnn operators.
        if self._source and not (verifies and streams.is_current_stream_capturing()):
            if verifies:  # An earlier failure, of whatever type, must not be blamed on this kernel.
                streams.current_stream().synchronize()
            try:
                sources = self._save_overwritten(arguments) if verifies else {}
                blocks = self._launch_fitting(arguments, sizes)
                if verifies:
                    self._evaluate(Verifier, arguments, sizes, sources)
                self._proven.add(blocks)
                return
            except torch.OutOfMemoryError:
                pass  # The comparison is left to a later call.
            except UnusableKernelError as reason:
                self._source = ""
                warning = (
                    f"The generated kernel {self._name} is replaced by aclnn operators, which are "
                    f"slower. It {reason}"
                )
        self._evaluate(Evaluator, arguments, sizes, sources)
        if warning:  # It comes last, since a filter may turn it into an exception.
            settings.warn(warning)

    def _launch_fitting(self, arguments: Sequence[Any], sizes: list[int]) -> tuple[int, int]:
        """Compile and launch the kernel, and halve its tile while that overflows the buffer."""
        while True:
            blocks = self._tiling.blocks(sizes, self._elements)
            try:
                self._launch(arguments, sizes, blocks)
                return blocks
            except (torch.OutOfMemoryError, torch.AcceleratorError):
                raise
            except Exception as error:
                smaller = min(self._elements, math.prod(blocks)) // 2
                if "overflow" not in str(error) or self._tiling.blocks(sizes, smaller) == blocks:
                    raise UnusableKernelError(f"failed to compile. {_summary(error)}") from error
                self._elements = smaller
