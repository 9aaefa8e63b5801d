"""Adds the NPU to the tables of Dynamo and of the higher-order operators that have no hook."""

from collections.abc import Callable
from typing import Any

import torch
from torch._higher_order_ops.flex_attention import flex_attention

from torch_npu._compiler import user_kernels
from torch_npu._compiler.tracing import SUBSTITUTES
from torch_npu.npu.streams import Event, Stream

_AUTOCAST_KEY = torch._C.DispatchKey.AutocastPrivateUse1  # type: ignore[attr-defined]


def add_autocast_key(fallthrough_keys: list[Any]) -> None:
    fallthrough_keys.append(_AUTOCAST_KEY)


def support_autocast(operators: dict[str, Any]) -> None:
    for operator in operators.values():
        operator.fallthrough(_AUTOCAST_KEY)
    for operator in (user_kernels.FUNCTIONAL, user_kernels.MUTATING):
        operator.fallthrough(torch._C.DispatchKey.AutogradPrivateUse1)

    @flex_attention.py_impl(_AUTOCAST_KEY)
    def cast_operands(*args: Any, **kwargs: Any) -> Any:
        dtype = torch.get_autocast_dtype("npu")
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_AUTOCAST_KEY)):
            return flex_attention(*(x.to(dtype) for x in args[:3]), *args[3:], **kwargs)


def drop_cuda_rules(cached_rules: Callable[[], dict[Any, Any]]) -> None:
    for function in SUBSTITUTES:
        cached_rules().pop(function, None)


def add_stream_classes(cached_classes: Callable[[], set[type]]) -> None:
    cached_classes().update({Stream, Event})
