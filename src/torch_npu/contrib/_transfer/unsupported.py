"""The CUDA features that Ascend lacks. Each raises, or gives a notice if it only tunes speed."""

import importlib
import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch

from torch_npu._core import settings
from torch_npu.contrib._transfer.replacements import eager, notice, refusal, replace
from torch_npu.npu import _initialization, utils

# Rows of a module in `torch`, names in it, and what to do instead.
_REFUSED = (
    ("cuda", "clock_rate memory_usage power_draw temperature", "Run `npu-smi info`."),
    ("cuda", "current_solver_handle", "CANN's operators take no handle."),
    ("cuda", "_sleep", "Queue real work to keep a stream busy."),
    ("cuda.gds", "GdsFile gds_deregister_buffer gds_register_buffer", "Use torch.load."),
    (
        "cuda.jiterator",
        "_create_jit_fn _create_multi_output_jit_fn",
        "Write the formula with torch's operators.",
    ),
    (
        "cuda.nccl",
        "all_gather all_reduce broadcast init_rank reduce reduce_scatter unique_id version",
        'Use torch.distributed with the backend "hccl", or torch.cuda.comm.',
    ),
    (
        "cuda.sparse",
        "BFloat16Tensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor "
        "LongTensor ShortTensor",
        "Use torch.sparse_coo_tensor.",
    ),
    (
        "cuda.tunable",
        "get_filename get_max_tuning_duration get_max_tuning_iterations get_results "
        "get_rotating_buffer_size get_validators mgpu_tune_gemm_in_file read_file "
        "tune_gemm_in_file",
        "CANN chooses its kernels by itself.",
    ),
    (
        "backends.cuda",
        "blas_workspace_size cublas_workspace_size cublaslt_workspace_size",
        "CANN sizes the workspace of each call.",
    ),
)
_TUNABLE_SWITCHES = ("enable", "record_untuned_enable", "tuning_enable")
_TUNABLE_QUERIES = ("is_enabled", "record_untuned_is_enabled", "tuning_is_enabled")
_MISSING_PROPERTIES = """
    clock_rate max_threads_per_block memory_bus_width memory_clock_rate pci_bus_id pci_device_id
    pci_domain_id shared_memory_per_block shared_memory_per_block_optin
    shared_memory_per_multiprocessor
""".split()  # noqa: SIM905

# Maps a variable of CUDA's to those that the NPU reads in its place. The values are not copied: a
# GPU's number names no NPU, and the vendor's wheel would not copy them either.
_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": ("ASCEND_RT_VISIBLE_DEVICES",),
    "CUDA_LAUNCH_BLOCKING": ("ASCEND_LAUNCH_BLOCKING",),
    "PYTORCH_CUDA_ALLOC_CONF": ("PYTORCH_NPU_ALLOC_CONF", "PYTORCH_ALLOC_CONF"),
}


def _refuse_functions() -> None:
    for suffix, names, advice in _REFUSED:
        module = importlib.import_module(f"torch.{suffix}")
        for name in set(names.split()) & set(dir(module)):  # Older releases lack some.
            setattr(module, name, refusal(f"torch.{suffix}.{name}", advice))
    if green_context := getattr(torch.cuda, "GreenContext", None):
        refuse = refusal("torch.cuda.GreenContext", "Use torch.npu.set_stream_limit.")
        green_context.create = green_context.max_workqueue_concurrency = staticmethod(refuse)

    def missing_property(self: object, name: str) -> Any:
        if name in _MISSING_PROPERTIES:
            raise AttributeError(f"A GPU's {name} has no counterpart on Ascend.")
        raise AttributeError(f"A device has no property {name!r}.")

    utils._NPUDeviceProperties.__getattr__ = missing_property  # type: ignore[attr-defined]

    # Torch's version also returns a message if it cannot list them.
    def list_gpu_processes(device: Any = None) -> str:
        return "Run `npu-smi info` to list the processes on the NPUs."

    for module in (torch.cuda, torch.cuda.memory):
        vars(module).update(list_gpu_processes=list_gpu_processes)


def _accept_tuning() -> None:
    tunable = importlib.import_module("torch.cuda.tunable")

    def ignore(*args: Any, **kwargs: Any) -> None:
        notice("torch.cuda.tunable has no effect, since CANN chooses its kernels by itself.")

    setters = [name for name in vars(tunable) if name.startswith("set_")]
    replace(tunable, **dict.fromkeys([*_TUNABLE_SWITCHES, *setters], ignore))
    replace(tunable, **dict.fromkeys(_TUNABLE_QUERIES, lambda: False))

    def caching_allocator_enable(value: bool = True) -> None:
        if not value:
            notice("The NPU's allocator goes on caching. Set PYTORCH_NO_NPU_MEMORY_CACHING=1.")

    def caching_allocator_disabled() -> Any:
        caching_allocator_enable(False)
        return nullcontext()

    disabled = eager("torch.cuda.caching_allocator_disabled", caching_allocator_disabled)
    for module in (torch.cuda, torch.cuda.memory):
        vars(module).update(
            caching_allocator_enable=caching_allocator_enable, caching_allocator_disabled=disabled
        )


def _set_with_notice(setter: Callable[[bool], None], message: str, value: bool) -> None:
    setter(value)
    if value and not torch.are_deterministic_algorithms_enabled():
        notice(message)


def _notice_cudnn_flags() -> None:
    for name, advice in (
        ("benchmark", "CANN chooses its kernels by itself."),
        ("deterministic", "Call torch.use_deterministic_algorithms(True)."),
    ):
        flag = vars(type(torch.backends.cudnn))[name]
        message = f"torch.backends.cudnn.{name} has no effect on the NPU. {advice}"
        flag.setter = partial(_set_with_notice, flag.setter, message)


def _notice_variables() -> None:
    for name, counterparts in _VARIABLES.items():
        if name in os.environ and not any(map(settings.text, counterparts)):
            notice(f"{name} has no effect on the NPU. Set {counterparts[0]}.")


def install() -> None:
    _refuse_functions()
    _accept_tuning()
    _notice_cudnn_flags()
    _initialization._lazy_call(_notice_variables)
