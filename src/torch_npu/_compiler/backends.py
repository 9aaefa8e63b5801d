"""The portable backends of torch.compile, "npugraphs" and "npugraph_ex", which need no codegen."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import SerializableAOTDispatchCompiler
from torch._inductor.codecache import sha256_hash
from torch.fx import GraphModule

from torch_npu._compiler import cache, joint, overlap, program, rewrites, scopes
from torch_npu._compiler.options import Options, parse
from torch_npu._core import settings
from torch_npu._core.compat import COMPILER_IS_OLD, known_settings
from torch_npu._debug import compile_hooks
from torch_npu._debug.graph_sources import origin_of

Compiled = Callable[..., Any]


def static_inputs() -> set[int]:
    """Return the positions of the parameters and buffers in the forward graph's inputs."""
    context = torch._guards.TracingContext.try_get()
    return set(context.fw_metadata.static_input_indices if context and context.fw_metadata else ())


def _keep_saved_tensors() -> None:
    """Tell AOTAutograd that no saved tensor is overwritten, so that it allows retain_graph=True."""
    context = torch._guards.TracingContext.try_get()
    if context and context.fw_metadata and context.fw_metadata.bw_donated_idxs:
        context.fw_metadata.bw_donated_idxs.clear()


def compile_traced(
    module: GraphModule, inputs: Sequence[Any], options: Options, is_backward: bool = False
) -> program.Program:
    """Compile a graph that AOTAutograd has produced."""
    _keep_saved_tensors()
    return program.Program(module, inputs, options, set() if is_backward else static_inputs())


def _origins_tag(module: GraphModule) -> object:
    """Return a part of the cache key, so that a tool never names the lines of an earlier source."""
    if not (compile_hooks.is_checking() or settings.flag("TORCH_NPU_TRACK_LAUNCHES")):
        return None
    graphs = [part.graph for part in module.modules() if isinstance(part, GraphModule)]
    origins = [origin_of(node) for graph in graphs for node in graph.nodes]
    return compile_hooks.is_checking(), sha256_hash(ascii(origins).encode())


def compile_graph(
    module: GraphModule,
    inputs: Sequence[Any],
    options: Options,
    decompositions: Mapping[Any, Any] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Compiled:
    """Compile a graph that Dynamo has produced, using the cache if the options allow it."""

    def compiler(is_backward: bool) -> SerializableAOTDispatchCompiler:
        function = partial(compile_traced, options=options, is_backward=is_backward)
        return SerializableAOTDispatchCompiler(program.Program, function)

    fuses = options.pattern_fusion_pass and not compile_hooks.is_checking()
    fuses &= not (options.dump and options.data_dump_stage == "original")
    if fuses:
        rewrites.fuse_before_autograd(module)

    def compile_for_inference(traced: GraphModule, traced_inputs: Sequence[Any]) -> program.Program:
        if fuses:  # It must draw the same masks as the graph for training.
            joint.fuse_dropout(traced.graph)
        return compile_traced(traced, traced_inputs, options)

    # A static KV cache must be updated without a copy. Except along the first dimension, CANN's
    # index_copy may transpose the whole cache, so it is decomposed into index_put.
    decomposed = [] if compile_hooks.is_checking() else [torch.ops.aten.index_copy.default]
    table = torch._decomp.get_decompositions(decomposed)
    backend = aot_autograd(
        fw_compiler=compiler(is_backward=False),
        bw_compiler=compiler(is_backward=True),
        inference_compiler=SerializableAOTDispatchCompiler(program.Program, compile_for_inference),
        partition_fn=partial(joint.partition, fuses=fuses),
        decompositions={**table, **(decompositions or {})},
        keep_inference_input_mutations=True,
    )
    is_cached = options.are_cacheable and not (
        decompositions or program.users_patterns.patterns or COMPILER_IS_OLD
    )
    if COMPILER_IS_OLD and cache_dir is not None:
        settings.warn("Compiled graphs are stored from torch 2.10 on. Each process compiles anew.")
    ranges = [scopes.scopes_of(node) for node in module.graph.nodes]
    guard = overlap.Guard(module, inputs)
    config: Any = torch._functorch.config
    caching = {
        "enable_autograd_cache": config.enable_autograd_cache and is_cached,
        "bundled_autograd_cache": True,
        "force_non_lazy_backward_lowering": True,
    }
    with (
        cache.checked(cache.tag(options, ranges, guard.overlaps, _origins_tag(module)), cache_dir),
        config.patch(known_settings(config, caching)),
    ):
        return guard.around(backend(module, inputs))


def npugraphs(module: GraphModule, inputs: Sequence[Any], **kwargs: Any) -> Compiled:
    """The backend "npugraphs". It replays graphs, and by default fuses no operators."""
    _check_mode(kwargs.get("mode"))
    given = {"pattern_fusion_pass": False, **kwargs.get("options", {})}
    if not given.pop("triton.cudagraphs", True):
        given["force_eager"] = True
    return compile_graph(module, inputs, parse(given))


def npugraph_ex(module: GraphModule, inputs: Sequence[Any], **kwargs: Any) -> Compiled:
    """The backend "npugraph_ex". It fuses operators and replays graphs."""
    _check_mode(kwargs.get("mode"))
    return compile_graph(module, inputs, parse(kwargs.get("options")))


def _check_mode(mode: str | None) -> None:
    if mode not in (None, "reduce-overhead"):
        raise NotImplementedError(f"mode={mode!r} is for the default backend, Inductor")
