"""The values in CANN's unit tests, and the constants and constructors that make them."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cann_cases.syntax import NUMBER_TYPES, Unreadable

ROOT = Path(__file__).resolve().parents[1]
NCHW = 0

# Maps a C type to the name of its aclDataType and its NumPy dtype.
C_TYPES = {
    "bool": ("BOOL", "bool"), "float": ("FLOAT", "float32"), "double": ("DOUBLE", "float64"),
    "int": ("INT32", "int32"), "long": ("INT64", "int64"), "size_t": ("UINT64", "uint64"),
    **{name: (name[:-2].upper(), name[:-2]) for name in NUMBER_TYPES if "int" in name[:-2]},
}  # fmt: skip

_ENUMERATORS = re.findall(r"\b(ACL\w+) = (-?\d+)[,;]", (ROOT / "abi/acl_types.h").read_text())
CONSTANTS: dict[str, Any] = {
    **{name: int(value) for name, value in _ENUMERATORS},
    "ACL_SUCCESS": 0, "ACLNN_SUCCESS": 0, "ACL_ERROR_NONE": 0, "ACL_DT_UNDEFINED": -1,
    "ACLNN_ERR_RUNTIME_ERROR": 361001, "ACLNN_ERR_INNER": 561000,
    "ACLNN_ERR_INNER_INFERSHAPE_ERROR": 561001, "ACLNN_ERR_INNER_CREATE_EXECUTOR": 561101,
    "ACL_STRING": 13, "ACL_UINT1": 30, "ACL_FLOAT6_E3M2": 38, "ACL_FLOAT6_E2M3": 39,
    "ACL_FORMAT_UNDEFINED": -1, "ACL_FORMAT_NHWC": 1, "ACL_FORMAT_NC1HWC0": 3,
    "ACL_FORMAT_FRACTAL_Z": 4, "ACL_FORMAT_NC1HWC0_C04": 12, "ACL_FORMAT_HWCN": 16,
    "ACL_FORMAT_NDHWC": 27, "ACL_FORMAT_NDC1HWC0": 32, "ACL_FRACTAL_Z_3D": 33, "ACL_FORMAT_NC": 35,
    "ACL_FORMAT_FRACTAL_NZ_C0_16": 50, "ACL_FORMAT_FRACTAL_NZ_C0_32": 51,
    "KEEP_DTYPE": 0, "ALLOW_FP32_DOWN_PRECISION": 1, "USE_FP16": 2, "USE_HF32": 3,
    "NAN": np.float32(math.nan), "INFINITY": np.float32(math.inf),
    "INT_MAX": np.int32(2**31 - 1), "INT32_MAX": np.int32(2**31 - 1),
    "INT_MIN": np.int32(-(2**31)), "INT32_MIN": np.int32(-(2**31)),
    "INT64_MAX": np.int64(2**63 - 1), "INT64_MIN": np.int64(-(2**63)),
}  # fmt: skip


@dataclass
class Tensor:
    shape: list[int] = field(default_factory=lambda: [1, 1, 16, 16])
    dtype: int = 0
    format: int = NCHW
    strides: list[int] = field(default_factory=list)
    offset: int = 0
    storage: list[int] = field(default_factory=list)


@dataclass
class Scalar:
    data: bytes
    dtype: int


def _tensor(*arguments: Any) -> Tensor:
    match arguments:
        case [Tensor() as other]:
            return replace(other)
        case [list(), *_] | []:
            return Tensor(*arguments)
    raise Unreadable("an unknown form of TensorDesc")


def _scalar(value: Any, dtype: int | None = None) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if dtype is None:
        dtypes = {numpy_name: CONSTANTS["ACL_" + name] for name, numpy_name in C_TYPES.values()}
        dtype = dtypes[np.asarray(value).dtype.name]
    elif dtype in (CONSTANTS["ACL_FLOAT16"], CONSTANTS["ACL_FLOAT"]):
        value = np.float32(value) if dtype == CONSTANTS["ACL_FLOAT"] else np.float16(value)
    return Scalar(np.asarray(value).tobytes(), dtype)


def _items(first: Any = (), repeated: Any = None) -> list[Any]:
    """Construct a container from a list, or from a count and an item."""
    return list(first) if repeated is None else [repeated] * int(first)


def _created_tensor(
    shape: Any, rank: int, dtype: int, strides: Any, offset: int, format: int, *storage: Any
) -> Tensor:
    dims, storage_rank, _data = storage
    return Tensor(
        (shape or [])[:rank], dtype, format, strides or [], offset, (dims or [])[:storage_rank]
    )


def _numeric_limit(c_type: str, name: str) -> Any:
    dtype = np.dtype(C_TYPES[c_type][1])
    if dtype.kind != "f":
        return dtype.type(np.iinfo(dtype).max if name == "max" else np.iinfo(dtype).min)
    info = np.finfo(dtype)
    limits = {"max": info.max, "lowest": info.min, "min": info.tiny, "epsilon": info.eps}
    return dtype.type({**limits, "infinity": math.inf, "quiet_NaN": math.nan}[name])


def _conversion(dtype: str) -> Callable[[Any], Any]:
    return lambda value: np.asarray(value).astype(dtype)[()]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{c_type: _conversion(dtype) for c_type, (_, dtype) in C_TYPES.items()},
    **dict.fromkeys(("vector", "TensorListDesc", "IntArrayDesc", "BoolArrayDesc"), _items),
    **dict.fromkeys(("ScalarListDesc", "FloatArrayDesc"), _items),
    **dict.fromkeys(("aclCreateIntArray", "aclCreateBoolArray"), lambda items, n: items[:n]),
    **dict.fromkeys(("aclCreateTensorList", "aclCreateScalarList"), lambda items, n: items[:n]),
    **dict.fromkeys(("INPUT", "OUTPUT"), lambda *arguments: list(arguments)),
    **dict.fromkeys(("aclDataType", "aclFormat"), int),
    **dict.fromkeys(("TensorDesc",), _tensor),
    **dict.fromkeys(("ScalarDesc", "aclCreateScalar"), _scalar),
    "DescToAclContainer": lambda value: value,
    "aclCreateTensor": _created_tensor,
    "numeric_limit": _numeric_limit,
}

# These return their object. Most only say how a test would fill or compare a tensor.
TRANSPARENT_METHODS = {
    "ValueRange", "Precision", "Value", "ValueFile", "ValidCount",
    "ToAclTypeRawPtr", "ToAclType", "get", "data", "c_str", "Get",
}  # fmt: skip
