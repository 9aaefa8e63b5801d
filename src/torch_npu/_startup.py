"""Everything that importing torch_npu does to torch. All but one patch use torch's own hooks."""

import atexit
import os
import site
import sys
from types import ModuleType

import torch

from torch_npu import _C, _compiler, _patches
from torch_npu._core.settings import flag
from torch_npu._debug import graph_dumps, sites
from torch_npu._patches import out_lists
from torch_npu.distributed import distributed_c10d


def _provide_decomposition(operator: str, kind: str) -> bool:
    from torch_npu._core import decompositions  # most programs never need one

    return decompositions.provide(operator, kind)


def _add_private_names(npu: ModuleType) -> None:
    """Those of the vendor's extension module that other libraries call."""
    vars(_C).update(
        _npu_getDeviceCount=npu.device_count,
        _npu_getOption=npu.npu_config._option,
        _npu_get_soc_version=npu.get_soc_version,
        _npu_getCurrentRawStream=lambda index: npu.current_stream(index).npu_stream,
        _npu_getCurrentRawStreamNoWait=lambda index: _C.stream_handle(npu.current_stream(index)),
    )


def _missing_version(name: str) -> str:
    """`torch.version.cann` is found on demand, since it loads CANN."""
    if name != "cann":
        raise AttributeError(f"module 'torch.version' has no attribute {name!r}")
    return _C.cann_version()


def register(device_module: ModuleType) -> None:
    transfer = flag("TORCH_TRANSFER_TO_NPU")
    compatible = flag("TORCH_NPU_USE_COMPATIBLE_IMPL")
    sanitize = flag("TORCH_NPU_SANITIZER")
    track = flag("TORCH_NPU_TRACK_LAUNCHES")
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", device_module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    vars(torch.version).setdefault("__getattr__", _missing_version)
    _C.add_search_roots([sys.prefix, *site.getsitepackages(), site.getusersitepackages()])
    _C.set_decomposition_source(_provide_decomposition)
    _C.use_compatible_impl(compatible)
    graph_dumps.register()
    out_lists.register()
    _compiler.register()
    _patches.apply_at_import()
    _add_private_names(device_module)
    atexit.register(_C.finish_all_work)
    distributed_c10d._register()  # its exit handler must run before that one
    if transfer:
        from torch_npu.contrib import transfer_to_npu  # noqa: F401
    if sanitize:
        device_module._sanitizer.enable_npu_sanitizer()
    if track:
        device_module._lazy_call(sites.track_launches)
    if folder := os.environ.get("_TORCH_NPU_CHECK_RECORDS"):  # set by `torch-npu check`
        from torch_npu._debug import check

        check.start(folder)
