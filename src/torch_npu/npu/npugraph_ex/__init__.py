"""The parts of the back end "npugraph_ex", for programs that build their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from torch._inductor import pattern_matcher
from torch.fx import GraphModule

from torch_npu._compiler import backends, program
from torch_npu._compiler.options import parse
from torch_npu.npu.npugraph_ex import inference, scope

__all__ = ["compile_fx", "inference", "register_replacement", "scope"]


def compile_fx(
    gm: GraphModule,
    example_inputs: Sequence[Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile a graph that AOTAutograd has made."""
    compiled = backends.compile_traced(gm, example_inputs or (), parse(options))
    return lambda *inputs: compiled(list(inputs))


def _trace(fn: Any, *args: Any, **kwargs: Any) -> GraphModule:
    """As the back end sees it, which is without Inductor's decompositions."""
    kwargs["get_decomp_fn"] = dict
    return pattern_matcher.fwd_only(fn, *args, **kwargs)


def register_replacement(
    search_fn: Callable[..., Any],
    replace_fn: Callable[..., Any],
    example_inputs: Iterable[Any],
    trace_fn: Any = pattern_matcher.fwd_only,
    extra_check: Callable[[pattern_matcher.Match], bool] = lambda match: True,
    search_fn_pattern: pattern_matcher.PatternExpr | None = None,
    scalar_workaround: dict[str, float | int] | None = None,
    skip_duplicates: bool = False,
) -> bool:
    """In graphs that are compiled from now on, replace what one function computes by the other."""
    return pattern_matcher.register_replacement(
        search_fn,
        replace_fn,
        list(example_inputs),
        _trace if trace_fn is pattern_matcher.fwd_only else trace_fn,
        program.users_patterns,
        extra_check,
        scalar_workaround,
        search_fn_pattern=search_fn_pattern,
        skip_duplicates=skip_duplicates,
    )
