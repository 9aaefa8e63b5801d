"""Lets an `out` overload with several outputs take them as out=[...], as in the vendor's wheel."""

from collections.abc import Callable
from typing import Any

_OPERATORS = (
    "npu_apply_adam_w",
    "npu_fused_infer_attention_score",
    "npu_fused_infer_attention_score_v2",
    "npu_fusion_attention_grad_v3",
    "npu_fusion_attention_v3",
)


def _unpacking_out(call: Callable[..., Any], names: list[str]) -> Callable[..., Any]:
    def unpack_out(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is not None and len(out) != len(names):
            raise RuntimeError(f"out needs {len(names)} tensors: {', '.join(names)}")
        return call(*args, **kwargs, **dict(zip(names, out or (), strict=False)))

    return unpack_out


def accept_out_lists(namespace: Any) -> None:
    for name in _OPERATORS:
        packet = getattr(namespace, name)
        outputs = [argument.name for argument in packet.out._schema.arguments if argument.is_out]
        for operator in (packet, packet.out):
            operator._op = _unpacking_out(operator._op, outputs)
