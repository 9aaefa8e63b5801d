"""Prepares graphs that have both CPU and NPU tensors for Inductor.

Inductor gives a kernel the device of its first operand, unless another operand is on a GPU that it
knows. An operator that it fuses must therefore have all its operands on one device.
"""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node

from torch_npu._compiler import fused
from torch_npu._compiler.aliases import tensors_of

aten, prims = torch.ops.aten, torch.ops.prims
_TRANSFERS = (
    prims.device_put.default,
    aten._to_copy.default,
    aten.copy.default,
    aten.copy_.default,
)


@torch.library.custom_op("npu_inductor::upload_scalar", mutates_args=())
def _upload_scalar(scalar: Tensor, device: torch.device) -> Tensor:
    return fused.uploaded(scalar, scalar.dtype, device)


_upload_scalar.register_fake(lambda scalar, device: scalar.new_empty((), device=device))


def _is_host_scalar(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, Tensor) and value.is_cpu and value.ndim == 0


def _constant_of(scalar: Any) -> Any:
    """Return the node's value if it is a constant, and otherwise None."""
    if scalar.target is aten.full.default:
        return scalar.args[1]
    if scalar.target is aten.lift_fresh_copy.default and scalar.args[0].op == "get_attr":
        with unset_fake_temporarily():
            return getattr(scalar.graph.owning_module, scalar.args[0].target).item()
    return None


def _on_device(scalar: Node, device: torch.device) -> Node:
    """Return a new node with the scalar's value. A constant is made on the device."""
    graph = scalar.graph
    dtype = scalar.meta["val"].dtype
    if (constant := _constant_of(scalar)) is not None:
        node = graph.call_function(
            aten.full.default, ([], constant), {"dtype": dtype, "device": device}
        )
    else:
        node = graph.call_function(torch.ops.npu_inductor.upload_scalar.default, (scalar, device))
        node.meta["should_fallback"] = True
    with scalar.meta["val"].fake_mode:
        node.meta["val"] = torch.empty((), dtype=dtype, device=device)
    return node


def upload_scalars(graph: Graph) -> None:
    """Give elementwise operators on the NPU their 0-d CPU operands as 0-d NPU tensors."""
    uploads: dict[tuple[Node, torch.device, object], Node] = {}
    for node in list(graph.nodes):
        if not isinstance(node.target, torch._ops.OpOverload):
            continue
        devices = {tensor.device for tensor in tensors_of(node)}
        is_elementwise = torch.Tag.pointwise in node.target.tags or "_foreach_" in str(node.target)
        is_transfer = node.target is prims.device_put.default
        if len(devices) != 1 or (device := devices.pop()).type != "npu":
            continue
        if not (is_elementwise or is_transfer):
            continue
        custom = node.meta.get("custom", {})
        for scalar in filter(_is_host_scalar, node.all_input_nodes):
            key = scalar, device, custom.get("stream")
            if key not in uploads:
                with graph.inserting_before(node):
                    uploads[key] = _on_device(scalar, device)
                uploads[key].meta["custom"] = custom
            node.replace_input_with(scalar, uploads[key])


def is_mixed(node: Node) -> bool:
    """Return whether an operator other than a copy has tensors on several devices."""
    if not isinstance(node.target, torch._ops.OpOverload) or node.target in _TRANSFERS:
        return False
    return len({x.device for part in (node, *node.all_input_nodes) for x in tensors_of(part)}) > 1
