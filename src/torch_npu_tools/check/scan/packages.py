"""Names the imports of packages that need CUDA. packages.ini lists them."""

import configparser
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torch_npu_tools.check.kinds import ADVICE, FAILS
from torch_npu_tools.check.report import Row, finding
from torch_npu_tools.check.scan.guards import IMPORT_ERRORS, Guard
from torch_npu_tools.check.scan.reach import Reach
from torch_npu_tools.check.scan.sources import is_under


class Package(NamedTuple):
    """A row of packages.ini."""

    name: str
    advice: str
    is_portable: bool
    is_judged: bool
    allowed: list[str]


@cache
def table() -> dict[str, Package]:
    """Return the packages by the names of their modules."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(Path(__file__).with_suffix(".ini").read_text(encoding="utf-8"))
    return {
        name: Package(
            name,
            " ".join(parser[title]["advice"].split()),
            parser.getboolean(title, "portable", fallback=False),
            parser.getboolean(title, "judged", fallback=False),
            parser.get(title, "allowed", fallback="").split(),
        )
        for title in parser.sections()
        for name in title.split()
    }


def package_of(name: str) -> Package | None:
    """Return the CUDA package to which a dotted name belongs."""
    prefix = name
    while prefix and prefix not in table():
        prefix = prefix.rpartition(".")[0]
    package = table().get(prefix)
    return package if package and not is_under(name, *package.allowed) else None


def findings(reach: Reach) -> Iterator[Row]:
    """Yield a finding for each import of a CUDA package that may run."""
    # MindSpeed installs modules of its own under these names.
    has_mindspeed = any(i.name.startswith("mindspeed") for i in reach.program.imports)
    replaced = ("apex", "amp_C", "transformer_engine") if has_mindspeed else ()
    named = set()  # A package whose import can stay is named only once.
    for source, node, name, loads in reach.program.imports:
        package = package_of(name)
        if package is None or loads or is_under(name, *replaced):
            continue
        guard = reach.guard(source, node, IMPORT_ERRORS)
        # An import that had failed would have ended the program.
        was_skipped = reach.run.is_complete and name.partition(".")[0] not in reach.run.modules
        severity = ADVICE
        if guard is Guard.DEAD or package.name in named:
            continue
        if package.is_portable:
            named.add(package.name)
            detail = "Its kernels are written for CUDA, and the emulator cannot check a port."
            if package.is_judged:
                detail = "A card needs Huawei's Triton. Only the kernels that ran were checked."
        elif guard is Guard.HANDLER:
            detail = "It needs CUDA, so the program will take its fallback."
        elif guard is Guard.NONE and not was_skipped:
            detail, severity = "It needs CUDA.", FAILS
        else:
            detail = "It needs CUDA, so the program fails if it gets to this line."
        location = source.location(node)
        yield finding("package", package.name, detail, location, severity, package.advice)
