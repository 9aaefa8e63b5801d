"""Helpers for tests that run on several devices."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import torch.distributed as dist

from torch_npu.npu.random import manual_seed
from torch_npu.npu.utils import device_count, set_device
from torch_npu.testing.common_utils import _SkipRule


class TestSkip(NamedTuple):
    """The exit code with which a test's subprocess reports a skip, and the reason for it."""

    exit_code: int
    message: str


TEST_SKIPS = {
    "multi-npu": TestSkip(75, "needs several NPUs"),
    **{f"multi-npu-{count}": TestSkip(75, f"needs {count} NPUs") for count in range(1, 9)},
    "hccl": TestSkip(76, "needs the hccl backend"),
    "known_issues": TestSkip(77, "is known to fail"),
}


class skipIfUnsupportMultiNPU(_SkipRule):
    """A decorator that skips a test if there are too few NPUs.

    Args:
        npu_number_needed (int): the number of NPUs that the test needs.
    """

    def __init__(self, npu_number_needed: int) -> None:
        self.needed = npu_number_needed

    def _skip_reason(self) -> str | None:
        return f"needs {self.needed} NPUs" if device_count() < self.needed else None


def init_pg(
    backend: str = "hccl", world_size: int = 1, rank: int = 0, file_name: str = "file://"
) -> None:
    """Initialize the default process group. With HCCL, first select the rank's device.

    Args:
        backend (str): "hccl" or "gloo".
        world_size (int): the number of ranks.
        rank (int): this process's rank.
        file_name (str): the path of the file through which the ranks rendezvous.
    """
    if backend not in ("hccl", "gloo"):
        raise RuntimeError(f"The backend must be hccl or gloo, not {backend}")
    if backend == "hccl":
        if device_count() < world_size:
            raise RuntimeError(f"The test needs {world_size} NPUs")
        set_device(rank)
    dist.init_process_group(backend, f"file://{file_name}", world_size=world_size, rank=rank)


def with_comms(func: Callable[..., Any]) -> Callable[..., None]:
    """Decorate a method of a multi-process test so that it runs in a process group.

    The group uses HCCL if there is an NPU for each rank, and Gloo otherwise.

    Args:
        func (callable): the method. Its class provides `world_size`, `rank`, `file_name` and
            `destroy_pg()`.
    """

    @wraps(func)
    def test(self: Any, *args: Any, **kwargs: Any) -> None:
        backend = "hccl" if device_count() >= self.world_size else "gloo"
        init_pg(backend, self.world_size, self.rank, self.file_name)
        manual_seed(0)
        func(self, *args, **kwargs)
        self.destroy_pg()

    return test
