"""What Dynamo needs to know of the device. Import Dynamo first, which then imports this."""

from contextlib import nullcontext
from typing import Any

import torch
from torch._dynamo.decorators import assume_constant_result, substitute_in_graph
from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device
from torch._dynamo.trace_rules import get_torch_obj_rule_map
from torch._dynamo.variables.user_defined import UserDefinedClassVariable
from torch._higher_order_ops.flex_attention import flex_attention

from torch_npu import npu

_MOST_DEVICES = 32  # counting them would load CANN
_CONSTANTS = (
    "device_count",
    "get_device_name",
    "get_soc_version",
    "is_available",
    "is_bf16_supported",
    "is_emulated",
)


def _raw_stream(index: int) -> int:
    return npu.current_stream(index).npu_stream


def _set_stream_by_id(stream_id: int, device_index: int, device_type: int) -> None:
    npu.set_stream(
        npu.Stream(stream_id=stream_id, device_index=device_index, device_type=device_type)
    )


def _static(functions: dict[str, Any]) -> dict[str, Any]:
    return {name: staticmethod(function) for name, function in functions.items()}


def _same(*names: str) -> dict[str, Any]:
    return _static({name: getattr(npu, name) for name in names})


_OF_WORKER = _same("set_device", "current_device", "get_device_properties")
NpuInterface = type(
    "NpuInterface",
    (DeviceInterface,),
    {"device": npu.device, "Event": npu.Event, "Stream": npu.Stream}
    | {"Worker": type("Worker", (), _OF_WORKER)}
    | _OF_WORKER
    | _same("device_count", "is_available", "stream", "current_stream", "set_stream")
    | _same("synchronize", "is_bf16_supported", "memory_allocated")
    | _static(
        {
            "exchange_device": npu._exchange_device,
            "maybe_exchange_device": npu._maybe_exchange_device,
            "get_compute_capability": npu.get_device_name,
            "get_raw_stream": _raw_stream,
            "_set_stream_by_id": _set_stream_by_id,
        }
    ),
)


def _dynamo_register_interface_for_device() -> None:
    for name in ("npu", *(f"npu:{index}" for index in range(_MOST_DEVICES))):
        register_interface_for_device(name, NpuInterface)


def _as_device(device: Any) -> Any:
    return f"npu:{device}" if isinstance(device, int) else device


def _current_stream(device: Any = None) -> Any:
    if device is None:
        return torch.accelerator.current_stream()
    return torch.accelerator.current_stream(_as_device(device))


def _stream(stream: Any) -> Any:
    return nullcontext() if stream is None else stream


def _synchronize(device: Any = None) -> None:
    torch.accelerator.synchronize(_as_device("npu" if device is None else device))


def _current_device() -> int:
    return torch.accelerator.current_device_index()


def _let_autocast_pass() -> None:
    """Operators such as torch.cond know only of the autocast of torch's own devices."""
    key = torch._C.DispatchKey.AutocastPrivateUse1  # type: ignore[attr-defined]
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)
    for operator in torch._ops._higher_order_ops.values():
        operator.fallthrough(key)

    @flex_attention.py_impl(key)
    def cast_operands(*args: Any, **kwargs: Any) -> Any:
        dtype = torch.get_autocast_dtype("npu")
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key)):
            return flex_attention(*(x.to(dtype) for x in args[:3]), *args[3:], **kwargs)


def register() -> None:
    _let_autocast_pass()
    _dynamo_register_interface_for_device()
    # Dynamo knows these by their names in torch.accelerator.
    for traceable in (_current_stream, _stream, _synchronize, _current_device):
        original = getattr(npu, traceable.__name__[1:])
        get_torch_obj_rule_map().pop(original, None)  # after transfer_to_npu, it has CUDA's rule
        substitute_in_graph(original, skip_signature_check=True)(traceable)
    for name in _CONSTANTS:
        assume_constant_result(getattr(npu, name))
    UserDefinedClassVariable._in_graph_classes().update({npu.Stream, npu.Event})
    # Its only effect is on other ranks.
    torch.fx.node.has_side_effect(torch.ops.npu.npu_attention_to_ffn.default)
