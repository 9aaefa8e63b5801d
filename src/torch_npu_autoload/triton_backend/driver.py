"""Triton's driver for the target "npu", which launches kernels on the emulator."""

import os
import sys
from pathlib import Path
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

_CPP_TYPES = {
    **{f"i{bits}": f"int{max(bits, 8)}_t" for bits in (1, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{max(bits, 8)}_t" for bits in (1, 8, 16, 32, 64)},
    **dict.fromkeys(("fp16", "bf16", "fp32", "f32", "fp64"), "double"),
}


class _Utils:
    """What Triton and libraries find as `driver.active.utils`."""

    def get_device_properties(self, device: Any = None) -> dict[str, int]:
        from torch_npu._triton.properties import device_properties

        return device_properties(device)

    def get_arch(self) -> str:
        from torch_npu import _C

        return _C.chip_name()

    def get_aicore_num(self) -> int:
        return self.get_device_properties()["num_aicore"]

    def get_aivector_core_num(self) -> int:
        return self.get_device_properties()["num_vectorcore"]

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Any, ...]:
        """Return the module, the function, its registers and spills, and its most threads."""
        from triton import knobs

        from torch_npu._triton.building import Kernel

        kernel = Kernel(binary.decode(), Path(knobs.cache.dir))
        return kernel, kernel, 0, 0, sys.maxsize

    def unload_module(self, module: object) -> None:
        """Keep the library, since a stream or a captured graph may still run it."""


class NPUDriver(DriverBase):  # type: ignore[misc]
    """Implements Triton's interface with `torch_npu._triton`."""

    def __init__(self) -> None:
        from torch_npu import _C
        from torch_npu._triton import launcher

        if not _C.is_emulated():
            raise RuntimeError(
                "Upstream Triton cannot compile for an Ascend card, only for the emulator. Replace "
                "it with Huawei's: `pip uninstall triton && pip install triton-ascend`."
            )
        self.utils = _Utils()
        self.launcher_cls = launcher.for_source
        self.get_current_device = _C.current_device
        self.get_current_stream = launcher.current_stream_handle

    @classmethod
    def is_active(cls) -> bool:
        """Return whether there is an NPU. Only one driver may be active, and a GPU's wins."""
        from triton.backends import backends

        try:
            import torch
        except ImportError:
            return False
        if not (hasattr(torch, "npu") and torch.npu.is_available()):
            return False
        if os.environ.get("TRITON_DEFAULT_BACKEND") == "npu":
            return True
        return not any(
            other.driver.is_active() for other in backends.values() if other.driver != cls
        )

    def get_current_target(self) -> GPUTarget:
        # An NPU has no warps, but Inductor and libraries divide by their size.
        return GPUTarget("npu", self.utils.get_arch(), 32)

    def get_device_interface(self) -> Any:
        from torch_npu import npu

        return npu

    def set_current_device(self, device: int) -> None:
        self.get_device_interface().set_device(device)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("npu", self.get_current_device())

    def map_python_to_cpp_type(self, ty: str) -> str:
        return "void*" if ty.startswith("*") else _CPP_TYPES[ty]

    def get_benchmarker(self) -> Any:
        from torch_npu._triton.autotuning import benchmark

        return benchmark

    def get_empty_cache_for_benchmark(self) -> None:
        """Return no buffer, since the emulator has no L2 cache to flush between runs."""

    def clear_cache(self, cache: None) -> None:
        """Do nothing, for the same reason."""
