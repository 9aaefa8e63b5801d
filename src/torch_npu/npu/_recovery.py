"""Aborting a device's work after a failure elsewhere in the job, and resuming afterwards."""

from torch_npu import _C
from torch_npu.npu._utils import DeviceLike, _checked_index


def stop_device(device_id: DeviceLike) -> int:
    """Abort a device's queued work and its process groups.

    Waiting for the device raises until `restart_device` is called.

    Args:
        device_id: The NPU, as an index, a string or a `torch.device`.

    Returns:
        0. A failure raises.
    """
    _C.stop_device(_checked_index(device_id))
    return 0


def restart_device(
    device_id: DeviceLike,
    rebuild_all_resources: bool = False,
    disable_tensor_unsafe_check: bool = False,
) -> None:
    """Make a device usable again after `stop_device`.

    Tensors that the aborted work was to write have undefined contents.

    Args:
        device_id: The NPU, as an index, a string or a `torch.device`.
        rebuild_all_resources: Must be False, since streams cannot be rebuilt.
        disable_tensor_unsafe_check: Has no effect, since tensors are never marked as unsafe.
    """
    if rebuild_all_resources:
        raise NotImplementedError(
            "Streams cannot be rebuilt, nor tensors marked. Pass rebuild_all_resources=False."
        )
    _C.restart_device(_checked_index(device_id))
