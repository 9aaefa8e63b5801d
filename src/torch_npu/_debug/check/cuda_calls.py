"""Reports the user's calls of torch.cuda functions, which have no effect on the NPU."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from torch_npu._debug.check.findings import Findings
from torch_npu._debug.sites import Site
from torch_npu_tools.user_code import is_user_code

_MODULES = ("", ".comm", ".memory", ".nccl", ".nvtx", ".profiler", ".random", ".tunable")
# Portable code calls these to choose a device, so they are not reported.
_AVAILABILITY_QUERIES = ("is_available", "is_initialized", "device_count")
_NO_CUDA_PHRASES = (
    "compiled with CUDA",
    "'CUDA' backend",
    "NVIDIA",
    "NVTX",
    "NCCL",
    "dummy base class",
)


def means_no_cuda(error: BaseException) -> bool:
    return any(phrase in str(error) for phrase in _NO_CUDA_PHRASES)


def _watched(function: Callable[..., Any], name: str, findings: Findings) -> Callable[..., Any]:
    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if not is_user_code(caller.f_code.co_filename):
            return function(*args, **kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception as error:  # Continuing reveals the script's other problems too.
            detail = f"It fails without CUDA, so the check skipped it: {error}"
            findings.add("cuda", Site.of(caller), name, detail)
            return None
        findings.add("cuda", Site.of(caller), name, "It does not concern the NPU.")
        return result

    return watched


def watch(findings: Findings) -> None:
    """Wrap torch.cuda's functions. transfer_to_npu overrides those with an NPU counterpart."""
    for suffix in _MODULES:
        module = importlib.import_module(f"torch.cuda{suffix}")
        for name, value in list(vars(module).items()):
            is_function = inspect.isfunction(value) and not name.startswith("_")
            is_from_cuda = is_function and value.__module__.startswith(
                ("torch.cuda", "torch.nn.par")
            )
            if is_from_cuda and name not in _AVAILABILITY_QUERIES:
                setattr(module, name, _watched(value, f"{module.__name__}.{name}", findings))
