"""Finds the calls that make the host wait for the device, and judges whether they are slow.

A wait for each batch or step, as for logging the loss, costs little and is only advice. A wait is
slow if one place makes it many times within one pass: per layer, per parameter or per element.
"""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from torch_npu._debug.check import wait_causes
from torch_npu._debug.check.findings import describe
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site
from torch_npu_tools.check.kinds import ADVICE, SLOW

_MIN_WAITS_IN_A_LOOP = 3
# How many stalls in one pass make a burst. Outside a model, a few are usually metrics being logged.
_BURST_IN_A_MODEL = 4
_BURST_ELSEWHERE = 8
# Without optimizer steps, a single loop this long is slow too.
_STALLS_OF_A_LONG_LOOP = 256
# Reading a value that is ready, since nothing was launched after the last wait, stalls less.
_STALL_OF_AN_IDLE_DEVICE = 0.25


def _call_token(frame: FrameType) -> object:
    """Return an object that identifies this call. Keeping the frame would keep its tensors."""
    return frame.f_locals.setdefault("_torch_npu_call", object())


@dataclass
class _Wait:
    """The waits of one place in the program. A burst is a pass in which it stalls many times."""

    row: dict[str, Any]
    advice: str
    count: int = 0
    steps: int = 0
    last_step: int = -1
    last_pass: Hashable = None
    stalls: float = 0  # in the last pass
    most_stalls: float = 0
    is_in_model: bool = False
    bursts: int = 0
    steps_with_burst: int = 0
    last_step_with_burst: int = -1
    severity: str = ""  # as the journal has it


class Waits:
    """Counts synchronizations by place, and keeps a finding for each place that repeats them."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waits: dict[Hashable, _Wait] = {}
        self._has_launched = False  # since the last wait
        self._flops = 0
        self._last_backward = -1
        self._last_print: object = None
        self.steps = 0

    def step(self) -> None:
        """Note that an optimizer has made a step."""
        self.steps += 1
        self._journal.put("process", {"steps": {"steps": self.steps}})
        for key, wait in list(self._waits.items()):
            self._update_verdict(key, wait)

    def launched(self, flops: int) -> None:
        """Note that an operator has launched kernels, whose matmuls have this many FLOPs."""
        self._has_launched = True
        self._flops += flops
        if flops and (backward := torch._C._current_graph_task_id()) >= 0:
            self._last_backward = backward

    def add(self, site: Site, cause: str) -> None:
        """Count a wait that the calling thread is about to make."""
        has_launched, self._has_launched = self._has_launched, False
        context = wait_causes.examine(sys._getframe().f_back, cause)
        if context is None:
            return
        if context.printing is not None:  # One print waits many times.
            last_print, self._last_print = self._last_print, _call_token(context.printing)
            if self._last_print is last_print:
                return
        key = site, context.place, context.name
        if key not in self._waits:
            row = {"kind": "sync", "name": context.name} | describe(site)
            self._waits[key] = _Wait(row, context.advice)
        wait = self._waits[key]
        wait.count += 1
        wait.steps += wait.last_step != self.steps
        wait.last_step = self.steps
        if context.may_be_slow:
            idle_stall = 0 if cause == wait_causes.DOWNLOAD else _STALL_OF_AN_IDLE_DEVICE
            self._count_stall(wait, context.model_call, 1 if has_launched else idle_stall)
        self._update_verdict(key, wait)

    def _current_pass(self, model_call: FrameType | None) -> Hashable:
        """Return a value that changes between one batch and the next."""
        if (backward := torch._C._current_graph_task_id()) >= 0:
            return "backward", backward
        if torch.is_grad_enabled() and self._last_backward >= 0:
            return "after backward", self._last_backward, self.steps
        if model_call is not None:
            return _call_token(model_call)
        return "between matmuls", self._flops, self.steps

    def _count_stall(self, wait: _Wait, model_call: FrameType | None, stall: float) -> None:
        current = self._current_pass(model_call)
        if current != wait.last_pass:
            wait.last_pass, wait.stalls = current, 0
        is_in_model = model_call is not None or torch._C._current_graph_task_id() >= 0
        burst = _BURST_IN_A_MODEL if is_in_model else _BURST_ELSEWHERE
        if wait.stalls < burst <= wait.stalls + stall:
            wait.is_in_model |= is_in_model
            wait.bursts += 1
            wait.steps_with_burst += wait.last_step_with_burst != self.steps
            wait.last_step_with_burst = self.steps
        wait.stalls += stall
        wait.most_stalls = max(wait.most_stalls, wait.stalls)

    def _is_slow(self, wait: _Wait) -> bool:
        if wait.is_in_model:  # A single burst in a longer run is the model's initialization.
            return wait.bursts > 1 or self.steps < 2
        if self.steps < 2:
            return wait.bursts >= _MIN_WAITS_IN_A_LOOP or wait.most_stalls >= _STALLS_OF_A_LONG_LOOP
        # An iteration may step up to three optimizers.
        return wait.steps_with_burst >= max(2, self.steps / 3)

    def _is_in_loop(self, wait: _Wait) -> bool:
        if self.steps < 2:
            return wait.count >= _MIN_WAITS_IN_A_LOOP
        return wait.steps > max(1, self.steps / 2)

    def _update_verdict(self, key: Hashable, wait: _Wait) -> None:
        """Keep the journal's verdict equal to the one that would hold if the process ended now."""
        severity = SLOW if self._is_slow(wait) else ADVICE if self._is_in_loop(wait) else ""
        if severity != wait.severity:
            wait.severity = severity
            self._report(key, wait)

    def _report(self, key: Hashable, wait: _Wait) -> None:
        if wait.severity == SLOW:
            detail = (
                "The host waits here many times for each batch, and each time the device idles."
            )
        else:
            detail = "The host waits here for the device, in a loop. That costs little."
        row = {"detail": detail, "count": wait.count}
        row |= {"severity": wait.severity, "advice": wait.advice}
        self._journal.put("findings", {("sync", key): wait.row | row if wait.severity else None})

    def save(self) -> None:
        """Write the current counts."""
        for key, wait in list(self._waits.items()):
            if wait.severity:
                self._report(key, wait)
