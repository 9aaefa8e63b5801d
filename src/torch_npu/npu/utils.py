"""Querying, selecting and synchronizing devices."""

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

_has_default_capability = False  # transfer_to_npu sets this.


@dataclass(frozen=True)
class _NPUDeviceProperties:
    """A device's chip name, memory and L2 cache in bytes, core counts and UUID."""

    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int
    uuid: UUID | None

    # These properties of a CUDA device do not exist on an NPU.
    gcnArchName = is_integrated = is_multi_gpu_board = warp_size = None
    max_threads_per_multi_processor = regs_per_multiprocessor = None

    @property
    def multi_processor_count(self) -> int:
        """The number of vector cores, for code written for CUDA."""
        return self.vector_core_num

    @property
    def major(self) -> int | None:
        """The first part of `get_device_capability`, or None."""
        return (get_device_capability() or (None, None))[0]

    @property
    def minor(self) -> int | None:
        """The second part of `get_device_capability`, or None."""
        return (get_device_capability() or (None, None))[1]


def device_count() -> int:
    """Return the number of visible NPUs. If CANN cannot be loaded, warn once and return 0."""
    return _C.device_count()


def is_available() -> bool:
    """Return whether at least one NPU, real or emulated, can be used."""
    return device_count() > 0


def is_emulated() -> bool:
    """Return whether the devices are emulated, rather than real cards."""
    return _C.is_emulated()


def is_bf16_supported(including_emulation: bool = False) -> bool:
    """Return whether the chip supports bfloat16.

    Args:
        including_emulation: Has no effect, since a chip without bfloat16 cannot convert to it
            either.
    """
    return _C.has_bfloat16()


@cache
def _properties(index: int) -> _NPUDeviceProperties:
    memory, cube_cores, vector_cores, l2_bytes, identity = _C.device_properties(index)
    uuid = UUID(bytes=bytes(identity)) if identity else None
    return _NPUDeviceProperties(_C.chip_name(), memory, cube_cores, vector_cores, l2_bytes, uuid)


def get_device_properties(device_name: DeviceLike = None) -> _NPUDeviceProperties:
    """Return the properties of a device.

    Args:
        device_name: The NPU, as an index, a string or a `torch.device`. By default, the current
            one.

    Returns:
        An object with `name`, `total_memory` and `L2_cache_size` (in bytes), `cube_core_num`,
        `vector_core_num` and `uuid`.
    """
    return _properties(_checked_index(device_name))


def get_device_name(device_name: DeviceLike = None) -> str:
    """Return the name of a device's chip, such as "Ascend910B3".

    Args:
        device_name: The NPU, as an index, a string or a `torch.device`. By default, the current
            one.
    """
    _checked_index(device_name)
    return _C.chip_name()


def get_device_capability(device: DeviceLike = None) -> tuple[int, int] | None:
    """Return TORCH_NPU_DEVICE_CAPABILITY as (major, minor), or None if it is unset.

    An NPU has no compute capability. This exists for code written for CUDA. Under
    `transfer_to_npu` the default is (8, 0), or (7, 0) on a chip without bfloat16.

    Args:
        device: Has no effect.
    """
    value = settings.text("TORCH_NPU_DEVICE_CAPABILITY")
    if not value and _has_default_capability:
        # Scripts test for a capability of at least 8 to detect bfloat16 and flash attention.
        return (8, 0) if is_available() and is_bf16_supported() else (7, 0)
    if not value:
        return None
    if match := re.fullmatch(r"(\d+)\.(\d+)", value):
        return int(match[1]), int(match[2])
    raise ValueError(f"TORCH_NPU_DEVICE_CAPABILITY={value} is not valid. Set it like 8.0.")


def get_soc_version() -> int:
    """Return the vendor's code for the chip, such as 223 for the 910B3, or -1 if it has none."""
    model = _C.chip_name().removeprefix("Ascend")
    for first, models in _SOC_VERSIONS.items():
        if model in models:
            return first + models.index(model)
    return 260 if model.startswith("950") else -1


def get_cann_version(module: str = "CANN") -> str:
    """Return the version of CANN or of the driver, such as "8.5.0".

    Args:
        module: "DRIVER", or one of "CANN", "RUNTIME", "COMPILER", "HCCL", "TOOLKIT", "OPP" and
            "OPP_KERNEL". All of those report the version of the whole installation.
    """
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
    """Return the index of this thread's current device."""
    _C.check_device_index(0)
    return _C.current_device()


def set_device(device: DeviceLike) -> None:
    """Make a device current for this thread, and initialize it.

    This also sets CANN's context, for other libraries that call CANN directly.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. A negative index changes
            nothing.
    """
    index = _get_device_index(device)
    if index >= 0:
        _C.exchange_device(index)
        _initialization.init()


def synchronize(device: DeviceLike = None) -> None:
    """Wait for all work on all streams of a device.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.

    Raises:
        torch.AcceleratorError: If a kernel that was queued earlier has failed.
    """
    _C.synchronize(_get_device_index(device))


def utilization(device: DeviceLike = None) -> int:
    """Return the utilization of a device's cube or vector cores in percent, whichever is higher.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _C.utilization(_get_device_index(device))


def current_blas_handle() -> None:
    """Return None, since CANN's operators take no BLAS handle."""


def npurt() -> object:
    """Return a module with a few of CANN's runtime functions, like `torch.cuda.cudart()`.

    It has `npuHostRegister`, `npuHostUnregister`, `npuStreamCreate` and `npuStreamDestroy`. They
    take addresses as integers, and return CANN's status code.
    """
    return _C._npurt


def can_device_access_peer(device_id: DeviceLike, peer_device_id: DeviceLike) -> bool:
    """Return whether one device can directly access another's memory. For itself, it is False.

    Args:
        device_id: The NPU that would access the memory.
        peer_device_id: The NPU that holds it.
    """
    return _C.can_access_peer(_get_device_index(device_id), _get_device_index(peer_device_id))


def _exchange_device(index: int) -> int:
    return _C.exchange_device(index) if index >= 0 else -1


class device:
    """A context in which a given device is current.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. A negative index changes
            nothing.
    """

    def __init__(self, device: DeviceLike) -> None:
        self.idx = _get_device_index(device)
        self.prev_idx = -1

    def __enter__(self) -> None:
        self.prev_idx = _exchange_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        _exchange_device(self.prev_idx)


class device_of(device):
    """A context in which an object's device is current.

    Args:
        obj: A tensor or a storage. If it is not on an NPU, nothing changes.
    """

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == "npu" else -1)
