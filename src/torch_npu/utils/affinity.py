"""Sets the CPU affinity of a thread and of the threads that it starts. See CPU_AFFINITY_CONF."""

import os
from collections.abc import Sequence
from typing import Any

from torch_npu import _C


def set_thread_affinity(core_range: Sequence[Any] | None = None) -> None:
    """Bind the calling thread to CPU cores. Threads that it then starts inherit them.

    This has an effect only if CPU_AFFINITY_CONF turns binding on.

    Args:
        core_range (sequence, optional): an inclusive range `[first, last]`, or a list of such
            ranges. Default: the process's cores that CPU_AFFINITY_CONF has not reserved for the
            main thread or the task queues.
    """
    if core_range is None:
        return _C.bind_thread_to_cores([])
    ranges = [core_range] if all(isinstance(end, int) for end in core_range) else core_range
    cores: list[int] = []
    for ends in ranges:
        if len(ends) != 2 or not 0 <= ends[0] <= ends[1] < (os.cpu_count() or 1):
            raise ValueError(f"{ends} is not a range [first, last] of the {os.cpu_count()} cores")
        cores.extend(range(ends[0], ends[1] + 1))
    _C.bind_thread_to_cores(cores)


def reset_thread_affinity() -> None:
    """Bind the calling thread to the main thread's cores, to undo `set_thread_affinity`.

    This has an effect only if CPU_AFFINITY_CONF turns binding on.
    """
    _C.bind_thread_to_main_cores()
