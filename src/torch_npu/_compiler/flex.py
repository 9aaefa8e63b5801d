"""Replaces flex_attention in a traced graph by plain operators, which run as it does in eager mode.

Inductor has no template for the NPU, and cannot call an operator that takes graphs. These operators
take score_mod and mask_mod as JSON instead, which also lets the caches store them.
"""

import importlib
import json
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.flex_attention import flex_attention, flex_attention_backward
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import _get_qualified_name, map_arg

from torch_npu._kernels.flex import attention
from torch_npu._kernels.flex.blocks import Blocks
from torch_npu._kernels.flex.call import Call

_CALL = (
    "Tensor query, Tensor key, Tensor value, float scale, str score_mod, str mask_mod, "
    "Tensor[] tensors, SymInt[] integers, Tensor?[] block_lists, SymInt[] block_size"
)
_library = torch.library.Library("npu_flex", "DEF")
_library.define(f"forward({_CALL}) -> (Tensor, Tensor, Tensor)")
_library.define(
    f"backward({_CALL}, int[] differentiated, Tensor out, Tensor logsumexp, Tensor? grad_out, "
    "Tensor? grad_logsumexp) -> (Tensor, Tensor, Tensor, Tensor[])"
)


def _is_tensor(buffer: Any) -> bool:
    return isinstance(buffer, Node) and isinstance(buffer.meta["val"], Tensor)


def _to_json(module: GraphModule, buffers: Sequence[Any]) -> str:
    def encode(value: Any) -> dict[str, Any]:
        if isinstance(value, Node):
            return {"node": value.name}
        if isinstance(value, torch.device):
            return {"device_name": str(value)}
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            return {"global": str(value)}
        if isinstance(value, Tensor):
            with unset_fake_temporarily():
                return {"tensor": [value.tolist(), value.dtype, value.device]}
        if callable(value) and not isinstance(value, GraphModule):
            return {"global": _get_qualified_name(value)}
        raise NotImplementedError(f"flex_attention cannot compile a function that uses {value!r}")

    nodes = []
    for node in module.graph.nodes:
        target = getattr(module, node.target) if node.op == "get_attr" else node.target
        nodes.append((node.name, node.op, target, node.args, node.kwargs))
    return json.dumps([list(map(_is_tensor, buffers)), nodes], default=encode)


@lru_cache(maxsize=256)
def _from_json(text: str) -> tuple[GraphModule, list[bool]]:
    """Return the function, and which of its buffers are tensors."""
    graph, constants, nodes = Graph(), {}, dict[str, Node]()

    def decode(value: Any) -> Any:
        match value:
            case list():
                return list(map(decode, value))
            case {"node": name}:
                return nodes[name]
            case {"device_name": name}:
                return torch.device(name)
            case {"global": name}:
                root, *path = name.split(".")
                return reduce(getattr, path, importlib.import_module(root))
            case {"tensor": [values, dtype, device]}:
                with torch.inference_mode(False):
                    return torch.tensor(values, dtype=decode(dtype), device=decode(device))
            case dict():
                return {name: decode(item) for name, item in value.items()}
        return value

    are_tensors, rows = json.loads(text)
    for row in rows:
        name, op, target, args, kwargs = decode(row)
        if op == "get_attr":
            constants[name], target = target, name
        nodes[name] = graph.create_node(op, target, tuple(args), kwargs, name)
    return GraphModule(constants, graph), are_tensors


def _call(args: Sequence[Any], differentiated: Sequence[int] = ()) -> Call:
    query, key, value, scale, score_mod, mask_mod, tensors, integers, lists, block_size = args
    sources = {True: iter(tensors), False: iter(integers)}

    def with_buffers(text: str) -> tuple[GraphModule, list[Any]]:
        function, are_tensors = _from_json(text)
        return function, [next(sources[is_tensor]) for is_tensor in are_tensors]

    functions = (*with_buffers(score_mod), *with_buffers(mask_mod))
    blocks = Blocks.of(lists, block_size, (*query.shape[:3], key.size(2)))
    return Call(query, key, value, scale, *functions, blocks, differentiated)


def _forward(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
    out, logsumexp, maxima = attention.forward(_call(args))
    return out, logsumexp.float(), maxima.float()


def _backward(*args: Any) -> tuple[Any, ...]:
    call = _call(args[:10], args[10])
    *grads, captured = attention.backward(call, *args[11:])
    return *grads, list(captured.values())


def _empty_result(shape: Sequence[int], like: Tensor) -> Tensor:
    return like.new_empty_strided(shape, attention.result_strides(shape, like))


def _fake_forward(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> tuple[Tensor, ...]:
    rows = query.shape[:3]
    statistics = (query.new_empty(rows, dtype=torch.float32) for _ in range(2))
    return _empty_result((*rows, value.size(3)), query), *statistics


def _fake_backward(*args: Any) -> tuple[Any, ...]:
    query, _, _, _, score_mod, _, tensors = args[:7]
    grads = [
        _empty_result(x.shape, x) if x.size(0) == query.size(0) else x.new_empty(x.shape)
        for x in args[:3]
    ]
    are_tensors = json.loads(score_mod)[0]
    buffers = [tensors[sum(are_tensors[:position])] for position in args[10]]
    return *grads, [x.new_empty(x.shape) for x in buffers]


_library.impl("forward", _forward, "PrivateUse1")
_library.impl("backward", _backward, "PrivateUse1")
torch.library.register_fake("npu_flex::forward", _fake_forward, lib=_library)
torch.library.register_fake("npu_flex::backward", _fake_backward, lib=_library)


def _renumber_buffer_gradients(node: Node) -> list[int]:
    """Return the buffers whose gradients are used, and make the users count only those."""
    users = [x for group in node.users if group.args[1] == 3 for x in group.users]
    positions: list[Any] = [user.args[1] for user in users]
    for index, user in enumerate(users):
        user.update_arg(1, index)
    return positions


def _replace(module: GraphModule, node: Node) -> None:
    args: Any = node.args
    is_backward = node.target is flex_attention_backward
    score_mod = args[7 if is_backward else 3]
    block_mask, scale, kernel_options, score_buffers, mask_buffers = args[-5:]
    attention.check_options(kernel_options)
    buffers = (*score_buffers, *mask_buffers)
    node.args = (
        *args[:3],
        scale,
        _to_json(getattr(module, score_mod.target), score_buffers),
        _to_json(getattr(module, block_mask[-1].target), mask_buffers),
        [x for x in buffers if _is_tensor(x)],
        [x for x in buffers if not _is_tensor(x)],
        list(block_mask[2:6]),
        list(block_mask[-3:-1]),
        *((_renumber_buffer_gradients(node), *args[3:7]) if is_backward else ()),
    )
    node.target = getattr(torch.ops.npu_flex, "backward" if is_backward else "forward").default
    values: Any = map_arg(node.args, lambda source: source.meta["val"])
    with values[0].fake_mode:
        node.meta["val"] = node.target(*values)
    node.meta["eager_input_vals"] = values, {}
    for user in node.users:
        user.meta["val"] = node.meta["val"][user.args[1]]


def replace_flex_attention(module: GraphModule) -> None:
    """Replace both passes of flex_attention on the NPU, in a graph that AOTAutograd has made."""
    for part in [x for x in module.modules() if isinstance(x, GraphModule)]:
        nodes = [
            node
            for node in part.graph.nodes
            if node.target in (flex_attention, flex_attention_backward)
            and node.args[0].meta["val"].device.type == "npu"
        ]
        functions = {x for node in nodes for x in node.all_input_nodes if x.op == "get_attr"}
        for node in nodes:
            _replace(part, node)
        for function in functions:
            if not function.users:
                part.graph.erase_node(function)
        if nodes:
            part.delete_all_unused_submodules()
            part.recompile()
