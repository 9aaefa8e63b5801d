"""An optimized graph of ATen operators, ready to run, in a form that torch's cache can store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache
from torch._inductor.fx_passes import post_grad
from torch._inductor.output_code import OutputCode
from torch._inductor.pattern_matcher import PatternMatcherPass
from torch._inductor.virtualized import V
from torch.fx import GraphModule
from torch.fx.graph_module import _format_import_block, _forward_from_src
from torch.package import sys_importer

from torch_npu._compiler import copies, flex, rewrites, scopes, user_kernels
from torch_npu._compiler.dumps import DumpingInterpreter
from torch_npu._compiler.options import Options
from torch_npu._compiler.replay import Function, Replayer
from torch_npu._compiler.traits import traits_of
from torch_npu._core.compat import box_inputs, boxed, fake_tensor_updater
from torch_npu._debug import compile_hooks
from torch_npu._debug.graph_sources import ORIGINS_VARIABLE, Origins, origins_by_line

users_patterns = PatternMatcherPass()


@dataclass
class _Source:
    """A graph as Python source. Unlike a pickled GraphModule, it loads without retracing."""

    text: str
    attributes: dict[str, Any]
    origins: Origins

    @staticmethod
    def of(module: GraphModule, options: Options) -> "_Source":
        code = module.graph.python_code("self")
        names = {node.target.partition(".")[0] for node in module.graph.find_nodes(op="get_attr")}
        attributes = {name: getattr(module, name) for name in names}
        text = _format_import_block(code.globals, sys_importer) + code.src
        lines = origins_by_line(module.graph, code._lineno_map)
        return _Source(text, attributes, Origins(lines, options.is_for_inductor))

    def load(self) -> Callable[..., Any]:
        forward = _forward_from_src(self.text, {ORIGINS_VARIABLE: self.origins})
        return boxed(forward.__get__(SimpleNamespace(**self.attributes)))


def _optimize(module: GraphModule, inputs: Sequence[Any], options: Options) -> None:
    flex.replace_flex_attention(module)
    graph = module.graph
    updater = fake_tensor_updater(module)
    if options.post_grad_custom_pre_pass:
        options.post_grad_custom_pre_pass(module, inputs, options)
    if options.pattern_fusion_pass:
        users_patterns.apply(graph)
    updater.incremental_update()
    if options.remove_noop_ops:
        copies.remove_noop_ops(graph)
    rewrites.pass_scalars_by_value(graph)
    if options.pattern_fusion_pass and not compile_hooks.is_checking():
        rewrites.fuse(graph)
    if options.post_grad_custom_post_pass:
        options.post_grad_custom_post_pass(module, inputs, options)
    # From here on the graph is no longer functional.
    if options.inplace_pass and options.input_inplace_pass:
        copies.reinplace(graph)
    # This makes the views that custom operators mutate explicit, with the traced storage offsets.
    earlier = set(graph.nodes)
    post_grad.decompose_auto_functionalized(graph)
    rewrites.follow_storage_offsets(node for node in graph.nodes if node not in earlier)
    user_kernels.make_launches(graph)


class Program(OutputCode):
    """A compiled graph. Call it with a list of inputs, which it empties."""

    def __init__(
        self, module: GraphModule, inputs: Sequence[Any], options: Options, static: set[int]
    ) -> None:
        super().__init__()
        values = [node.meta.get("val") for node in module.graph.nodes]
        mode = torch._guards.detect_fake_mode(values)
        if mode is not None and not (options.dump and options.data_dump_stage == "original"):
            with V.set_fake_mode(mode), mode, enable_python_dispatcher():
                _optimize(module, inputs, options)
        self._boxed_call = True  # Wrappers look for this on the instance.
        self.options = options
        self.has_user_kernels = user_kernels.are_in(module)
        self.traits = traits_of(module, static)
        self.has_scopes = scopes.insert_switches(module)
        self.dumper = options.dump and DumpingInterpreter(module, options.dump)
        if not self.dumper:
            box_inputs(module.graph)
        self.source = _Source.of(module, options)

    @cached_property
    def _run(self) -> Function:
        bare: Function = self.dumper or self.source.load()

        def in_scopes(inputs: list[Any]) -> Any:
            with scopes.lazy_fusion(self.options.lazy_fusion or None):
                try:
                    return bare(inputs)
                finally:
                    scopes.switch({})

        function = in_scopes if self.has_scopes or self.options.lazy_fusion else bare
        if self.options.force_eager or self.dumper:
            return function
        return Replayer(function, self.traits, self.options)

    def __call__(self, inputs: Any) -> Any:
        return self._run(inputs)

    def prepare_for_serialization(self) -> None:
        if self.has_user_kernels:
            raise BypassAOTAutogradCache("Only this process knows the graph's Triton kernels")
        vars(self).pop("_run", None)

    def post_compile(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, since the source is loaded on the first call."""

    def set_triton_bundle(self, triton_bundle: Any) -> None:
        """Do nothing, since Triton caches its kernels itself."""
