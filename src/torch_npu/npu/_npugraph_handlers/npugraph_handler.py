"""Which operators of a graph NPUGraph.update can give new host arguments, and how."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import torch
from torch.utils._pytree import tree_map

from torch_npu import _C

UpdateSpec = tuple[str, int | str, str]


class NpuGraphOpHandler:
    """Subclass this, override what differs, and register the class.

    UPDATE_SPECS maps an operator's name to entries ("arg", position, key of the update) or
    ("kwarg", name, key). Keyword arguments also follow a key of their own name.
    """

    UPDATE_SPECS: ClassVar[Mapping[str, list[UpdateSpec]]] = {}

    @classmethod
    def get_update_specs(cls, op_name: str) -> list[UpdateSpec]:
        return cls.UPDATE_SPECS.get(op_name, [])

    @classmethod
    def prepare_capture(cls, func: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
        """Return the call to capture. It must write into its arguments, as an `out` form does."""
        return func, args, kwargs

    @classmethod
    def postprocess_result(cls, result: Any, kwargs: Any) -> Any:
        return result

    @classmethod
    def update_args(cls, dispatch_record: Any, update_input: Mapping[str, Any]) -> None:
        declared = dispatch_record.op_cache_entry._schema.arguments
        for kind, place, key in cls.get_update_specs(dispatch_record.op_cache_entry.__name__):
            if key not in update_input:
                continue
            if kind != "arg":
                dispatch_record.kwargs[place] = update_input[key]
            elif (argument := declared[place]).kwarg_only:
                dispatch_record.kwargs[argument.name] = update_input[key]
            else:
                dispatch_record.args[place] = update_input[key]

    @classmethod
    def record_wrap_kwarg(cls, key: str, value: Any, tensor_param_names: list[str]) -> Any:
        """Return what is kept of an argument. A tensor's memory stays the graph's to reuse."""

        def kept(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return copy.copy(item)
            return _C._weak_ref_tensor(item) if item.device.type == "npu" else item

        return tree_map(kept, value)


_Handler = TypeVar("_Handler", bound=type[NpuGraphOpHandler])
_NPU_GRAPH_OP_HANDLERS: dict[str, type[NpuGraphOpHandler]] = {}


def register_npu_graph_handler(op_names: str | Iterable[str]) -> Callable[[_Handler], _Handler]:
    """A class decorator. A name is an operator's `__name__`, such as "add.out"."""

    def register(handler: _Handler) -> _Handler:
        if not (isinstance(handler, type) and issubclass(handler, NpuGraphOpHandler)):
            raise TypeError(f"{handler!r} is not a subclass of NpuGraphOpHandler")
        names = [op_names] if isinstance(op_names, str) else op_names
        _NPU_GRAPH_OP_HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register
