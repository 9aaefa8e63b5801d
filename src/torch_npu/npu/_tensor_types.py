"""The legacy types, such as torch.npu.FloatTensor and torch.npu.FloatStorage."""

from typing import Any

import torch


class TensorType(type):
    """The metaclass of the legacy tensor types. It provides their constructor and `isinstance`."""

    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        place = "npu" if device is None else device
        if len(args) == 1 and not isinstance(args[0], int | torch.Size):
            return torch.as_tensor(args[0], dtype=cls.dtype, device=place)
        return torch.empty(*(args or (0,)), dtype=cls.dtype, device=place)

    def __instancecheck__(cls, instance: object) -> bool:
        is_tensor = isinstance(instance, torch.Tensor)
        return is_tensor and (instance.device.type, instance.dtype) == ("npu", cls.dtype)  # type: ignore[attr-defined]


def _tensor_type(kind: str, dtype: torch.dtype) -> TensorType:
    doc = f"The legacy type of {dtype} tensors on the NPU. Call it with sizes, or with data."
    # Tensor.type() reads the device and the dtype from the name.
    return TensorType(f"torch.npu.{kind}Tensor", (), {"__doc__": doc, "dtype": dtype})


BFloat16Tensor = _tensor_type("BFloat16", torch.bfloat16)
BoolTensor = _tensor_type("Bool", torch.bool)
ByteTensor = _tensor_type("Byte", torch.uint8)
CharTensor = _tensor_type("Char", torch.int8)
DoubleTensor = _tensor_type("Double", torch.float64)
FloatTensor = _tensor_type("Float", torch.float32)
HalfTensor = _tensor_type("Half", torch.float16)
IntTensor = _tensor_type("Int", torch.int32)
LongTensor = _tensor_type("Long", torch.int64)
ShortTensor = _tensor_type("Short", torch.int16)


def _storage_type(kind: str, dtype: torch.dtype) -> type:
    doc = f"The legacy typed storage of {dtype} on the NPU. Prefer `torch.UntypedStorage`."
    # Torch reads the device from the last component of the module's name.
    members = {"__module__": "torch_npu.npu", "__doc__": doc, "dtype": dtype, "_dtype": dtype}
    return torch.storage._LegacyStorageMeta(
        f"{kind}Storage", (torch.storage._LegacyStorage,), members
    )


BFloat16Storage = _storage_type("BFloat16", torch.bfloat16)
BoolStorage = _storage_type("Bool", torch.bool)
ByteStorage = _storage_type("Byte", torch.uint8)
CharStorage = _storage_type("Char", torch.int8)
DoubleStorage = _storage_type("Double", torch.float64)
FloatStorage = _storage_type("Float", torch.float32)
HalfStorage = _storage_type("Half", torch.float16)
IntStorage = _storage_type("Int", torch.int32)
LongStorage = _storage_type("Long", torch.int64)
ShortStorage = _storage_type("Short", torch.int16)
