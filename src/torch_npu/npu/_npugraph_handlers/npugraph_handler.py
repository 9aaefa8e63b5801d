"""The base class and the registry of the handlers that `NPUGraph.update` uses."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import torch
from torch.utils._pytree import tree_map

from torch_npu import _C

UpdateSpec = tuple[str, int | str, str]


class NpuGraphOpHandler:
    """Describes how an operator is captured, so that `NPUGraph.update` can change its arguments.

    Subclass it, override what differs, and register the subclass with `register_npu_graph_handler`.

    Attributes:
        UPDATE_SPECS: Maps an operator's name to a list of ("arg", position, key) or ("kwarg", name,
            key), where `key` is the key in the update that holds the argument's new value. A
            keyword-only argument is also updated by a key of its own name.
    """

    UPDATE_SPECS: ClassVar[Mapping[str, list[UpdateSpec]]] = {}

    @classmethod
    def get_update_specs(cls, op_name: str) -> list[UpdateSpec]:
        """Return the entries of `UPDATE_SPECS` for an operator's name, such as "add.out"."""
        return cls.UPDATE_SPECS.get(op_name, [])

    @classmethod
    def prepare_capture(cls, func: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
        """Return the operator, arguments and keyword arguments to capture in place of a call.

        The returned operator must write into its arguments, as an `out` overload does. By default
        the call is unchanged.
        """
        return func, args, kwargs

    @classmethod
    def postprocess_result(cls, result: Any, kwargs: Any) -> Any:
        """Return what the caller gets, given the captured call's result and keyword arguments."""
        return result

    @classmethod
    def update_args(cls, dispatch_record: Any, update_input: Mapping[str, Any]) -> None:
        """Store an update's values in the recorded arguments, as `UPDATE_SPECS` describes.

        Args:
            dispatch_record: The captured call. Its `args` and `kwargs` are changed in place.
            update_input: The mapping that was passed to `NPUGraph.update` for this call.
        """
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
        """Return the copy of an argument that is recorded for later updates.

        NPU tensors are held weakly, so that the graph can still reuse their memory.

        Args:
            key: The argument's name.
            value: Its value in the captured call.
            tensor_param_names: The names of the operator's tensor arguments.
        """

        def kept(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return copy.copy(item)
            return _C._weak_ref_tensor(item) if item.device.type == "npu" else item

        return tree_map(kept, value)


_Handler = TypeVar("_Handler", bound=type[NpuGraphOpHandler])
_NPU_GRAPH_OP_HANDLERS: dict[str, type[NpuGraphOpHandler]] = {}


def register_npu_graph_handler(op_names: str | Iterable[str]) -> Callable[[_Handler], _Handler]:
    """Return a class decorator that registers an `NpuGraphOpHandler` for some operators.

    Args:
        op_names: The `__name__` of one operator or of several, such as "add.out". A name without an
            overload covers all of them.

    Example:
        >>> @torch.npu.register_npu_graph_handler("add.out")
        ... class AddHandler(torch.npu.NpuGraphOpHandler):
        ...     pass  # `graph.update([{"alpha": 2}])` now reaches the keyword argument.
    """

    def register(handler: _Handler) -> _Handler:
        if not (isinstance(handler, type) and issubclass(handler, NpuGraphOpHandler)):
            raise TypeError(f"{handler!r} is not a subclass of NpuGraphOpHandler")
        names = [op_names] if isinstance(op_names, str) else op_names
        _NPU_GRAPH_OP_HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register
