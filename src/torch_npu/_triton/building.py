"""Builds a kernel's C++ into a shared library, and caches it. It imports no Triton.

Most kernels of a test suite do less work than optimizing them would take. So a kernel is first
built quickly, and again with optimization once it has done enough work. Both give the same bits.
"""

import ctypes
import platform
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from torch_npu import _C
from torch_npu._core import settings, storage
from torch_npu._triton.translate import translate

FORMAT = "torch_npu-triton-1"

# A fault is an exception that passes through the kernel, which needs only the unwind tables for it.
_FLAGS = (
    *("-std=c++17", "-march=native", "-pipe", "-w", "-shared", "-fPIC", "-nostdlib"),
    *("-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-trapping-math", "-fno-exceptions", "-funwind-tables"),
    "-fno-use-linker-plugin",
)
# Linking libc takes a fifth of a quick build. Without that, its functions are found at load time,
# though in their oldest and slowest versions.
_QUICK = ("-O0", "-lm", "-lgcc")
_OPTIMIZED = ("-O3", "-lm", "-lc", "-lgcc")

# How many element operations a quick build runs in the time that optimizing takes: at least, and
# for each character of the source.
_WORK_TO_OPTIMIZE = 15_000_000
_WORK_PER_CHARACTER = 12_000


def _hash_files(paths: list[Path]) -> str:
    return storage.sha256_hash(b"\0".join(path.read_bytes() for path in paths))


@cache
def fingerprint() -> str:
    """Return a hash of this package's sources, for the key of Triton's own cache."""
    return _hash_files(sorted(Path(__file__).parent.rglob("*.py")))


def _include_folder() -> Path:
    return Path(_C.emulator_home(), "include")


def _processor() -> str:
    """Return what `-march=native` depends on, since machines may share a cache."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    names = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU impl", "CPU part")
    return " ".join([platform.machine(), *(line for line in first if line.startswith(names))])


@cache
def _toolchain(compiler: str) -> str:
    """Return all that a library depends on, besides its source and flags."""
    try:
        version = subprocess.check_output([*shlex.split(compiler), "--version"], text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(
            f"Triton kernels need a C++ compiler on the emulator, and `{compiler}` does not run: "
            f"{error}. Install g++, or name another compiler in CXX."
        ) from None
    headers = sorted(_include_folder().rglob("*triton*.h"))
    headers += sorted(_include_folder().glob("triton/*"))
    return f"{compiler} {version} {platform.libc_ver()} {_processor()} {_hash_files(headers)}"


def _compiler() -> str:
    return settings.text("CXX") or "g++"


def _load(library: Path) -> int:
    # ctypes never unloads a library, so the address stays valid for a captured graph.
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(str(library)), "npu_triton_kernel"))


class Kernel:
    """A translated kernel, whose libraries are built when they are first needed.

    Args:
        ttir: The module's text, as `translate` takes it.
        cache_folder: Triton's cache folder.
    """

    def __init__(self, ttir: str, cache_folder: Path) -> None:
        self.ttir = ttir
        self.translation = translate(ttir)
        # The address of the optimized `triton::Kernel`, or 0 until it is loaded.
        self.optimized = 0
        # How many more element operations it takes to repay the optimized build.
        self.work_left = _WORK_TO_OPTIMIZE + _WORK_PER_CHARACTER * len(self.translation.source)
        self._quick = 0
        self._root = cache_folder.resolve()

    def address(self, work: int) -> int:
        """Return the address of the `triton::Kernel` for a launch of `work` element operations."""
        self.work_left -= work
        if not self.optimized and (self.work_left <= 0 or not self._quick):
            self.optimized = self._find(_OPTIMIZED)
            if not self.optimized and self.work_left <= 0:
                self.optimized = self._build(_OPTIMIZED)
            elif not self.optimized:
                self._quick = self._find(_QUICK) or self._build(_QUICK)
        return self.optimized or self._quick

    def _folder(self, level: tuple[str, ...]) -> Path:
        key = f"{_toolchain(_compiler())} {_FLAGS} {level} {self.translation.source}"
        return self._root / FORMAT / storage.sha256_hash(key.encode())

    def _find(self, level: tuple[str, ...]) -> int:
        folder = self._folder(level)
        if folder.exists() and storage.prepare(folder, self._root):
            for entry in storage.verified_entries(folder):
                return _load(entry)
        return 0

    def _build(self, level: tuple[str, ...]) -> int:
        with tempfile.TemporaryDirectory() as workspace:
            library = Path(workspace, "kernel.so")
            command = [*shlex.split(_compiler()), *_FLAGS, f"-I{_include_folder()}"]
            command += ["-o", str(library), "-x", "c++", "-", *level]
            done = subprocess.run(
                command, input=self.translation.source.encode(), capture_output=True
            )
            if done.returncode:
                raise RuntimeError(
                    f"The C++ of the Triton kernel {self.translation.name} at "
                    f"{self.translation.site} did not compile with `{shlex.join(command)}`:\n"
                    f"{done.stderr.decode(errors='replace')[:4000]}"
                )
            if storage.prepare(folder := self._folder(level), self._root):
                library = storage.write_entry(folder, library.read_bytes())
            return _load(library)
