"""Everything that importing torch_npu does to torch, all of it through torch's own hooks."""

import atexit
import os
import site
import sys
from types import ModuleType

import torch

from torch_npu import _C


def _flag(name: str) -> bool:
    value = os.environ.get(name, "").strip() or "0"
    if value not in ("0", "1"):
        raise ValueError(f"{name}={value} is not valid. Set it to 0 or 1.")
    return value == "1"


def _provide_decomposition(operator: str, kind: str) -> bool:
    from torch_npu import _decompositions  # most programs never need one

    return _decompositions.provide(operator, kind)


def register(device_module: ModuleType) -> None:
    transfer = _flag("TORCH_TRANSFER_TO_NPU")
    compatible = _flag("TORCH_NPU_USE_COMPATIBLE_IMPL")
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", device_module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _C.add_search_roots([sys.prefix, *site.getsitepackages(), site.getusersitepackages()])
    _C.set_decomposition_source(_provide_decomposition)
    _C.use_compatible_impl(compatible)
    atexit.register(_C.finish_all_work)
    if transfer:
        from torch_npu.contrib import transfer_to_npu  # noqa: F401
