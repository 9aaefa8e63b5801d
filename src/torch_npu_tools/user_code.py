"""Tells the user's own source files from libraries and generated code."""

import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

# `torch-npu check` names the project in this variable, so that all processes agree on it.
_PROJECT_VARIABLE = "_TORCH_NPU_PROJECT"
_OWN_PACKAGES = ("torch_npu", "torch_npu_autoload", "torch_npu_tools", "torchair")
_CACHE_VARIABLES = """
    HF_HOME HF_MODULES_CACHE MODELSCOPE_CACHE TORCH_EXTENSIONS_DIR TORCH_HOME
    TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR XDG_CACHE_HOME
""".split()  # noqa: SIM905
_INSTALLED_OR_GENERATED = re.compile(
    r"/((site|dist)-packages|torchinductor_[^/]*|torch_compile_debug|\.torchair_cache"
    r"|(transformers|diffusers|datasets|evaluate)_modules)/"
    r"|(_pb2(_grpc)?|/_remote_module_\w+)\.py$"
    r"|/\w\w/c[a-z2-7]{51}\.py$"  # Inductor names a file by its hash, in any cache folder.
    r"|^fx_generated_"  # The name that torch.fx gives to code that is in no file.
)


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))  # Unlike Path.resolve, this accepts a loop of links.


def _site_folders() -> list[Path]:
    return [_real(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]


def _editable_folders() -> Iterator[Path]:
    """Yield the folders of the packages that are installed with `pip install -e`."""
    for folder in _site_folders():
        for file in folder.glob("*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, KeyError):
                origin = json.loads(file.read_bytes())
                if origin["dir_info"]["editable"]:
                    yield _real(unquote(urlsplit(origin["url"]).path))
        for file in folder.glob("*.pth"):
            with suppress(OSError):
                lines = os.fsdecode(file.read_bytes()).splitlines()
                yield from (_real(line) for line in lines if line.startswith("/"))


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """Return the names of the files and folders that `pip install --target` put in the folder."""
    names: set[str] = set()
    with suppress(OSError):
        for record in folder.glob("*.dist-info/RECORD"):
            # pip records a launcher as ../../bin/NAME, and then moves it to bin/NAME.
            rows = os.fsdecode(record.read_bytes())
            names.update(re.findall(r"^(?:\.\./)*([^/,\n]+)", rows, re.MULTILINE))
    return frozenset(names)


def _is_launcher(file: Path) -> bool:
    """Return whether the file is among the commands that are installed with an interpreter."""
    scripts = sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin")
    beside_python = file.parent.name == "bin" and os.path.exists(file.with_name("python"))
    return beside_python or file.parent in map(_real, scripts)


class Project:
    """The user's project, which is known by the working directory and the scripts that are run.

    A folder on PYTHONPATH, or one that is installed editable, holds a library, unless one of those
    paths lies in it. A folder named `src` counts as its parent.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(map(_real, paths))
        self._libraries: dict[Path, bool] = {}
        folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        folders += [os.environ.get(name, "") for name in _CACHE_VARIABLES]
        # These may be relative, and the program may change its directory later.
        self._configured = [_real(folder) for folder in folders if folder]

    def environment(self) -> dict[str, str]:
        """Return the variables that make `is_user_code` use this project in other processes."""
        return {_PROJECT_VARIABLE: json.dumps(list(map(str, self._paths)))}

    @cached_property
    def _is_own(self) -> dict[Path, bool]:
        """Map each folder that may hold a library to whether it belongs to the project."""
        is_own = {}
        home_cache = _real(os.path.expanduser("~/.cache"))
        for folder in (*self._configured, *_editable_folders(), home_cache):
            root = folder.parent if folder.name == "src" else folder
            is_own[folder] = any(path.is_relative_to(root) for path in self._paths)
        sources = _real(__file__).parents[1]
        libraries = [_real(sysconfig.get_path("stdlib")), *_site_folders()]
        libraries += [sources / name for name in _OWN_PACKAGES]
        return is_own | dict.fromkeys(libraries, False)

    def owns(self, file: str) -> bool:
        """Return whether the file is the user's code, rather than a library or generated code."""
        if file.startswith("<"):
            return file.startswith(("<stdin", "<ipython", "<python-input"))
        if _INSTALLED_OR_GENERATED.search(file):
            return False
        try:
            path = _real(file)
        except OSError:  # The name is relative, and the working directory has been deleted.
            return True
        if self._is_library(path) or _INSTALLED_OR_GENERATED.search(str(path)):
            return False
        return not _is_launcher(path)

    def _is_library(self, path: Path) -> bool:
        """Return whether a file or folder is in a library. The innermost known folder decides."""
        if path not in self._libraries:
            folder = path.parent
            if path == folder:
                verdict = False
            elif folder in self._is_own:
                verdict = not self._is_own[folder] or path.name in _installed_in(folder)
            else:
                verdict = self._is_library(folder) or path.name in _installed_in(folder)
            self._libraries[path] = verdict
        return self._libraries[path]


def _current_project() -> Project:
    if named := os.environ.get(_PROJECT_VARIABLE):
        return Project(json.loads(named))
    try:
        return Project([os.getcwd(), *filter(os.path.isfile, sys.argv[:1])])
    except OSError:  # The working directory has been deleted.
        return Project([])


_PROJECT = _current_project()


@cache
def is_user_code(file: str) -> bool:
    """Return whether the file is the user's code, rather than a library or generated code."""
    return _PROJECT.owns(file)
