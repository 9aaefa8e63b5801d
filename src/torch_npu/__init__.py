"""PyTorch on Ascend NPUs: importing this registers the device "npu" and `torch.npu`."""

import importlib
from typing import Any

import torch

from torch_npu._core import extension as _extension
from torch_npu._core.dtypes import DTYPES
from torch_npu_autoload.settings import runtime_setting

_OFF = runtime_setting() == "off"

# The device can store these dtypes, but cannot compute with them.
unsupported_dtype = [torch.quint8, torch.quint4x2, torch.quint2x4, torch.qint32, torch.qint8]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version  # It is slow to import, and seldom needed.

        return version("torch-npu")
    if name == "version":
        return importlib.import_module("torch_npu.version")
    if _OFF:
        raise AttributeError(f"torch_npu.{name} is not available, since TORCH_NPU_RUNTIME=off")
    if name in ("asd", "contrib", "dynamo", "multiprocessing", "onnx", "optim", "profiler"):
        return importlib.import_module(f"torch_npu.{name}")
    if name == "matmul_checksum":
        return importlib.import_module("torch_npu.asd").matmul_checksum
    if name in DTYPES:
        return DTYPES[name]
    for namespace in (torch.ops.npu, torch.ops.atb):
        if isinstance(operator := getattr(namespace, name, None), torch._ops.OpOverloadPacket):
            importlib.import_module("torch_npu._operator_docs").attach(operator)
            return globals().setdefault(name, operator)
    raise AttributeError(f"module 'torch_npu' has no attribute {name!r}")


def __dir__() -> list[str]:
    operators = torch._C._dispatch_get_all_op_names()
    names = {name[5:].partition(".")[0] for name in operators if name[:5] in ("npu::", "atb::")}
    return sorted(names.union(globals(), DTYPES, ["matmul_checksum"]))


if not _OFF:
    _extension.load()

    from torch_npu import _startup
    from torch_npu import distributed as distributed
    from torch_npu import npu as npu
    from torch_npu import utils as utils
    from torch_npu._core.formats import Format as Format
    from torch_npu._core.formats import get_npu_format as get_npu_format
    from torch_npu._debug.graph_dumps import save_npugraph_tensor as save_npugraph_tensor
    from torch_npu.npu.memory import erase_stream as erase_stream

    _startup.register(npu)
