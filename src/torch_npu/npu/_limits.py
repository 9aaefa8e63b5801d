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
    """Let the device's operators use only so many cores. -1 leaves a limit as it is."""
    _C.set_device_core_limits(_index(device), (cube_num, vector_num))


def get_device_limit(device: int) -> dict[str, int]:
    return _as_dict(_C.device_core_limits(_index(device)))


def set_stream_limit(stream: torch.Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    """The same for one stream, where it overrules the device's limit."""
    _C.set_stream_core_limits(stream, (cube_num, vector_num))


def get_stream_limit(stream: torch.Stream) -> dict[str, int]:
    return _as_dict(_C.stream_core_limits(stream))


def reset_stream_limit(stream: torch.Stream) -> None:
    _C.reset_stream_core_limits(stream)


def set_op_timeout_ms(timeout: int) -> None:
    """Make an operator fail if it runs for longer than this. 0 is the longest that CANN allows."""
    if not 0 <= operator.index(timeout) < 2**32:
        raise ValueError(f"timeout must be from 0 to {2**32 - 1} milliseconds, not {timeout}")
    _C.set_operator_timeout(timeout)
