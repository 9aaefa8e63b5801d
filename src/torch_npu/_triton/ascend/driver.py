"""triton-ascend's driver, with our launcher in place of the C++ one that it builds for a card."""

import os
from pathlib import Path
from typing import Any

import torch
from triton.backends.ascend import driver
from triton.runtime.cache import default_cache_dir

from torch_npu import _C
from torch_npu._triton import autotuning, launcher
from torch_npu._triton.building import Kernel
from torch_npu._triton.properties import device_properties


class _Utils:
    """Takes the place of `NPUUtils`, which calls CANN's low-level runtime."""

    def get_device_properties(self, device: Any = None) -> dict[str, int]:
        properties = device_properties(device)
        return {key: properties[key] for key in ("max_shared_mem", "num_aicore", "num_vectorcore")}

    def get_arch(self) -> str:
        return _C.chip_name()

    def get_aicore_num(self) -> int:
        return device_properties()["num_aicore"]

    def get_aivector_core_num(self) -> int:
        return device_properties()["num_vectorcore"]

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Any, ...]:
        """Return the module, the function, and its registers and spills."""
        original, lowered = binary.decode().split("\0")
        folder = os.environ.get("TRITON_CACHE_DIR", "").strip() or default_cache_dir()
        kernel = Kernel(lowered, Path(folder))
        kernel.ttir = original  # for `check`, which passes it to Huawei's compiler
        return kernel, kernel, 0, 0


def _launcher(source: Any, metadata: Any) -> Any:
    """Return the launcher for an `ASTSource`, or for an `IRSource`, which has no constants."""
    if os.environ.get("TRITON_COMPILE_ONLY", "").lower() in ("1", "true"):
        return lambda *arguments: None
    constants = getattr(source, "constants", {})
    types = ["constexpr" if name in constants else kind for name, kind in source.signature.items()]
    return launcher.Launcher(types, metadata._asdict(), source)


class EmulatorDriver(driver.NPUDriver):  # type: ignore[misc]
    """Needs neither CANN's toolkit nor Huawei's compilers."""

    def __init__(self) -> None:
        self.utils = _Utils()
        self.launcher_cls = _launcher
        self.get_current_device = _C.current_device
        self.get_current_stream = launcher.current_stream_handle

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_benchmarker(self) -> Any:
        return autotuning.benchmark

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        """Return no bytes, since the emulator has no L2 cache to flush between runs."""
        return torch.empty(0, device="npu")
