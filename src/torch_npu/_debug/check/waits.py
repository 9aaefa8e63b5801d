"""Finds the calls that make the host wait for the device in every step."""

from dataclasses import dataclass
from types import FrameType

from torch_npu._debug.check.findings import site_fields
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site

_UPLOAD = "A blocking copy to the NPU"  # Every data loop has one, so it is not reported.
_MIN_VISITS_IN_A_LOOP = 3


@dataclass
class _Wait:
    cause: str
    visits: int = 0
    steps: int = 0
    last_visit: int = -1
    last_step: int = -1
    is_reported: bool = False


class Waits:
    """Counts synchronizations by site. A visit is one call from user code, whatever it launches."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waits: dict[tuple[Site, int], _Wait] = {}
        self._instruction: object = None
        self._visits = 0
        self.steps = 0

    def step(self) -> None:
        self.steps += 1
        self._journal.put("process", {"steps": {"steps": self.steps}})
        for key, wait in list(self._waits.items()):
            self._update_verdict(key, wait)

    def visit(self, frame: FrameType | None) -> None:
        instruction = frame and (frame.f_code, frame.f_lasti)
        self._visits += instruction != self._instruction
        self._instruction = instruction

    def add(self, frame: FrameType | None, site: Site, cause: str) -> None:
        if cause == _UPLOAD:
            return
        self.visit(frame)
        key = site, frame.f_lasti if frame else -1
        wait = self._waits.setdefault(key, _Wait(cause))
        wait.visits += wait.last_visit != self._visits
        wait.steps += wait.last_step != self.steps
        wait.last_visit, wait.last_step = self._visits, self.steps
        self._update_verdict(key, wait)

    def _is_in_loop(self, wait: _Wait) -> bool:
        if self.steps < 2:
            return wait.visits >= _MIN_VISITS_IN_A_LOOP
        return wait.steps > max(1, self.steps / 2)

    def _update_verdict(self, key: tuple[Site, int], wait: _Wait) -> None:
        """Keep the journal's verdict equal to the one that would hold if the process ended now."""
        if wait.is_reported != self._is_in_loop(wait):
            wait.is_reported = not wait.is_reported
            self._report(key, wait)

    def _report(self, key: tuple[Site, int], wait: _Wait) -> None:
        detail = "The host waits here for the device, in a loop."
        row = {"kind": "sync", "name": wait.cause, "detail": detail, "count": wait.visits}
        self._journal.put(
            "findings", {key: row | site_fields(key[0]) if wait.is_reported else None}
        )

    def save(self) -> None:
        for key, wait in list(self._waits.items()):
            if wait.is_reported:
                self._report(key, wait)
