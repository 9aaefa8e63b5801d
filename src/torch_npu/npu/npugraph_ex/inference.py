"""Compiling with a cache in a folder of the caller's choice."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from torch_npu._compiler.backends import compile_graph
from torch_npu._compiler.options import Options, parse
from torch_npu._core import settings

__all__ = ["cache_compile"]


def _compile_with_cache(
    func: Callable[..., Any],
    options: Options,
    dynamic: bool,
    cache_dir: str | os.PathLike[str] | None,
    ranks: Mapping[str, int | None],
    decompositions: Mapping[Any, Any] | None = None,
) -> Callable[..., Any]:
    parts = [f"{name}{rank}" for name, rank in ranks.items() if rank is not None]
    folder = Path(cache_dir or settings.text("TORCHAIR_CACHE_HOME") or ".torchair_cache", *parts)
    backend = partial(
        compile_graph, options=options, decompositions=decompositions, cache_dir=folder
    )
    return torch.compile(func, backend=backend, dynamic=dynamic, fullgraph=True)


def cache_compile(
    func: Callable[..., Any],
    *,
    dynamic: bool = True,
    cache_dir: str | os.PathLike[str] | None = None,
    global_rank: int | None = None,
    tp_rank: int | None = None,
    pp_rank: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile a function as one graph with "npugraph_ex", and cache the result in a folder.

    Each rank argument that is given adds a subfolder. Ranks may also share one folder.

    Args:
        func: The function or method to compile.
        dynamic: Whether to compile for dynamic shapes.
        cache_dir: The cache's folder. The default is TORCHAIR_CACHE_HOME, or else
            `.torchair_cache`.
        global_rank: The process's rank in the job.
        tp_rank: Its tensor-parallel rank.
        pp_rank: Its pipeline-parallel rank.
        options: The same options as for `torch.compile(backend="npugraph_ex")`.

    Returns:
        The compiled function.
    """
    ranks = {"global_rank": global_rank, "tp_rank": tp_rank, "pp_rank": pp_rank}
    return _compile_with_cache(func, parse(options), dynamic, cache_dir, ranks)
