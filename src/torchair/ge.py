"""The names that libraries import to declare converters for Huawei's graph engine."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from torch.fx import GraphModule

from torch_npu._core import settings

_Converter = TypeVar("_Converter", bound=Callable[..., Any])
_NOT_OFFERED = "torchair.ge.{} is not offered: this is not Huawei's graph engine"
_with_converters: set[object] = set()


class _Annotation:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(_NOT_OFFERED.format(type(self).__name__))


class Tensor(_Annotation):
    """A graph engine tensor. It serves only in type annotations, and cannot be created."""


class TensorSpec(_Annotation):
    """A graph engine tensor's metadata. It serves only in annotations, and cannot be created."""


class DataType(_Annotation):
    """A graph engine dtype. It serves only in type annotations, and cannot be created."""


def register_fx_node_ge_converter(operator: object) -> Callable[[_Converter], _Converter]:
    """Return a decorator that declares a graph engine converter for an operator.

    The converter never runs. Compiling the operator warns once, and calls its own kernel.

    Args:
        operator: an operator or overload in `torch.ops`.
    """

    def register(converter: _Converter) -> _Converter:
        _with_converters.add(operator)
        return converter

    return register


def _warn_of_converters(module: GraphModule) -> None:
    for node in module.graph.nodes:
        for operator in _with_converters.copy():
            if node.target in (operator, getattr(operator, "overloadpacket", operator)):
                _with_converters.remove(operator)
                settings.warn(
                    f"The converter of {operator} needs Huawei's graph engine. "
                    "The operator's own kernel runs instead."
                )


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(_NOT_OFFERED.format(name))
