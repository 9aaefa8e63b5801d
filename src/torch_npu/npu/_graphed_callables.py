"""Implements make_graphed_callables: an autograd function that replays two captured graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from torch_npu.npu._memory_pools import PoolId
from torch_npu.npu.graphs import NPUGraph, _capture_stream, graph
from torch_npu.npu.streams import StreamContext
from torch_npu.npu.utils import current_device, synchronize

_Gradients = list[torch.Tensor | None]


def _check_module(module: torch.nn.Module) -> None:
    if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks:
        raise ValueError("Register a module's hooks after make_graphed_callables, not before.")
    if any(buffer.requires_grad for buffer in module.buffers()):
        raise ValueError("make_graphed_callables gives no gradients to a module's buffers.")


def _view_identity(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.stride(), tensor.is_conj(), tensor.is_neg()


def _copy_to_static(statics: Sequence[torch.Tensor | None], inputs: Sequence[torch.Tensor]) -> None:
    """Copy the inputs into the static tensors that the graph reads."""
    pairs = [(static, x) for static, x in zip(statics, inputs, strict=False) if static is not None]
    for static, given in pairs:
        if (given.shape, given.dtype) != (static.shape, static.dtype):
            raise ValueError(
                f"The graph was captured for {static.dtype} {list(static.shape)}, "
                f"but got {given.dtype} {list(given.shape)}."
            )
    pairs = [
        (static, given)
        for static, given in pairs
        if _view_identity(static) != _view_identity(given)
    ]
    # The caller may pass the sample arguments in another order, or other views of their memory.
    # Those are cloned before they are overwritten.
    overwritten = {static.untyped_storage().data_ptr() for static, _ in pairs}
    sources = [x.clone() if x.untyped_storage().data_ptr() in overwritten else x for _, x in pairs]
    for (static, _), source in zip(pairs, sources, strict=True):
        static.copy_(source)


class _Graphed:
    """One callable, its two graphs, and the tensors that they read and write."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], unused: bool) -> None:
        self.function, self.args, self.allow_unused = function, args, unused
        self.arguments, self.argument_layout = tree_flatten(args)
        if not all(isinstance(argument, torch.Tensor) for argument in self.arguments):
            raise TypeError("The sample arguments of make_graphed_callables must all be tensors.")
        self.parameters = []
        if isinstance(function, torch.nn.Module):
            _check_module(function)
            self.parameters = list(function.parameters())
        self.inputs = [*self.arguments, *self.parameters]
        self.forward_graph, self.backward_graph = NPUGraph(), NPUGraph()

    def gradients(self, outputs: Sequence[torch.Tensor], grad_outputs: _Gradients) -> _Gradients:
        roots = [output for output in outputs if output.requires_grad]
        wanted = [tensor for tensor in self.inputs if tensor.requires_grad]
        if not roots or not wanted:
            return [None] * len(self.inputs)
        given = [grad for grad in grad_outputs if grad is not None]
        found = iter(torch.autograd.grad(roots, wanted, given, allow_unused=self.allow_unused))
        return [next(found) if tensor.requires_grad else None for tensor in self.inputs]

    @staticmethod
    def grad_outputs_for(outputs: Sequence[torch.Tensor]) -> _Gradients:
        return [torch.zeros_like(output) if output.requires_grad else None for output in outputs]

    def warm_up(self) -> None:
        outputs = tree_leaves(self.function(*self.args))
        self.gradients(outputs, self.grad_outputs_for(outputs))

    def capture_forward(self, pool: PoolId) -> None:
        with graph(self.forward_graph, pool):
            self.outputs, self.output_layout = tree_flatten(self.function(*self.args))

    def capture_backward(self, pool: PoolId) -> None:
        self.grad_outputs = self.grad_outputs_for(self.outputs)
        with graph(self.backward_graph, pool):
            self.input_gradients = self.gradients(self.outputs, self.grad_outputs)
        # Detach, or the autograd graph would keep the parameters' gradient accumulators alive, and
        # those belong to the capture stream.
        self.outputs = [output.detach() for output in self.outputs]

    def __call__(self, *args: Any) -> Any:
        arguments, layout = tree_flatten(args)
        if layout != self.argument_layout:
            raise TypeError(f"The graph was captured for {self.argument_layout}, but got {layout}.")
        outputs = _Replay.apply(self, *arguments, *self.parameters)
        return tree_unflatten(outputs, self.output_layout)

    def as_callable(self) -> Callable[..., Any]:
        module = self.function
        if not isinstance(module, torch.nn.Module):
            return self
        eager, captured_training = module.forward, module.training

        def forward(*args: Any) -> Any:
            return (self if module.training == captured_training else eager)(*args)

        module.forward = forward
        return module


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphed: _Graphed, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        _copy_to_static(graphed.arguments, inputs)
        graphed.forward_graph.replay()
        ctx.graphed = graphed
        outputs = tuple(output.detach() for output in graphed.outputs)
        ctx.mark_non_differentiable(
            *(
                output
                for output, grad in zip(outputs, graphed.grad_outputs, strict=True)
                if grad is None
            )
        )
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        graphed = ctx.graphed
        _copy_to_static(graphed.grad_outputs, grads)
        graphed.backward_graph.replay()
        # If these were detached, autograd would adopt the graph's memory as a parameter's .grad.
        return None, *graphed.input_gradients


def graph_all(
    callables: Sequence[Callable[..., Any]],
    sample_args: Sequence[tuple[Any, ...]],
    warm_ups: int,
    allow_unused: bool,
    pool: PoolId,
) -> tuple[Callable[..., Any], ...]:
    """Warm up and capture the callables, and return their graphed versions."""
    if torch.is_autocast_enabled("npu") and torch.is_autocast_cache_enabled():
        raise RuntimeError("make_graphed_callables needs autocast with cache_enabled=False.")
    pairs = zip(callables, sample_args, strict=True)
    graphed = [_Graphed(function, args, allow_unused) for function, args in pairs]
    synchronize()
    with StreamContext(_capture_stream(current_device())):
        for one in graphed:
            for _ in range(warm_ups):
                one.warm_up()
    # The graphs share memory, so they are captured in the order in which they will run.
    for one in graphed:
        one.capture_forward(pool)
    for one in reversed(graphed):
        one.capture_backward(pool)
    return tuple(one.as_callable() for one in graphed)
