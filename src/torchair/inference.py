"""Compilation with a cache in a folder that the caller chooses."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from torch_npu.npu.npugraph_ex.inference import _compile_with_cache
from torchair.configs.compiler_config import CompilerConfig

__all__ = ["cache_compile"]


def cache_compile(
    func: Callable[..., Any],
    *,
    config: CompilerConfig | None = None,
    dynamic: bool = True,
    cache_dir: str | os.PathLike[str] | None = None,
    global_rank: int | None = None,
    tp_rank: int | None = None,
    pp_rank: int | None = None,
    custom_decompositions: Mapping[Any, Any] | None = None,
    ge_cache: bool = False,
) -> Callable[..., Any]:
    """Compile a function as one graph, and cache the program on disk for later processes.

    Args:
        func (callable): the function or method to compile. It must have no graph breaks.
        config (CompilerConfig, optional): the options.
        dynamic (bool): whether to compile for dynamic shapes.
        cache_dir (str or path, optional): the cache's folder. Default: TORCHAIR_CACHE_HOME, or else
            `.torchair_cache`.
        global_rank, tp_rank, pp_rank (int, optional): each one that is given adds a subfolder.
        custom_decompositions (dict, optional): maps operators to functions that decompose them.
        ge_cache (bool): must be False, since it needs Huawei's graph engine.

    Returns:
        The compiled function.
    """
    if ge_cache:
        raise NotImplementedError("ge_cache needs Huawei's graph engine. Leave it out.")
    options = (config or CompilerConfig())._options()
    ranks = {"global_rank": global_rank, "tp_rank": tp_rank, "pp_rank": pp_rank}
    return _compile_with_cache(func, options, dynamic, cache_dir, ranks, custom_decompositions)
