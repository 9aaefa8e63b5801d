"""Compiles C++ into a shared library, and caches it.

Inductor's own cache is not used, since it loads any file with the right name, even a truncated one.
"""

import ctypes
import tempfile
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from torch._inductor import config
from torch._inductor.codecache import sha256_hash, torch_key
from torch._inductor.cpp_builder import (
    CppBuilder,
    CppTorchDeviceOptions,
    get_compiler_version_info,
    is_gcc,
)
from torch._inductor.cpu_vec_isa import pick_vec_isa

from torch_npu._compiler.cache import scratch_folder, trusted_root
from torch_npu._core import storage

FORMAT = "torch_npu-kernel-1"
_PREFIX = "#include <torch/csrc/inductor/cpp_prefix.h>\n"
_prefix_lock = threading.Lock()


def _entry(root: Path, key: str, build: Callable[[Path], Path]) -> Path:
    """Return a verified cache entry. If there is none, `build` creates it in a given folder."""
    folder = root / FORMAT / sha256_hash(key.encode())
    if not storage.prepare(folder, root):
        folder = scratch_folder() / folder.name
        folder.mkdir(mode=0o700, exist_ok=True)
    if entries := storage.verified_entries(folder):
        return entries[0]
    with tempfile.TemporaryDirectory() as workspace:
        return storage.write_entry(folder, build(Path(workspace)).read_bytes())


def _compile(name: str, text: str, options: CppTorchDeviceOptions, workspace: Path) -> Path:
    (source := workspace / name).write_text(text, encoding="utf-8")
    builder = CppBuilder("built", str(source), options, str(workspace))
    builder.build()
    return Path(builder.get_target_file_path())


@cache
def _toolchain(compiler: str) -> str:
    return f"{torch_key().hex()} {get_compiler_version_info(compiler)}"


def loader(source: str) -> Callable[[], ctypes.CDLL]:
    """Return a function that builds or finds the library. Any thread may call it."""
    root = trusted_root()
    options = CppTorchDeviceOptions(vec_isa=pick_vec_isa(), device_type="cpu")
    command = CppBuilder("o", "i", options).get_command_line()
    key = f"{_toolchain(options.get_compiler())} {command}"
    prefix_options = None
    if config.cpp_cache_precompile_headers and is_gcc():
        prefix_options = CppTorchDeviceOptions(pick_vec_isa(), device_type="cpu", precompiling=True)

    def build(workspace: Path) -> Path:
        # Precompile the common header, since parsing it would dominate a small kernel's build time.
        if prefix_options:
            with _prefix_lock:
                prefix = _entry(root, key, partial(_compile, "prefix.h", _PREFIX, prefix_options))
            (workspace / "prefix.h").write_text(_PREFIX)
            (workspace / "prefix.h.gch").symlink_to(prefix)
            options.precompiled_header = str(workspace / "prefix.h")
        return _compile("kernel.cpp", source, options, workspace)

    # ctypes never unloads a library, so a function's address stays valid for a captured graph.
    return lambda: ctypes.CDLL(str(_entry(root, f"{key} {source}", build)))
