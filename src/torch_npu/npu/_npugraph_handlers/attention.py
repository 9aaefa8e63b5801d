"""Lets NPUGraph.update give new sequence lengths to the inference attention operators.

An updated task runs long after it was launched, so each one gets its workspace from the graph's
memory pool.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from torch_npu.npu._npugraph_handlers.npugraph_handler import (
    NpuGraphOpHandler,
    UpdateSpec,
    register_npu_graph_handler,
)

_FUSED: dict[str, list[UpdateSpec]] = {
    "npu_fused_infer_attention_score": [
        ("arg", 5, "actual_seq_lengths"),
        ("arg", 6, "actual_seq_lengths_kv"),
    ],
    "npu_fused_infer_attention_score_v2": [
        ("arg", 7, "actual_seq_qlen"),
        ("arg", 8, "actual_seq_kvlen"),
    ],
}


def _call_with_known_arguments(op: Any, named: Mapping[str, Any]) -> Any:
    wanted = {argument.name for argument in op.default._schema.arguments}
    return op(**{name: value for name, value in named.items() if name in wanted})


def _by_name(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    names = (argument.name for argument in func._schema.arguments)
    return dict(zip(names, args, strict=False), **kwargs)


@register_npu_graph_handler(f"_{name}_out_writing" for name in _FUSED)
class _WritingAttention(NpuGraphOpHandler):
    """Handles the private operator behind the `out` overloads. Every overload is captured as it."""

    @classmethod
    def prepare_capture(cls, func: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
        stem = "_" + func.overloadpacket.__name__.removeprefix("_").removesuffix("_out_writing")
        named = _by_name(func, args, kwargs)
        kwargs = dict(kwargs)
        if "attention_out" in kwargs:
            kwargs["out"] = [kwargs.pop("attention_out"), kwargs.pop("softmax_lse")]
        elif "out" not in kwargs:
            make_outputs = getattr(torch.ops.npu, f"{stem}_infer_output")
            kwargs["out"] = list(_call_with_known_arguments(make_outputs, named))
        if kwargs.get("workspace") is None:
            make_workspace = getattr(torch.ops.npu, f"{stem}_get_max_workspace")
            kwargs["workspace"] = _call_with_known_arguments(make_workspace, named)
        return getattr(torch.ops.npu, f"{stem}_out_writing").default, args, kwargs


_PUBLIC = {name + form: _FUSED[name] for name in _FUSED for form in ("", ".default", ".out")}


@register_npu_graph_handler(_PUBLIC)
class _FusedAttention(_WritingAttention):
    UPDATE_SPECS: ClassVar[Mapping[str, list[UpdateSpec]]] = _PUBLIC

    @classmethod
    def postprocess_result(cls, result: Any, kwargs: Any) -> Any:
        return tuple(kwargs["out"])


@register_npu_graph_handler("_npu_paged_attention.default")
class _PagedAttention(NpuGraphOpHandler):
    UPDATE_SPECS: ClassVar[Mapping[str, list[UpdateSpec]]] = {
        "_npu_paged_attention.default": [("arg", 7, "context_lens")]
    }

    @classmethod
    def prepare_capture(cls, func: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
        if kwargs.get("workspace") is not None:
            return func, args, kwargs
        workspace = torch.ops.atb._npu_paged_attention_get_workspace(*args)
        return func, args, kwargs | {"workspace": workspace}
