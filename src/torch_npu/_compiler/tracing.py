"""Registers the device with Dynamo. Import Dynamo first: that import triggers this one."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch._dynamo.decorators import assume_constant_result, substitute_in_graph
from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device

from torch_npu.npu import memory, streams, utils

_MAX_DEVICES = 32  # Counting the real ones would load CANN.
_CONSTANT_FUNCTIONS = (
    utils.device_count,
    utils.get_device_name,
    utils.get_soc_version,
    utils.is_available,
    utils.is_bf16_supported,
    utils.is_emulated,
)


def _raw_stream(index: int) -> int:
    return streams.current_stream(index).npu_stream


def _set_stream_by_id(stream_id: int, device_index: int, device_type: int) -> None:
    streams.set_stream(
        streams.Stream(stream_id=stream_id, device_index=device_index, device_type=device_type)
    )


def _static_methods(*functions: Any, **renamed: Any) -> dict[str, Any]:
    named = {function.__name__: function for function in functions} | renamed
    return {name: staticmethod(function) for name, function in named.items()}


_WORKER_METHODS = _static_methods(
    utils.set_device, utils.current_device, utils.get_device_properties
)
NpuInterface = type(
    "NpuInterface",
    (DeviceInterface,),
    {"device": utils.device, "Event": streams.Event, "Stream": streams.Stream}
    | {"Worker": type("Worker", (), _WORKER_METHODS)}
    | _WORKER_METHODS
    | _static_methods(
        utils.device_count,
        utils.is_available,
        utils.is_bf16_supported,
        utils.synchronize,
        streams.stream,
        streams.current_stream,
        streams.set_stream,
        memory.memory_allocated,
        _set_stream_by_id,
        exchange_device=utils._exchange_device,
        maybe_exchange_device=utils._exchange_device,
        get_compute_capability=utils.get_device_name,
        get_raw_stream=_raw_stream,
    ),
)


def _dynamo_register_interface_for_device() -> None:
    for name in ("npu", *(f"npu:{index}" for index in range(_MAX_DEVICES))):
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


# Maps a function of torch.npu to an equivalent that uses torch.accelerator, which Dynamo can trace.
SUBSTITUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    streams.current_stream: _current_stream,
    streams.stream: _stream,
    utils.synchronize: _synchronize,
    utils.current_device: _current_device,
}


def register() -> None:
    _dynamo_register_interface_for_device()
    for original, traceable in SUBSTITUTES.items():
        substitute_in_graph(original, skip_signature_check=True)(traceable)
    for function in _CONSTANT_FUNCTIONS:
        assume_constant_result(function)
    # This operator affects only other ranks, so it would be removed as dead code.
    torch.fx.node.has_side_effect(torch.ops.npu.npu_attention_to_ffn.default)
