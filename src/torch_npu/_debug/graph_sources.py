"""Maps a line of the code that FX generates for a graph back to the source that was traced."""

import re
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from torch.fx import Graph, GraphModule, Node

# The global variable of a generated function that holds its `Origins`.
ORIGINS_VARIABLE = "_npu_origins"

_FRAME = re.compile(r'^ *File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
# Dynamo starts a module's path with the variable through which it was reached.
_ROOT = re.compile(r"^[LG]\['(?:self|mod|fn)'\]\.?|^[LG]\['(\w+)'\]")


class Origin(NamedTuple):
    """Where a node came from: a formatted stack trace, and its innermost module."""

    stack_trace: str
    module: str


class Origins(NamedTuple):
    """The origins of a generated function's lines, by their distance from its `def`."""

    lines: dict[int, Origin]
    # Whether the program asked for Inductor, which the vendor's wheel would use for this graph.
    is_for_inductor: bool = False


def origin_of(node: Node) -> Origin:
    """Return a node's origin. A node of the backward pass has that of its forward node."""
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    module = ""
    if modules:
        path, kind = next(reversed(modules.values()))
        name = kind.rpartition(".")[2] if isinstance(kind, str) else kind.__name__
        path = _ROOT.sub(lambda root: root[1] or "", path)
        module = f"{path} ({name})" if path else name
    return Origin(node.meta.get("stack_trace") or "", module)


def origins_by_line(graph: Graph, node_indices: Any) -> dict[int, Origin]:
    """Return the origin of each line. `node_indices` is the generated code's `_lineno_map`."""
    origins = [origin_of(node) for node in graph.nodes]
    return {
        line: origins[index]
        for line, index in (node_indices or {}).items()
        if index is not None and index < len(origins) and any(origins[index])
    }


def origins_in(frame: FrameType) -> Origins | None:
    """Return the origins of the frame's function, or None unless FX generated it."""
    if not frame.f_code.co_filename.startswith("<eval_with_key"):
        return None
    origins: Origins | None = frame.f_globals.get(ORIGINS_VARIABLE)
    if origins is None:  # Another backend runs a GraphModule.
        variables = frame.f_locals
        module = variables.get("self")
        # Before Python 3.13 this is a copy that the frame keeps, and so would keep tensors alive.
        if isinstance(variables, dict) and variables is not frame.f_globals:
            variables.clear()
        origins = Origins({})
        if isinstance(module, GraphModule):
            origins = Origins(origins_by_line(module.graph, module._lineno_map))
        frame.f_globals[ORIGINS_VARIABLE] = origins
    return origins


@cache
def _parsed(origin: Origin) -> tuple[list[tuple[str, int, str]], str]:
    frames = _FRAME.findall(origin.stack_trace)
    return [(file, int(line), function) for file, line, function in frames], origin.module


def source_of(frame: FrameType) -> tuple[list[tuple[str, int, str]], str] | None:
    """Return the source of the line that a generated function is running, or None if it has none.

    The result holds the traced stack, as (file, line, function) from the outermost frame to the
    innermost, and the module, such as "layers.0.mlp (LlamaMLP)". The module's path starts at the
    compiled function. Dynamo leaves out the frames of torch.nn, so the stack may be empty.
    """
    origins = origins_in(frame)
    origin = origins and origins.lines.get(frame.f_lineno - frame.f_code.co_firstlineno)
    return _parsed(origin) if origin else None
