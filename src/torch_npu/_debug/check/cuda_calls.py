"""Finds the user's calls of those functions of torch.cuda that do not reach the NPU."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from torch_npu._debug.check.findings import Findings
from torch_npu._debug.sites import Site, is_users

_MODULES = ("", ".comm", ".memory", ".nccl", ".nvtx", ".profiler", ".random", ".tunable")
# Portable code asks these before it chooses a device.
_QUESTIONS = ("is_available", "is_initialized", "device_count")
_SIGNS = ("compiled with CUDA", "'CUDA' backend", "NVIDIA", "NVTX", "NCCL", "dummy base class")


def means_no_cuda(error: BaseException) -> bool:
    return any(sign in str(error) for sign in _SIGNS)


def _watched(function: Callable[..., Any], name: str, findings: Findings) -> Callable[..., Any]:
    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if not is_users(caller.f_code.co_filename):
            return function(*args, **kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception as error:  # going on shows the script's other problems too
            detail = f"It fails without CUDA, so the check skipped it: {error}"
            findings.add("cuda", Site.of(caller), name, detail)
            return None
        findings.add("cuda", Site.of(caller), name, "It does not concern the NPU.")
        return result

    return watched


def watch(findings: Findings) -> None:
    """transfer_to_npu has replaced, or will replace, the functions that have a twin."""
    for suffix in _MODULES:
        module = importlib.import_module(f"torch.cuda{suffix}")
        for name, value in list(vars(module).items()):
            is_function = inspect.isfunction(value) and not name.startswith("_")
            is_cudas = is_function and value.__module__.startswith(("torch.cuda", "torch.nn.par"))
            if is_cudas and name not in _QUESTIONS:
                setattr(module, name, _watched(value, f"{module.__name__}.{name}", findings))
