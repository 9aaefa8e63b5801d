"""What Dynamo and Inductor need to know of the device. Importing this imports Dynamo."""

from typing import Any

from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device

from torch_npu import _C, npu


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
    for name in ("npu", *(f"npu:{index}" for index in range(_C.device_count()))):
        register_interface_for_device(name, NpuInterface)
