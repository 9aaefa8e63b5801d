"""Finds the aclnn entries that an adapter can call, from the names in its library."""

import re
import subprocess
from pathlib import Path

from vendor_check.environment import ROOT


def _names_in(library: Path) -> set[str]:
    names = re.findall(rb"aclnn(\w+)\0", library.read_bytes())
    return {name.decode().removesuffix("GetWorkspaceSize") for name in names}


def our_entries() -> set[str]:
    from torch_npu import _C

    declarations = "".join(path.read_text() for path in (ROOT / "abi/aclnn").glob("*.h"))
    declared = set(re.findall(r"ACLNN\(\s*(\w+),", declarations))
    return declared & _names_in(Path(_C.emulator_home()).parent / "lib/libtorch_npu.so")


def vendor_entries(python: str) -> set[str]:
    script = "from importlib.util import find_spec; print(find_spec('torch_npu').origin)"
    package = Path(subprocess.check_output([python, "-c", script], text=True).strip()).parent
    return _names_in(package / "lib/libtorch_npu.so")
