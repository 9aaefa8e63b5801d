"""Devices: what there is, which one is current, and waiting for them."""

import re
from dataclasses import dataclass
from functools import cache
from uuid import UUID

import torch

from torch_npu import _C
from torch_npu._core import settings
from torch_npu.npu import _initialization
from torch_npu.npu._limits import set_op_timeout_ms as set_op_timeout_ms
from torch_npu.npu._overflow import clear_npu_overflow_flag as clear_npu_overflow_flag
from torch_npu.npu._overflow import get_npu_overflow_flag as get_npu_overflow_flag
from torch_npu.npu._overflow import is_support_inf_nan as is_support_inf_nan
from torch_npu.npu._overflow import npu_check_overflow as npu_check_overflow
from torch_npu.npu._utils import DeviceLike, _checked_index, _get_device_index
from torch_npu.npu.memory import ipc_collect as ipc_collect
from torch_npu.npu.streams import StreamContext as StreamContext
from torch_npu.npu.streams import current_stream as current_stream
from torch_npu.npu.streams import default_stream as default_stream
from torch_npu.npu.streams import get_sync_debug_mode as get_sync_debug_mode
from torch_npu.npu.streams import set_stream as set_stream
from torch_npu.npu.streams import set_sync_debug_mode as set_sync_debug_mode
from torch_npu.npu.streams import stream as stream

_SOC_VERSIONS = {
    100: ["910PremiumA", "910ProA", "910A", "910ProB", "910B"],
    200: ["310P1", "310P2", "310P3", "310P4", "310P5", "310P7"],
    220: ["910B1", "910B2", "910B2C", "910B3", "910B4", "910B4-1"],
    240: ["310B1", "310B2", "310B3", "310B4"],
    250: [f"910_93{model}" for model in (91, 92, 81, 82, 72, 62, 63)],
}


@dataclass(frozen=True)
class _NPUDeviceProperties:
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int
    uuid: UUID | None

    # What CUDA has and an NPU lacks.
    gcnArchName = is_integrated = is_multi_gpu_board = warp_size = None
    max_threads_per_multi_processor = regs_per_multiprocessor = None

    @property
    def multi_processor_count(self) -> int:
        return self.vector_core_num

    @property
    def major(self) -> int | None:
        return (get_device_capability() or (None, None))[0]

    @property
    def minor(self) -> int | None:
        return (get_device_capability() or (None, None))[1]


def device_count() -> int:
    """Return the number of NPUs. If the runtime cannot be loaded, warn once and return 0."""
    return _C.device_count()


def is_available() -> bool:
    return device_count() > 0


def is_emulated() -> bool:
    """Return whether the emulator is underneath, and not a card."""
    return _C.is_emulated()


def is_bf16_supported(including_emulation: bool = False) -> bool:
    """A chip without bfloat16 cannot convert to it either, so the argument changes nothing."""
    return _C.has_bfloat16()


@cache
def _properties(index: int) -> _NPUDeviceProperties:
    memory, cube_cores, vector_cores, l2_bytes, identity = _C.device_properties(index)
    uuid = UUID(bytes=bytes(identity)) if identity else None
    return _NPUDeviceProperties(_C.chip_name(), memory, cube_cores, vector_cores, l2_bytes, uuid)


def get_device_properties(device_name: DeviceLike = None) -> _NPUDeviceProperties:
    return _properties(_checked_index(device_name))


def get_device_name(device_name: DeviceLike = None) -> str:
    _checked_index(device_name)
    return _C.chip_name()


def get_device_capability(device: DeviceLike = None) -> tuple[int, int] | None:
    """Return TORCH_NPU_DEVICE_CAPABILITY, for code written for CUDA. An NPU has none itself."""
    value = settings.text("TORCH_NPU_DEVICE_CAPABILITY")
    if not value:
        return None
    if match := re.fullmatch(r"(\d+)\.(\d+)", value):
        return int(match[1]), int(match[2])
    raise ValueError(f"TORCH_NPU_DEVICE_CAPABILITY={value} is not valid. Set it like 8.0.")


def get_soc_version() -> int:
    """Return the vendor's number for the chip, or -1 if it has none."""
    model = _C.chip_name().removeprefix("Ascend")
    for first, models in _SOC_VERSIONS.items():
        if model in models:
            return first + models.index(model)
    return 260 if model.startswith("950") else -1


def get_cann_version(module: str = "CANN") -> str:
    """The parts of an installation, other than the driver, are taken to have its version."""
    if module == "DRIVER":
        return _C.driver_version()
    parts = ("CANN", "RUNTIME", "COMPILER", "HCCL", "TOOLKIT", "OPP", "OPP_KERNEL")
    if module not in parts:
        raise ValueError(f"module must be DRIVER or one of {', '.join(parts)}, not {module!r}")
    return _C.cann_version()


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    def order(text: str) -> tuple[int, int, bool, int]:
        match = re.match(r"(\d+)\.(\d+)\.(RC|T)?(\d+)", text)
        if not match:
            raise ValueError(f"{text!r} is not a CANN version, such as 8.5.0 or 8.3.RC1")
        return int(match[1]), int(match[2]), not match[3], int(match[4])

    return order(get_cann_version(module)) >= order(version)


def current_device() -> int:
    _C.check_device_index(0)
    return _C.current_device()


def set_device(device: DeviceLike) -> None:
    """Select the device for this thread, for other libraries that call CANN too."""
    index = _get_device_index(device)
    if index >= 0:
        _C.exchange_device(index)
        _initialization.init()


def synchronize(device: DeviceLike = None) -> None:
    _C.synchronize(_get_device_index(device))


def utilization(device: DeviceLike = None) -> int:
    """Return how busy the cube or the vector cores are, whichever is more, in percent."""
    return _C.utilization(_get_device_index(device))


def current_blas_handle() -> None:
    """CANN's operators take no handle."""


def npurt() -> object:
    """Return a few of CANN's functions, as torch.cuda.cudart() does."""
    return _C._npurt


def can_device_access_peer(device_id: DeviceLike, peer_device_id: DeviceLike) -> bool:
    return _C.can_access_peer(_get_device_index(device_id), _get_device_index(peer_device_id))


def _exchange_device(index: int) -> int:
    return _C.exchange_device(index) if index >= 0 else -1


class device:
    """A context in which the given device is current. A negative index changes nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self.idx = _get_device_index(device)
        self.prev_idx = -1

    def __enter__(self) -> None:
        self.prev_idx = _exchange_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        _exchange_device(self.prev_idx)


class device_of(device):
    """A context in which the object's device is current, if that is an NPU."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == "npu" else -1)
