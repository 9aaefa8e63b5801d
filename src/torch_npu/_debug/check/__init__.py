"""The part of `torch-npu check` that runs inside each process of the checked script."""

import atexit
import multiprocessing.util
import os

from torch_npu import _C
from torch_npu._debug.check import compiled, errors, shortages, transfer_gaps, triton_kernels
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.check.observer import Observer
from torch_npu.npu._race_checker import set_listening
from torch_npu_tools.in_script import steps


def start(folder: str) -> None:
    """Start observing this process and its forks, and record the findings in `folder`."""
    journal = Journal(folder)
    findings = Findings(journal)
    observer = Observer(findings, journal)

    def watch_faults() -> None:
        errors.watch_crashes(journal)
        if not _C.is_in_bad_fork():
            _C.log_faults(os.fsencode(journal.prefix), os.fsencode(journal.marker))

    def after_fork() -> None:
        journal.restart()
        findings.clear()
        observer.clear()
        watch_faults()

    def finish() -> None:
        _C.finish_all_work()
        observer.save()

    def finish_with_worker(_: object) -> None:  # A forked worker runs no exit handlers.
        multiprocessing.util.Finalize(None, finish, exitpriority=0)

    atexit.register(finish)
    os.register_at_fork(after_in_child=after_fork)
    multiprocessing.util.register_after_fork(observer, finish_with_worker)
    finish_with_worker(None)  # This process may itself be such a worker.
    watch_faults()
    errors.watch_exceptions(findings, journal)
    transfer_gaps.watch(findings)
    compiled.watch(findings)
    triton_kernels.watch(observer, findings, journal)
    shortages.watch(journal, observer.operators_on)
    steps.watch(
        record=lambda fields: journal.put("process", {"state": fields}),
        on_step=lambda _: observer.waits.step(),
        finish=finish,
    )
    set_listening(observer.races.listen, True)
    _C.observe(observer)
