"""Makes torch's compile caches verify their entries while a graph for the NPU is compiled.

Outside `_compiler.cache.checked`, each wrapper only calls the function that it replaces.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
from torch._inductor.codecache import FxGraphCache

from torch_npu._compiler.cache import active_root, scratch_folder
from torch_npu._core import storage


def _wrap_lookup(cache: Any, original: Callable[..., Any]) -> Any:
    def find_guarded_entry(key: str, local: bool, *args: Any, **kwargs: Any) -> Any:
        if local and (root := active_root.get()):
            folder = Path(cache._get_tmp_dir_for_key(key))
            try:
                if local := storage.prepare(folder, root):
                    storage.verified_entries(folder)
            except OSError:  # An invalid entry could not be deleted.
                local = False
        return original(key, local, *args, **kwargs)

    return staticmethod(find_guarded_entry)


def _wrap_write(cache: Any, original: Callable[..., Any]) -> Any:
    def write_to_local_cache(key: str, content: bytes) -> None:
        if not (root := active_root.get()):
            original(key, content)
        elif storage.prepare(folder := Path(cache._get_tmp_dir_for_key(key)), root):
            storage.write_entry(folder, content)

    return staticmethod(write_to_local_cache)


wrap_autograd_lookup = partial(_wrap_lookup, AOTAutogradCache)
wrap_autograd_write = partial(_wrap_write, AOTAutogradCache)
wrap_graph_lookup = partial(_wrap_lookup, FxGraphCache)
wrap_graph_write = partial(_wrap_write, FxGraphCache)


def wrap_get_path(original: Callable[..., Any]) -> Callable[..., Any]:
    """Write generated modules to a private folder. Their source is in the verified entry."""

    def get_path(basename: str, extension: str, specified_dir: str = "") -> Any:
        if active_root.get() and extension == "py":
            specified_dir = str(scratch_folder())
        return original(basename, extension, specified_dir)

    return get_path
