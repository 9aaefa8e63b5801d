"""Chooses how the default backend of torch.compile compiles a graph that uses the NPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._inductor import compile_fx as inductor
from torch._inductor.utils import BoxedBool
from torch.fx import GraphModule

from torch_npu._compiler import backends, cache, flex, overlap, scopes
from torch_npu._compiler.options import Options
from torch_npu._compiler.replay import Replayer
from torch_npu._compiler.traits import traits_of
from torch_npu._core import settings
from torch_npu._core.compat import known_settings
from torch_npu._core.triggers import Trigger, fire
from torch_npu._inductor import accuracy, codegen, fallbacks, generators, user_kernels

config: Any = torch._inductor.config

codegen.register()
fire(Trigger.INDUCTOR_COMPILE)


def _fallback_list() -> str:
    given = config.npu_fallback_list or settings.text("NPU_INDUCTOR_FALLBACK_LIST")
    names = [name.strip() for name in given.split(",") if name.strip()]
    if "allfallback" in map(str.lower, names):
        return "allfallback"
    for name in names:
        found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), torch.ops)  # type: ignore[arg-type,return-value]
        if not isinstance(found, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            raise ValueError(
                f"NPU_INDUCTOR_FALLBACK_LIST names {name!r}, but no operator has that name"
            )
    return ",".join(names)


def _make_sizes_dynamic(inputs: Sequence[Any]) -> None:
    """Make Dynamo retrace once with dynamic sizes. The vendor pads to fixed sizes instead."""
    static = [
        x
        for x in inputs
        if type(x) is torch.Tensor and x.ndim and not hasattr(x, "_dynamo_weak_dynamic_indices")
    ]
    for tensor in static:
        torch._dynamo.maybe_mark_dynamic(tensor, list(range(tensor.ndim)))
    if static:
        raise TensorifyScalarRestartAnalysis  # This is the only restart that a backend may request.


def _inner_compiler(inner: Callable[..., Any], replays: bool) -> Callable[..., Any]:
    def compile_one(module: GraphModule, inputs: Sequence[Any], **kwargs: Any) -> Any:
        flex.replace_flex_attention(module)
        static = () if kwargs.get("is_backward") else kwargs.get("static_input_idxs", ())
        traits = traits_of(module, set(static)) if replays else None
        compiled = inner(module, inputs, **kwargs | {"cudagraphs": BoxedBool(False)})
        if not hasattr(compiled, "current_callable"):  # The graph has no operator.
            return compiled
        if accuracy.is_checking():
            compiled.current_callable = accuracy.checked(compiled.current_callable, module)
        elif traits:
            written = traits.written | frozenset(compiled.mutated_input_idxs)
            traits = replace(traits, written=written)
            compiled.current_callable = Replayer(compiled.current_callable, traits, Options())
        return compiled

    return compile_one


def compile_for_npu(
    compile_fx: Callable[..., Any], module: GraphModule, inputs: Sequence[Any], **kwargs: Any
) -> Any:
    """Compile with Inductor's original `compile_fx`, or else with the portable backend."""
    if config.cpp_wrapper or config.fx_wrapper:
        raise NotImplementedError("cpp_wrapper, fx_wrapper and AOTInductor do not support the NPU")
    if config.enable_shape_handling:
        _make_sizes_dynamic(inputs)
    generator, listed, replays = generators.choose(), _fallback_list(), config.triton.cudagraphs
    has_scopes = any(map(scopes.scopes_of, module.graph.nodes))
    if has_scopes:
        generators.warn_once(
            "Inductor does not support torchair's scopes. That graph runs aclnn operators."
        )
    if generator not in generators.CONFIGS or listed == "allfallback" or has_scopes:
        fuses = listed != "allfallback"
        options = Options(
            force_eager=not replays,
            pattern_fusion_pass=fuses,
            lazy_fusion=fuses and generator == "dvm",
            is_for_inductor=fuses,
        )
        return backends.compile_graph(module, inputs, options)

    patches = known_settings(config, generators.CONFIGS[generator])
    patches |= {"triton.cudagraphs": False, "npu_fallback_list": listed}
    if accuracy.is_checking():
        patches |= {"fx_graph_cache": False, "fallback_random": True, "inplace_buffers": False}
    if listed or generator == "triton":
        with config.patch(patches):
            kwargs["decompositions"] = fallbacks.decompositions(kwargs.get("decompositions"))
    inner = _inner_compiler(kwargs.get("inner_compile", inductor.compile_fx_inner), replays)
    inner = user_kernels.without_cache(inner)
    guard = overlap.Guard(module, inputs)
    # A kernel has the thread count built in, but torch's cache key includes it only for the CPU.
    tag = cache.tag(guard.overlaps, torch.get_num_threads())

    @contextmanager
    def configured() -> Iterator[None]:
        with config.patch(patches), cache.checked(tag):
            yield

    kwargs["inner_compile"] = configured()(inner)  # The backward pass is compiled later.
    with configured(), ExitStack() as stack:
        if replays:  # A hit in the autograd cache would skip the inner compiler.
            stack.enter_context(torch._functorch.config.patch(enable_autograd_cache=False))
        return guard.around(compile_fx(module, inputs, **kwargs))
