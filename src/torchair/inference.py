"""Compiling with a cache in a folder of the caller's choice."""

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
    if ge_cache:
        raise NotImplementedError("ge_cache needs Huawei's graph engine. Leave it out.")
    options = (config or CompilerConfig())._options()
    ranks = {"global_rank": global_rank, "tp_rank": tp_rank, "pp_rank": pp_rank}
    return _compile_with_cache(func, options, dynamic, cache_dir, ranks, custom_decompositions)
