"""Registers the "hccl" backend, and defines the collectives and helpers that the vendor adds."""

import atexit
import copy
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from torch_npu import _C
from torch_npu.npu._initialization import _start_runtime

ProcessGroupHCCL = _C._distributed_c10d.ProcessGroupHCCL


def is_available() -> bool:
    """Return whether this build of torch has `torch.distributed`."""
    return dist.is_available()


def is_hccl_available() -> bool:
    """Return whether the "hccl" backend is registered with `torch.distributed`."""
    return "hccl" in dist.Backend.backend_list


def _create_backend(group: Any, given: Any) -> Any:
    if given is not None and not isinstance(given, ProcessGroupHCCL.Options):
        raise TypeError(f"pg_options must be ProcessGroupHCCL.Options, not {type(given).__name__}")
    options = copy.copy(given) if given else ProcessGroupHCCL.Options()
    options._timeout = group.timeout
    options.group_name = group.group_id
    options.global_ranks_in_group = group.global_ranks_in_group
    _start_runtime()
    return ProcessGroupHCCL(group.store, group.group_rank, group.group_size, options)


def _backends(groups: Iterable[Any]) -> list[Any]:
    device = torch.device("npu")
    backends = [group._get_backend(device) for group in groups if device in group._device_types]
    return [backend for backend in backends if isinstance(backend, ProcessGroupHCCL)]


def _abort_after_uncaught_exception() -> None:
    """Abort the groups, or the exit would wait for collectives that other ranks may never join."""
    if hasattr(sys, "last_value"):
        for backend in _backends(dist.distributed_c10d._world.pg_map):
            backend.abort()


def _register() -> None:
    atexit.register(_abort_after_uncaught_exception)
    dist.Backend.register_backend("hccl", _create_backend, extended_api=True, devices=["npu"])


def _make_hccl_premul_sum(factor: float | torch.Tensor) -> Any:
    """Return a reduce op that multiplies this rank's values by `factor` before the sum."""
    return dist._make_nccl_premul_sum(factor)


def _split_rows(whole: torch.Tensor, rows: Sequence[int] | None, group: Any) -> list[torch.Tensor]:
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
    """Gather tensors with different numbers of rows from all ranks, along the first dimension.

    Args:
        output: Receives the inputs of all ranks, in the order of the ranks.
        input: This rank's rows.
        output_split_sizes: The number of rows of each rank. By default they are equal.
        group: The process group. By default, the default group.
        async_op: Whether to return a handle to wait on.

    Returns:
        The work handle if `async_op` is set and this rank is in the group, and otherwise None.
    """
    if dist.get_rank(group) < 0:
        return None
    return dist.all_gather(_split_rows(output, output_split_sizes, group), input, group, async_op)


def reduce_scatter_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    input_split_sizes: Sequence[int] | None = None,
    op: Any = dist.ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    """Reduce a tensor across all ranks, and give each rank a different number of its rows.

    Args:
        output: Receives this rank's rows of the result.
        input: The tensor to reduce, with the same shape on all ranks.
        input_split_sizes: The number of rows for each rank. By default they are equal.
        op: The reduction.
        group: The process group. By default, the default group.
        async_op: Whether to return a handle to wait on.

    Returns:
        The work handle if `async_op` is set and this rank is in the group, and otherwise None.
    """
    if dist.get_rank(group) < 0:
        return None
    shards = _split_rows(input, input_split_sizes, group)
    return dist.reduce_scatter(output, shards, op, group, async_op)


def reinit_process_group(group: Any = None, rebuild_link: bool = True) -> Any:
    """Abort a group's pending work and clear its error, so that its next collective reconnects.

    All ranks of the group must call this.

    Args:
        group: The process group. None or the default group stands for all groups.
        rebuild_link: Must be True, since connections can only be rebuilt, not resumed.

    Returns:
        The group, or the default group if none was given.
    """
    if not rebuild_link:
        raise NotImplementedError("Links cannot be resumed, only rebuilt. Pass rebuild_link=True.")
    world = dist.distributed_c10d._get_default_group()
    backends = _backends(dist.distributed_c10d._world.pg_map if group in (None, world) else [group])
    # Abort all groups first: a reset waits for the device, which another group's work could block.
    for backend in backends:
        backend.abort()
    for backend in backends:
        backend._reset()
    return group or world
