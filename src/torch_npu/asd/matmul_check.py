"""Checking the matrix products of the process for a while."""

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
_BELOW_US = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

# a, b, c and what was added, where c should be a @ b + added.
_Product = tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor | None]


def _rows(tensor: torch.Tensor) -> torch.Tensor:
    return tensor[None].flatten(0, -2)


def _of_multiply(result: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> Iterator[_Product]:
    yield a, b, result, None


def _of_multiply_add(result: Any, bias: Any, a: Any, b: Any, **scales: Any) -> Iterator[_Product]:
    beta = scales.get("beta", 1)
    if scales.get("alpha", 1) == 1:
        yield a, b, result, bias.float() * beta if beta != 0 else None


def _of_linear(result: torch.Tensor, layer: torch.nn.Linear, x: torch.Tensor) -> Iterator[_Product]:
    yield _rows(x), layer.weight.mT, _rows(result), layer.bias


def _of_linear_backward(result: Any, x: Any, grad: Any, weight: Any, _: Any) -> Iterator[_Product]:
    if result[0] is not None:
        yield _rows(grad), weight, _rows(result[0]), None
    if result[1] is not None:
        yield _rows(grad).mT, _rows(x), result[1], None


_OPERATORS: dict[str, Callable[..., Iterator[_Product]]] = {
    "mm": _of_multiply,
    "bmm": _of_multiply,
    "addmm": _of_multiply_add,
    "baddbmm": _of_multiply_add,
    "linear_backward": _of_linear_backward,
}


class ProductChecker:
    def __init__(self) -> None:
        self._until = 0.0
        self._thread = threading.local()
        self._library: torch.library.Library | None = None

    def check_for(self, seconds: float) -> None:
        self._until = time.monotonic() + seconds
        if self._library is not None:
            return
        # Unlike a dispatch mode, a kernel at this key sees all threads. It is never removed, since
        # another thread may be inside it.
        self._library = torch.library.Library("aten", "IMPL")
        for name in _OPERATORS:
            self._library.impl(name, partial(self._run, name), "BackendSelect", with_keyset=True)
        # The forward pass of `linear` is launched above that key.
        torch.nn.modules.module.register_module_forward_hook(self._after_module)

    def _run(self, name: str, keys: Any, *args: Any, **kwargs: Any) -> Any:
        result = getattr(torch.ops.aten, name).default.redispatch(keys & _BELOW_US, *args, **kwargs)
        self._check(name, _OPERATORS[name](result, *args, **kwargs))
        return result

    def _after_module(self, module: torch.nn.Module, inputs: tuple[Any, ...], result: Any) -> None:
        if not torch.compiler.is_compiling() and type(module) is torch.nn.Linear and inputs:
            self._check("linear", _of_linear(result, module, *inputs))

    def _check(self, name: str, products: Iterator[_Product]) -> None:
        if time.monotonic() >= self._until or getattr(self._thread, "is_checking", False):
            return
        self._thread.is_checking = True  # the check multiplies too
        try:
            with torch.no_grad():
                for a, b, c, added in products:
                    if _can_check(a, b, c) and checksum.is_wrong(a, b, c, added):
                        _logger.warning(
                            "The result of Matmul checksum is abnormal: %s of %s and %s, %s on %s.",
                            *(name, list(a.shape), list(b.shape), c.dtype, c.device),
                        )
        finally:
            self._thread.is_checking = False


def _can_check(*operands: torch.Tensor) -> bool:
    return all(map(is_plain, operands)) and operands[-1].dtype in checksum.DTYPES


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it has values on an NPU that can be computed with and read now."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.device.type == "npu"
        and tensor.layout == torch.strided
        and tensor.numel() > 0
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
        and not is_current_stream_capturing()
    )
