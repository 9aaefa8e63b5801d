"""Verifies the checksum of every matmul in the process, for a limited time."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from torch_npu.asd import checksum
from torch_npu.npu.streams import is_current_stream_capturing

_logger = logging.getLogger("torch_npu.silent")
_AFTER_BACKEND_SELECT = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

# The operands a and b, the output c and an optional addend: c should equal a @ b + addend.
_Matmul = tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor | None]


def _as_matrix(tensor: torch.Tensor) -> torch.Tensor:
    return tensor[None].flatten(0, -2)


def _mm_operands(output: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> Iterator[_Matmul]:
    yield a, b, output, None


def _addmm_operands(output: Any, bias: Any, a: Any, b: Any, **scales: Any) -> Iterator[_Matmul]:
    beta = scales.get("beta", 1)
    if scales.get("alpha", 1) == 1:
        yield a, b, output, bias.float() * beta if beta != 0 else None


def _linear_operands(
    output: torch.Tensor, layer: torch.nn.Linear, x: torch.Tensor
) -> Iterator[_Matmul]:
    yield _as_matrix(x), layer.weight.mT, _as_matrix(output), layer.bias


def _linear_backward_operands(
    output: Any, x: Any, grad: Any, weight: Any, _: Any
) -> Iterator[_Matmul]:
    if output[0] is not None:
        yield _as_matrix(grad), weight, _as_matrix(output[0]), None
    if output[1] is not None:
        yield _as_matrix(grad).mT, _as_matrix(x), output[1], None


_OPERATORS: dict[str, Callable[..., Iterator[_Matmul]]] = {
    "mm": _mm_operands,
    "bmm": _mm_operands,
    "addmm": _addmm_operands,
    "baddbmm": _addmm_operands,
    "linear_backward": _linear_backward_operands,
}


class MatmulChecker:
    """Intercepts the matmul operators, and logs a warning for each output that is wrong."""

    def __init__(self) -> None:
        self._deadline = 0.0
        self._thread = threading.local()
        self._library: torch.library.Library | None = None

    def check_for(self, seconds: float) -> None:
        """Check every matmul from now until this many seconds have passed."""
        self._deadline = time.monotonic() + seconds
        if self._library is not None:
            return
        # Unlike a dispatch mode, a kernel at BackendSelect sees the calls of all threads. It is
        # never unregistered, since another thread may be running it.
        self._library = torch.library.Library("aten", "IMPL")
        for name in _OPERATORS:
            self._library.impl(name, partial(self._run, name), "BackendSelect", with_keyset=True)
        # The forward pass of `linear` is launched before dispatch reaches that key.
        torch.nn.modules.module.register_module_forward_hook(self._after_module)

    def _run(self, name: str, keys: Any, *args: Any, **kwargs: Any) -> Any:
        output = getattr(torch.ops.aten, name).default.redispatch(
            keys & _AFTER_BACKEND_SELECT, *args, **kwargs
        )
        self._check(name, _OPERATORS[name](output, *args, **kwargs))
        return output

    def _after_module(self, module: torch.nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if not torch.compiler.is_compiling() and type(module) is torch.nn.Linear and inputs:
            self._check("linear", _linear_operands(output, module, *inputs))

    def _check(self, name: str, matmuls: Iterator[_Matmul]) -> None:
        if time.monotonic() >= self._deadline or getattr(self._thread, "is_checking", False):
            return
        self._thread.is_checking = True  # The check's own matmuls must not be checked.
        try:
            with torch.no_grad():
                for a, b, c, added in matmuls:
                    if _can_check(a, b, c) and checksum.is_wrong(a, b, c, added):
                        _logger.warning(
                            "Matmul checksum found an abnormal output: %s of %s and %s, %s on %s.",
                            *(name, list(a.shape), list(b.shape), c.dtype, c.device),
                        )
        finally:
            self._thread.is_checking = False


def _can_check(*operands: torch.Tensor) -> bool:
    return all(map(is_plain, operands)) and operands[-1].dtype in checksum.DTYPES


def is_plain(tensor: torch.Tensor) -> bool:
    """Return whether this is an ordinary, non-empty NPU tensor whose values can be read now."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.device.type == "npu"
        and tensor.layout == torch.strided
        and tensor.numel() > 0
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
        and not is_current_stream_capturing()
    )
