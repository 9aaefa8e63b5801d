"""Utilities for checkpoints, thread affinity, flat buffers, FLOP counts and C++ extensions."""

import importlib
from typing import Any

from torch_npu.npu.utils import get_cann_version
from torch_npu.utils.affinity import reset_thread_affinity, set_thread_affinity
from torch_npu.utils.combine_tensors import (
    get_part_combined_tensor,
    is_combined_tensor_valid,
    npu_combine_tensors,
)
from torch_npu.utils.serialization import save_async

__all__ = [
    "get_cann_version",
    "get_part_combined_tensor",
    "is_combined_tensor_valid",
    "npu_combine_tensors",
    "reset_thread_affinity",
    "save_async",
    "set_thread_affinity",
]

# Maps a name to the module that defines it. These are imported on first use, since most programs
# need none of them and some are slow to import.
_LAZY_NAMES = {
    "FlopsCounter": "torch_npu.utils.flops_count",
    "cmake_prefix_path": "torch_npu.utils.cpp_extension",
    "register_asd_hook": "torch_npu.asd.gradients",
}


def __getattr__(name: str) -> Any:
    if name in ("collect_env", "cpp_extension", "flops_count"):
        return importlib.import_module(f"torch_npu.utils.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(_LAZY_NAMES[name]), name)
    raise AttributeError(f"module 'torch_npu.utils' has no attribute {name!r}")
