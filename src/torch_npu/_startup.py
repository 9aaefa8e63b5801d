"""Registers the device with torch at import, and queues the work that waits for its first use.

This file uses only torch's supported hooks. Every other change to torch is in `_patches`.
"""

import atexit
import os
import site
import sys
from functools import partial
from types import ModuleType

import torch

from torch_npu import _C, _kernels, _patches
from torch_npu._core import settings
from torch_npu._core.import_hooks import when_imported
from torch_npu._core.tbe_finder import TbeFinder
from torch_npu._core.triggers import Trigger, fire
from torch_npu._debug import graph_dumps, sites
from torch_npu.distributed import distributed_c10d
from torch_npu.npu import _memory_history, npu_config
from torch_npu.npu._initialization import _lazy_call
from torch_npu.npu.streams import current_stream
from torch_npu.npu.utils import device_count, get_soc_version


def _provide_decomposition(operator: str, kind: str) -> bool:
    from torch_npu._core import decompositions  # Most programs never need one.

    return decompositions.provide(operator, kind)


def _register_with_dynamo() -> None:
    from torch_npu._compiler import tracing

    tracing.register()


def _start_silent_corruption_detection() -> None:
    if settings.text("NPU_ASD_CONFIG") or settings.text("NPU_ASD_ENABLE"):
        from torch_npu.asd import gradients

        gradients.start()


def _start_dynamic_profiler() -> None:
    if folder := settings.text("PROF_CONFIG_PATH"):
        from torch_npu.profiler import dynamic_profile

        dynamic_profile.follow_optimizer(folder)


def _add_private_names() -> None:
    """Add to `_C` the names of the vendor's extension module that other libraries call."""
    vars(_C).update(
        _npu_getDeviceCount=device_count,
        _npu_getOption=npu_config._option,
        _npu_get_soc_version=get_soc_version,
        _npu_getCurrentRawStream=lambda index: current_stream(index).npu_stream,
        _npu_getCurrentRawStreamNoWait=lambda index: _C.stream_handle(current_stream(index)),
    )


def register(device_module: ModuleType) -> None:
    """Register the device "npu", with `device_module` as `torch.npu`. This does not load CANN."""
    transfer = settings.flag("TORCH_TRANSFER_TO_NPU")
    compatible = settings.flag("TORCH_NPU_USE_COMPATIBLE_IMPL")
    sanitize = settings.flag("TORCH_NPU_SANITIZER")
    track = settings.flag("TORCH_NPU_TRACK_LAUNCHES")
    for call in (
        _memory_history.watch_for_out_of_memory,
        _start_silent_corruption_detection,
        _start_dynamic_profiler,
        partial(fire, Trigger.FIRST_USE),
    ):
        _lazy_call(call, at_runtime_start=True)
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", device_module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _C.add_search_roots([sys.prefix, *site.getsitepackages(), site.getusersitepackages()])
    _C.set_decomposition_source(_provide_decomposition)
    _C.use_compatible_impl(compatible)
    _kernels.register()
    graph_dumps.register()
    _patches.install()
    when_imported("torch._dynamo", _register_with_dynamo)  # This needs Dynamo's patches first.
    _add_private_names()
    sys.meta_path.append(TbeFinder())
    atexit.register(_C.drain_autograd_threads)  # This runs last, once hung work is aborted.
    atexit.register(_C.finish_all_work)
    distributed_c10d._register()  # Registered later, so its exit handler runs before that one.
    if transfer:
        from torch_npu.contrib import transfer_to_npu  # noqa: F401
    if sanitize:
        from torch_npu.npu._sanitizer import enable_npu_sanitizer

        enable_npu_sanitizer()
    if track:
        _lazy_call(sites.track_launches)
    if folder := os.environ.get("_TORCH_NPU_CHECK_RECORDS"):  # `torch-npu check` sets this.
        from torch_npu._debug import check

        check.start(folder)
