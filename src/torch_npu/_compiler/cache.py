"""The keys and the folders with which torch's compile caches are used for graphs on the NPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from multiprocessing.util import get_temp_dir
from pathlib import Path

import torch
from torch._inductor.custom_graph_pass import get_hash_for_files
from torch._inductor.runtime.cache_dir_utils import default_cache_dir

from torch_npu import _C
from torch_npu._compiler import keys
from torch_npu._core import storage
from torch_npu._core.compat import COMPILER_IS_OLD
from torch_npu._core.triggers import Trigger, fire

FORMAT = "torch_npu-program-2"
_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"

# The cache's folder while this thread compiles for the NPU, and None otherwise.
active_root: ContextVar[Path | None] = ContextVar("root", default=None)


@cache
def fingerprint() -> str:
    """Return a hash of our compiler's sources, our library's build, the chip and CANN's version."""
    package = Path(__file__).parents[1]
    folders = ("_compiler", "_inductor", "_patches")
    sources = sorted(path for folder in folders for path in package.glob(f"{folder}/**/*.py"))
    library = Path(_C.__file__).with_name("lib").joinpath("libtorch_npu.so").stat()
    device = f"{library.st_size} {library.st_mtime} {_C.chip_name()} {_C.cann_version()}"
    return get_hash_for_files(tuple(map(str, sources)), device).hex()


def tag(*details: object) -> str:
    """Return what torch's cache keys lack: our build, our settings, and the caller's details."""
    parts = torch.compiler.config.cache_key_tag, FORMAT, fingerprint(), keys.settings(), *details
    return " ".join(map(str, parts))


def scratch_folder() -> Path:
    """Return a private folder that is deleted when the process ends."""
    folder = Path(get_temp_dir()).resolve()
    # It may have been inherited from a parent process, which deleted it on exit.
    folder.mkdir(mode=0o700, exist_ok=True)
    if storage.others_can_write(folder):
        raise PermissionError(f"Cannot compile in {folder}: another user can write to it.")
    return folder


def trusted_root(wanted: str | os.PathLike[str] | None = None) -> Path:
    """Return the requested cache folder, or a temporary one if other users could write to it."""
    root = Path(wanted or os.environ.get(_VARIABLE) or default_cache_dir()).resolve()
    return root if storage.prepare(root, root) else scratch_folder()


@contextmanager
def checked(key_tag: str, folder: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Within this context, torch loads only intact cache entries that no other user could write."""
    if not COMPILER_IS_OLD:  # Older releases cache nothing for the NPU.
        fire(Trigger.COMPILE_CACHE)
    root, previous = trusted_root(folder), os.environ.get(_VARIABLE)
    token = active_root.set(root)
    os.environ[_VARIABLE] = str(root)
    try:
        with torch.compiler.config.patch(cache_key_tag=key_tag):  # type: ignore[attr-defined]
            yield
    finally:
        active_root.reset(token)
        if previous is None:
            os.environ.pop(_VARIABLE, None)
        else:
            os.environ[_VARIABLE] = previous
