"""Records the uncaught exceptions and crashes that end a process or a thread."""

import faulthandler
import traceback

import torch

from torch_npu._debug.check import compiled, cuda_calls
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Origin, Site, origin_of
from torch_npu_tools.in_script import exceptions


def _kind_of(error: BaseException) -> str:
    if isinstance(error, torch.OutOfMemoryError):
        return "memory"
    if "no bfloat16" in str(error):
        return "dtype"
    return "cuda" if cuda_calls.means_no_cuda(error) else "error"


def _origin(error: BaseException) -> Origin:
    # A frame's own line may have changed since it raised, so the traceback gives the user's.
    site = Site(*exceptions.user_line(error))
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    origin = origin_of(frames[-1] if frames else None)[0]
    return origin._replace(site=site) if origin.site.file == site.file else Origin(site)


def watch_exceptions(findings: Findings, journal: Journal) -> None:
    def note(error: BaseException) -> None:
        detail = str(error).partition("\n[ERROR]")[0]
        site = compiled.origin_in_graph(error) or _origin(error)
        findings.add(_kind_of(error), site, type(error).__name__, detail)
        journal.put("process", {"raised": {"raised": True}})

    exceptions.watch(note)


def watch_crashes(journal: Journal) -> None:
    """Have Python write the stack if a signal such as SIGSEGV ends this process."""
    try:
        # faulthandler keeps the file open.
        faulthandler.enable(open(journal.prefix + "crash", "wb"), all_threads=False)  # noqa: SIM115
    except OSError:
        journal.mark_incomplete()
