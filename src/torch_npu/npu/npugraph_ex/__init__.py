"""The parts of the "npugraph_ex" backend, for programs that build a backend of their own."""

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
    """Compile a graph that AOTAutograd has produced.

    Args:
        gm: The graph of ATen operators.
        example_inputs: Its inputs, which are passed on to the custom passes in `options`.
        options: The same options as for `torch.compile(backend="npugraph_ex")`.

    Returns:
        A function that takes the graph's inputs as positional arguments.
    """
    compiled = backends.compile_traced(gm, example_inputs or (), parse(options))
    return lambda *inputs: compiled(list(inputs))


def _trace(fn: Any, *args: Any, **kwargs: Any) -> GraphModule:
    """Trace a pattern as this backend sees graphs, which is without Inductor's decompositions."""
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
    """Replace one pattern of operators by another, in the graphs that are compiled from now on.

    It applies when the option `pattern_fusion_pass` is on. Once a replacement is registered, this
    backend no longer caches its graphs on disk.

    Args:
        search_fn: A function that computes the pattern to find.
        replace_fn: A function with the same arguments that computes its replacement.
        example_inputs: The arguments with which both are traced.
        trace_fn: The tracer. The default traces the forward pass.
        extra_check: Takes a match, and returns whether to replace it.
        search_fn_pattern: A ready-made pattern to use instead of tracing `search_fn`.
        scalar_workaround: Maps the names of scalar arguments to the values that stand for them
            during tracing.
        skip_duplicates: Whether a pattern that is registered already is skipped without an error.

    Returns:
        Whether the replacement was registered.
    """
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
