"""The back end "hccl", and the functions around it."""

import atexit
import copy
import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from torch_npu import _C
from torch_npu.npu._initialization import _start_runtime

ProcessGroupHCCL = _C._distributed_c10d.ProcessGroupHCCL


def is_available() -> bool:
    return dist.is_available()


def is_hccl_available() -> bool:
    return "hccl" in dist.Backend.backend_list


def _create_backend(group: Any, given: Any) -> Any:
    if given is not None and not isinstance(given, ProcessGroupHCCL.Options):
        raise TypeError(f"pg_options must be ProcessGroupHCCL.Options, not {type(given).__name__}")
    options = copy.copy(given) if given else ProcessGroupHCCL.Options()
    options._timeout = group.timeout
    options.group_name = group.group_id
    options.global_ranks_in_group = group.global_ranks_in_group
    _start_runtime()
    importlib.import_module("torch_npu.distributed.tensor")  # too slow for every import of ours
    return ProcessGroupHCCL(group.store, group.group_rank, group.group_size, options)


def _backends(groups: Iterable[Any]) -> list[Any]:
    device = torch.device("npu")
    backends = [group._get_backend(device) for group in groups if device in group._device_types]
    return [backend for backend in backends if isinstance(backend, ProcessGroupHCCL)]


def _abort_after_uncaught_exception() -> None:
    """An exit waits for the device, and the other ranks may never finish what it has begun."""
    if hasattr(sys, "last_value"):
        for backend in _backends(dist.distributed_c10d._world.pg_map):
            backend.abort()


def _register() -> None:
    atexit.register(_abort_after_uncaught_exception)
    dist.Backend.register_backend("hccl", _create_backend, extended_api=True, devices=["npu"])


def _make_hccl_premul_sum(factor: float | torch.Tensor) -> Any:
    """Return the reduction that multiplies this rank's values by the factor, and then sums."""
    return dist._make_nccl_premul_sum(factor)


def _pieces(whole: torch.Tensor, rows: Sequence[int] | None, group: Any) -> list[torch.Tensor]:
    ranks = dist.get_world_size(group)
    rows = list(rows) if rows else [len(whole) // ranks] * ranks
    if len(rows) != ranks or sum(rows) != len(whole):
        raise ValueError(f"Cannot split {len(whole)} rows among {ranks} ranks as {rows}")
    return list(whole.split(rows))


def all_gather_into_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    output_split_sizes: Sequence[int] | None = None,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    """Join the ranks' inputs, each with its own number of rows, along the first dimension."""
    if dist.get_rank(group) < 0:
        return None
    return dist.all_gather(_pieces(output, output_split_sizes, group), input, group, async_op)


def reduce_scatter_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    input_split_sizes: Sequence[int] | None = None,
    op: Any = dist.ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    """Reduce the ranks' inputs, and give each rank its own number of the rows."""
    if dist.get_rank(group) < 0:
        return None
    pieces = _pieces(input, input_split_sizes, group)
    return dist.reduce_scatter(output, pieces, op, group, async_op)


def reinit_process_group(group: Any = None, rebuild_link: bool = True) -> Any:
    """Abort the group's work and forget its failure. All its ranks must, and then connect anew.

    Without a group, this is done to every group.
    """
    if not rebuild_link:
        raise NotImplementedError("Links cannot be resumed, only rebuilt. Pass rebuild_link=True.")
    world = dist.distributed_c10d._get_default_group()
    backends = _backends(dist.distributed_c10d._world.pg_map if group in (None, world) else [group])
    # A reset waits for the device, which another group's work could hold up.
    for backend in backends:
        backend.abort()
    for backend in backends:
        backend._reset()
    return group or world
