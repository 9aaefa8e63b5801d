"""Dumps the inputs and outputs of a graph's operators to .npy files."""

import itertools
import os
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves

_graph_numbers = itertools.count(1)


@dataclass(frozen=True)
class Dump:
    """Describes what to dump: into which folder, for which operators, and on which calls."""

    folder: str | os.PathLike[str]
    chooses: Callable[[Node], object] | None = None  # This selects operators. By default, all.
    sides: tuple[str, ...] = ("INPUT", "OUTPUT")
    steps: Container[int] | None = None

    def __post_init__(self) -> None:
        if not Path(self.folder).is_dir():
            raise FileNotFoundError(f"The folder for dumps, {self.folder}, does not exist")


def in_dump_scope(node: Node) -> bool:
    return "npu_dump" in node.meta.get("custom", {})


class DumpingInterpreter(Interpreter):
    """Runs a graph node by node, and dumps the tensors of the selected nodes."""

    def __init__(self, module: GraphModule, dump: Dump) -> None:
        super().__init__(module)
        group = torch.distributed
        size, rank = (
            (group.get_world_size(), group.get_rank()) if group.is_initialized() else (1, 0)
        )
        ranks = f"worldsize{size}_global_rank{rank}"
        self._folder = Path(dump.folder, ranks, f"graph_{next(_graph_numbers)}")
        self._dump = dump
        self._step = -1
        nodes = [n for n in module.graph.nodes if isinstance(n.target, torch._ops.OpOverload)]
        scoped = set(filter(in_dump_scope, nodes))
        chosen = set(filter(dump.chooses, nodes)) if dump.chooses else scoped or set(nodes)
        self._chosen = chosen | scoped

    def __call__(self, inputs: list[Any]) -> Any:
        self._step += 1
        return self.boxed_run(inputs)

    def run_node(self, n: Node) -> Any:
        steps = self._dump.steps
        if n not in self._chosen or (steps is not None and self._step not in steps):
            return super().run_node(n)
        self._write(n, "INPUT", self.fetch_args_kwargs_from_env(n))
        result = super().run_node(n)
        self._write(n, "OUTPUT", result)
        return result

    def _write(self, node: Node, side: str, values: Any) -> None:
        import numpy

        folder = self._folder / str(self._step)
        folder.mkdir(parents=True, exist_ok=True)
        tensors = [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]
        for index, tensor in enumerate(tensors if side in self._dump.sides else ()):
            host = tensor.detach().cpu()
            if host.is_floating_point() and host.itemsize <= 2 and host.dtype != torch.float16:
                host = host.float()  # NumPy has neither bfloat16 nor float8.
            numpy.save(
                folder / f"{node.name}-{node.target}.{side}.{index}.npy", host.numpy(force=True)
            )
