"""Finds the calls that make the host wait for the device in every step."""

from dataclasses import dataclass
from types import FrameType

from torch_npu._check.findings import Findings
from torch_npu._sites import Site

_UPLOAD = "A blocking copy to the NPU"  # every data loop has one
_VISITS_OF_A_LOOP = 3


@dataclass
class _Wait:
    cause: str
    visits: int = 0
    steps: int = 0
    last_visit: int = -1
    last_step: int = -1


class Waits:
    """A visit is one call from the user's code, however many operators it leads to."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._waits: dict[tuple[Site, int], _Wait] = {}
        self._instruction: object = None
        self._visits = 0
        self.steps = 0

    def step(self) -> None:
        self.steps += 1

    def visit(self, frame: FrameType | None) -> None:
        instruction = frame and (frame.f_code, frame.f_lasti)
        self._visits += instruction != self._instruction
        self._instruction = instruction

    def add(self, frame: FrameType | None, site: Site, cause: str) -> None:
        if cause == _UPLOAD:
            return
        self.visit(frame)
        wait = self._waits.setdefault((site, frame.f_lasti if frame else -1), _Wait(cause))
        wait.visits += wait.last_visit != self._visits
        wait.steps += wait.last_step != self.steps
        wait.last_visit, wait.last_step = self._visits, self.steps

    def _is_in_loop(self, wait: _Wait) -> bool:
        if self.steps < 2:
            return wait.visits >= _VISITS_OF_A_LOOP
        return wait.steps > max(1, self.steps / 2)

    def conclude(self) -> None:
        for (site, _), wait in list(self._waits.items()):
            if self._is_in_loop(wait):
                detail = "The host waits here for the device, in a loop."
                self._findings.add("sync", site, wait.cause, detail, wait.visits)
