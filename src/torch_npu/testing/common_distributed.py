"""For tests on several devices."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import torch.distributed as dist

import torch_npu
from torch_npu.testing.common_utils import _SkipRule


class TestSkip(NamedTuple):
    exit_code: int
    message: str


TEST_SKIPS = {
    "multi-npu": TestSkip(75, "needs several NPUs"),
    **{f"multi-npu-{count}": TestSkip(75, f"needs {count} NPUs") for count in range(1, 9)},
    "hccl": TestSkip(76, "needs the hccl back end"),
    "known_issues": TestSkip(77, "is known to fail"),
}


class skipIfUnsupportMultiNPU(_SkipRule):
    def __init__(self, npu_number_needed: int) -> None:
        self.needed = npu_number_needed

    def _objection(self) -> str | None:
        return f"needs {self.needed} NPUs" if torch_npu.npu.device_count() < self.needed else None


def init_pg(
    backend: str = "hccl", world_size: int = 1, rank: int = 0, file_name: str = "file://"
) -> None:
    if backend not in ("hccl", "gloo"):
        raise RuntimeError(f"The back end must be hccl or gloo, not {backend}")
    if backend == "hccl":
        if torch_npu.npu.device_count() < world_size:
            raise RuntimeError(f"The test needs {world_size} NPUs")
        torch_npu.npu.set_device(rank)
    dist.init_process_group(backend, f"file://{file_name}", world_size=world_size, rank=rank)


def with_comms(func: Callable[..., Any]) -> Callable[..., None]:
    """Run a method of a multi-process test in a process group, on NPUs if there are enough."""

    @wraps(func)
    def test(self: Any, *args: Any, **kwargs: Any) -> None:
        backend = "hccl" if torch_npu.npu.device_count() >= self.world_size else "gloo"
        init_pg(backend, self.world_size, self.rank, self.file_name)
        torch_npu.npu.manual_seed(0)
        func(self, *args, **kwargs)
        self.destroy_pg()

    return test
