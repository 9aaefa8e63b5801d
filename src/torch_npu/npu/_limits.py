"""Limits on the cores and the time that operators may take."""

import operator

import torch

from torch_npu import _C


def _as_dict(counts: tuple[int, int]) -> dict[str, int]:
    return {"cube_core_num": counts[0], "vector_core_num": counts[1]}


def _index(device: int) -> int:
    if type(device) is not int:
        raise TypeError(f"device must be an int, not {device!r}")
    return device


def set_device_limit(device: int, cube_num: int = -1, vector_num: int = -1) -> None:
    """Limit the number of cores that the device's operators may use.

    Args:
        device: The device's index.
        cube_num: The number of cube (matmul) cores. -1 leaves that limit as it is.
        vector_num: The number of vector cores. -1 leaves that limit as it is.
    """
    _C.set_device_core_limits(_index(device), (cube_num, vector_num))


def get_device_limit(device: int) -> dict[str, int]:
    """Return the number of cores that the device's operators may use.

    Args:
        device: The device's index.

    Returns:
        A dict with the keys "cube_core_num" and "vector_core_num".
    """
    return _as_dict(_C.device_core_limits(_index(device)))


def set_stream_limit(stream: torch.Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    """Limit the number of cores that a stream's operators may use, overriding the device's limit.

    Args:
        stream: An NPU stream.
        cube_num: The number of cube (matmul) cores. -1 leaves that limit as it is.
        vector_num: The number of vector cores. -1 leaves that limit as it is.
    """
    _C.set_stream_core_limits(stream, (cube_num, vector_num))


def get_stream_limit(stream: torch.Stream) -> dict[str, int]:
    """Return the number of cores that a stream's operators may use.

    Args:
        stream: An NPU stream.

    Returns:
        A dict with the keys "cube_core_num" and "vector_core_num".
    """
    return _as_dict(_C.stream_core_limits(stream))


def reset_stream_limit(stream: torch.Stream) -> None:
    """Remove a stream's own core limits, so that the device's limits apply to it again.

    Args:
        stream: An NPU stream.
    """
    _C.reset_stream_core_limits(stream)


def set_op_timeout_ms(timeout: int) -> None:
    """Make an operator fail if it runs on the device for longer than a timeout.

    Args:
        timeout: Milliseconds, below 2**32. 0 selects the longest timeout that CANN allows.
    """
    if not 0 <= operator.index(timeout) < 2**32:
        raise ValueError(f"timeout must be from 0 to {2**32 - 1} milliseconds, not {timeout}")
    _C.set_operator_timeout(timeout)
