"""Makes Inductor's wrapper launch a user's Triton kernel through Triton, under every generator."""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table
from torch._inductor import config, ir
from torch._prims_common import compute_required_storage_length
from torch.fx import Graph, GraphModule

from torch_npu._compiler import user_kernels


@torch.library.custom_op("npu_inductor::copy_span", mutates_args=())
def _copy_span(x: torch.Tensor) -> torch.Tensor:
    """Copy a tensor with its strides, and the gaps between elements, which a kernel may read."""
    length = compute_required_storage_length(x.shape, x.stride(), 0)
    return x.as_strided([length], [1]).clone().as_strided(x.shape, x.stride())


_copy_span.register_fake(lambda x: x.new_empty_strided(x.shape, x.stride()))


def copy_kept_arguments(graph: Graph) -> None:
    """Copy the arguments that a kernel may not overwrite.

    Inductor's own copy starts at the storage's first byte, which it locates wrongly in an input.
    """
    node: Any
    for node in graph.find_nodes(op="call_function", target=user_kernels.FUNCTIONAL):
        arguments, results = dict(node.kwargs["kwargs"]), user_kernels.results_of(node)
        for name in node.kwargs["tensors_to_clone"]:
            source, copy = arguments[name], torch.ops.npu_inductor.copy_span.default
            with graph.inserting_before(node), source.meta["val"].fake_mode:
                arguments[name] = graph.call_function(copy, (source,))
                value = copy(source.meta["val"])
            arguments[name].meta = {"val": value, "custom": node.meta.get("custom", {})}
            if name in results:
                results[name].replace_all_uses_with(arguments[name])
                graph.erase_node(results[name])
        node.kwargs = {**node.kwargs, "kwargs": arguments, "tensors_to_clone": []}


def without_cache(inner_compile: Callable[..., Any]) -> Callable[..., Any]:
    """Return a compiler that keeps the graphs with users' kernels out of Inductor's caches."""

    def compile_one(module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        caches = ("fx_graph_cache", "fx_graph_remote_cache") if user_kernels.are_in(module) else ()
        with config.patch(dict.fromkeys(caches, False)):
            return inner_compile(module, *args, **kwargs)

    return compile_one


def write_launch(node: Any, wrapper: Any) -> None:
    """Write the call for an `ir.UserDefinedTritonKernel`."""

    def size(value: Any) -> str:
        return str(wrapper.codegen_python_sizevar(sympy.sympify(value)))

    variables, constants = [], {}
    for name, value in node.kwargs.items():
        if isinstance(value, ir.IRNode):
            variables.append(f"{name!r}: {value.codegen_reference()}")
        elif isinstance(value, sympy.Basic):
            variables.append(f"{name!r}: {size(value)}")
        else:
            constants[name] = value
    written = tuple(
        name
        for name, value in node.kernel_args.items()
        if any(value is mutated for mutated in node.mutable_args)
    )
    grids = ", ".join(f"({', '.join(map(size, grid))})" for grid in node.grid)
    wrapper.add_import_once(f"from {user_kernels.__name__} import launch as launch_user_kernel")
    node.codegen_comment(wrapper)
    wrapper.writeline(
        f"launch_user_kernel({node.kernel_idx}, {kernel_side_table.add_constant_args(constants)}, "
        f"{written}, [{grids}], {{{', '.join(variables)}}})"
    )
