"""Put calls to the emulator's first phases, through its C interface."""

import ctypes
import os
import re
from ctypes import byref, c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cann_cases.reader import Call
from cann_cases.values import ROOT, Scalar, Tensor

_NUMBERS: dict[str, Any] = {
    "bool": ctypes.c_bool, "int8_t": ctypes.c_int8, "int": ctypes.c_int32,
    "int32_t": ctypes.c_int32, "aclDataType": ctypes.c_int32, "int64_t": c_int64,
    "uint64_t": c_uint64, "float": ctypes.c_float, "double": ctypes.c_double,
}  # fmt: skip


@dataclass
class Entry:
    family: str
    types: list[str]


def declared_entries() -> dict[str, Entry]:
    entries = {}
    for header in (ROOT / "abi/aclnn").glob("*.h"):
        text = re.sub(r"//.*", "", header.read_text())
        for name, parameters in re.findall(r"ACLNN\(\s*(\w+),([^)]*)\)", text):
            types = [re.findall(r"\w+", parameter)[-2] for parameter in parameters.split(",")]
            entries[name] = Entry(header.stem, types)
    return entries


class Emulator:
    """The emulator as one chip, which a process can choose only once."""

    def __init__(self, home: Path, chip: str) -> None:
        os.environ["NPU_EMU_CHIP"] = chip
        self.library = ctypes.CDLL(str(home / "lib64/libopapi.so"))
        self.library.aclGetRecentErrMsg.restype = ctypes.c_char_p

    def create(self, kind: str, *arguments: Any) -> c_void_p:
        function = getattr(self.library, "aclCreate" + kind)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def array(self, c_type: Any, items: list[Any]) -> tuple[Any, c_uint64]:
        return (c_type * len(items))(*items), c_uint64(len(items))

    def integers(self, items: list[Any]) -> tuple[Any, c_uint64]:
        return self.array(c_int64, [int(item) for item in items])

    def convert(self, c_type: str, value: Any) -> Any:
        """Raise TypeError for a value that the parameter cannot take."""
        if c_type in _NUMBERS:
            return _NUMBERS[c_type](float(value) if c_type in ("float", "double") else int(value))
        match c_type, value:
            case _, None:
                return c_void_p()
            case "char", str():
                return value.encode()
            case "aclTensor", Tensor(shape, dtype, format, strides, offset, storage):
                steps = self.integers(strides)[0] if strides else None
                layout = (int(dtype), steps, c_int64(int(offset)), int(format))
                storage_dims = self.integers(storage or shape)
                return self.create("Tensor", *self.integers(shape), *layout, *storage_dims, None)
            case "aclScalar", Scalar(data, dtype):
                return self.create("Scalar", data.ljust(16, b"\0"), int(dtype))
            case "aclIntArray", list():
                return self.create("IntArray", *self.integers(value))
            case "aclBoolArray", list():
                return self.create("BoolArray", *self.array(ctypes.c_bool, list(map(bool, value))))
            case "aclTensorList" | "aclScalarList", list():
                handles = [self.convert(c_type.removesuffix("List"), item) for item in value]
                return self.create(c_type.removeprefix("acl"), *self.array(c_void_p, handles))
        raise TypeError(f"{value} is no {c_type}")

    def plan(self, entry: Entry, call: Call) -> tuple[int, str] | None:
        """Return the status and its message, or None if the call does not fit the declaration."""
        try:
            pairs = zip(entry.types, call.arguments, strict=True)
            arguments = [self.convert(c_type, value) for c_type, value in pairs]
        except (TypeError, ValueError):
            return None
        first_phase = getattr(self.library, f"aclnn{call.entry}GetWorkspaceSize")
        workspace_size = byref(c_uint64()) if call.has_workspace_size else None
        status = first_phase(*arguments, workspace_size, byref(c_void_p()))
        return status, (self.library.aclGetRecentErrMsg() or b"").decode() if status else ""
