"""Giving up a device's work after a failure elsewhere in the job, and going on."""

from torch_npu import _C
from torch_npu.npu._utils import DeviceLike, _checked_index


def stop_device(device_id: DeviceLike) -> int:
    """Abort the device's work and process groups. Its waits raise until `restart_device`."""
    _C.stop_device(_checked_index(device_id))
    return 0


def restart_device(
    device_id: DeviceLike,
    rebuild_all_resources: bool = False,
    disable_tensor_unsafe_check: bool = False,
) -> None:
    """Let a stopped device work again. Tensors that aborted work was to write hold no result."""
    if rebuild_all_resources:
        raise NotImplementedError(
            "Streams cannot be rebuilt, nor tensors marked. Pass rebuild_all_resources=False."
        )
    _C.restart_device(_checked_index(device_id))
