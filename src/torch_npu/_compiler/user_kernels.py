"""Launches the user's Triton kernels from compiled graphs.

Triton itself compiles and launches them, as in eager mode, so that both modes share kernels and
options. A graph names a kernel by its number in a table of torch. That number holds only in this
process, so such a graph is never stored in the compile cache.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import takewhile
from typing import Any

import torch
from torch._higher_order_ops import triton_kernel_wrap
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table
from torch._prims_common import clone_preserve_strides
from torch.fx import Graph, GraphModule, Node

from torch_npu import _C
from torch_npu.npu.utils import device

FUNCTIONAL = triton_kernel_wrap.triton_kernel_wrapper_functional
MUTATING = triton_kernel_wrap.triton_kernel_wrapper_mutation

_Grid = Sequence[int]


@cache
def _restoring(kernel: Any, written: tuple[str, ...]) -> Any:
    """Return a kernel whose autotuning leaves no trace in the tensors that it writes.

    Torch drops `restore_value` when it applies heuristics, pruning or `num_warps` to an autotuner.
    """
    if len(getattr(kernel, "configs", ())) < 2:
        return kernel
    import triton

    restored = sorted({*kernel.restore_value, *written})
    return triton.autotune(
        kernel.configs, kernel.keys, reset_to_zero=kernel.reset_to_zero, restore_value=restored
    )(kernel.fn)


def _grid_function(kernel: Any, grids: Sequence[_Grid]) -> Callable[[Mapping[str, Any]], _Grid]:
    """Return the function that finds a launch's grid among those of the kernel's configs."""

    def grid_of(meta: Mapping[str, Any]) -> _Grid:
        fitting = [
            (len(config.kwargs), grid)
            for config, grid in zip(kernel.configs, grids, strict=True)
            if all(meta.get(name, value) == value for name, value in config.kwargs.items())
        ]
        return max(fitting, key=operator.itemgetter(0))[1]

    return grid_of


def launch(
    kernel_number: int,
    constants_number: int,
    written: tuple[str, ...],
    grids: Sequence[_Grid],
    arguments: Mapping[str, Any],
) -> None:
    """Launch a kernel on the device of its tensors. An autotuned one has a grid for each config."""
    kernel = _restoring(kernel_side_table.get_kernel(kernel_number), written)
    named = {**arguments, **kernel_side_table.get_constant_args(constants_number)}
    grid = grids[0] if len(grids) == 1 else _grid_function(kernel, grids)
    index = next((x.get_device() for x in arguments.values() if isinstance(x, torch.Tensor)), -1)
    # A parameter may have the name of one of `run`'s own, such as `grid`.
    leading = [named.pop(name) for name in takewhile(named.__contains__, kernel.arg_names)]
    with nullcontext() if index in (-1, _C.current_device()) else device(index):
        kernel.run(*leading, grid=grid, warmup=False, **named)


def are_in(module: GraphModule) -> bool:
    """Return whether the graph, or one of its subgraphs, launches a user's kernel."""
    graphs = [part.graph for part in module.modules() if isinstance(part, GraphModule)]
    targets = FUNCTIONAL, MUTATING, launch
    return any(node.target in targets for graph in graphs for node in graph.nodes)


def written_by(node: Any) -> list[Node]:
    """Return the operands that a node mutates, if it launches a user's kernel."""
    if node.target is launch:
        return [node.args[-1][name] for name in node.args[2]]
    if node.target is not MUTATING:
        return []
    given = node.kwargs
    values = torch.fx.map_arg(
        given["kwargs"], lambda x: x.meta.get("val", x.meta.get("example_value"))
    )
    names = triton_kernel_wrap.get_mutated_tensors(
        given["kernel_idx"], given["constant_args_idx"], values, given["tma_descriptor_metadata"]
    )
    return [given["kwargs"][name] for name in names]


def results_of(node: Node) -> dict[Any, Node]:
    """Return the nodes that hold the new values of a functional launch's written arguments."""
    return {user.args[1]: user for user in node.users if user.target is operator.getitem}


def make_launches(graph: Graph) -> None:
    """Replace each functional launch by copies of the tensors that it must keep, and `launch`."""
    node: Any
    for node in graph.find_nodes(op="call_function", target=FUNCTIONAL):
        given, arguments = node.kwargs, dict(node.kwargs["kwargs"])
        for name in given["tensors_to_clone"]:
            with graph.inserting_before(node):
                arguments[name] = graph.call_function(clone_preserve_strides, (arguments[name],))
            arguments[name].meta = node.meta | {"val": node.meta["val"][name]}
        for user in list(node.users):
            user.replace_all_uses_with(arguments[user.args[1]])
            graph.erase_node(user)
        written = tuple(node.meta["val"])
        node.target, node.kwargs, node.meta["val"] = launch, {}, None
        numbers = given["kernel_idx"], given["constant_args_idx"]
        node.args = *numbers, written, given["grid"], arguments
