"""Records the uncaught exceptions and crashes that end a process or a thread."""

import faulthandler

import torch

from torch_npu._debug.check import compiled, cuda_calls
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import LibraryFrame, Origin, Site
from torch_npu_tools.in_script import exceptions


def _kind_of(error: BaseException) -> str:
    if isinstance(error, torch.OutOfMemoryError):
        return "memory"
    if "no bfloat16" in str(error):
        return "dtype"
    return "cuda" if cuda_calls.means_no_cuda(error) else "error"


def watch_exceptions(findings: Findings, journal: Journal) -> None:
    def note(error: BaseException) -> None:
        detail = str(error).partition("\n[ERROR]")[0]
        file, line, library, module = exceptions.origin(error)
        origin = Origin(Site(file, line), LibraryFrame(*library) if library else None, module)
        origin = compiled.origin_in_graph(error) or origin
        findings.add(_kind_of(error), origin, type(error).__name__, detail)
        journal.put("process", {"raised": {"raised": True}})

    exceptions.watch(note)


def watch_crashes(journal: Journal) -> None:
    """Have Python write the stack if a signal such as SIGSEGV ends this process."""
    try:
        # faulthandler keeps the file open.
        faulthandler.enable(open(journal.prefix + "crash", "wb"), all_threads=False)  # noqa: SIM115
    except OSError:
        journal.mark_incomplete()
