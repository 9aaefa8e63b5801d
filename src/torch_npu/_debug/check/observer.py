"""Observes the operators of all threads, and passes them to each of the checks."""

import threading
from typing import Any

from torch_npu import _C
from torch_npu._debug.check.costs import Costs
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.check.memory import Timeline
from torch_npu._debug.check.operators import TRITON_KERNEL, Call, Operand
from torch_npu._debug.check.races import Races
from torch_npu._debug.check.source_use import SourceUse
from torch_npu._debug.check.waits import Waits
from torch_npu._debug.check.wheel import reporting
from torch_npu._debug.check.wheel.features import Workaround
from torch_npu._debug.sites import finder
from torch_npu.npu._race_checker import is_collective

# Counts, costs and timelines are saved at growing intervals, so that the journal stays small.
_MIN_OPERATORS_BETWEEN_SAVES = 64


class _Thread(threading.local):
    call: Call | None = None


class Observer:
    def __init__(self, findings: Findings, journal: Journal) -> None:
        self.findings = findings
        self.races = Races(findings)
        self._journal = journal
        self._thread = _Thread()
        self.clear()

    def clear(self) -> None:
        """Reset the totals, so that a forked process does not report its parent's work again."""
        self.waits = Waits(self._journal)
        self._source_use = SourceUse(self._journal)
        self._costs = Costs()
        self._timelines: dict[int, Timeline] = {}
        self._operators = self._next_save = 0

    def begin(self, name: str, overload: str, operands: list[Any]) -> bool:
        """Note that an operator starts, and return whether to hide the operators that it calls."""
        outer = self._thread.call
        if outer is None:
            origin, frame = finder.find()
            self._source_use.visit(frame)
        else:
            origin = outer.origin
        call = Call(name, overload, list(map(Operand._make, operands)), origin, outer)
        call.leaf = outer and outer.leaf
        if call.leaf is None and reporting.is_judged(name, overload):
            call.leaf, call.signatures = call, _C.observed_signature()
        self._thread.call = call
        self.races.before(call)
        # The operators inside a collective are our own staging copies.
        return (call.leaf is not None or is_collective(name)) and call.number is not None

    def end(self, described: list[Any], launches: int, flops: int, has_raised: bool) -> None:
        """Note that the innermost running operator has ended, with these outputs and costs."""
        call = self._thread.call
        assert call is not None
        self._thread.call = call.outer
        outputs = list(map(Operand._make, described))
        self.races.after(call, outputs, launches)
        if call.leaf is call and not has_raised:
            reporting.report_operator(self.findings, call, outputs, launches > 0)
        if call.outer is None:
            self._end_outermost(call, outputs, launches, flops)

    def launch_kernel(self, name: str, roles: str, operands: list[Operand]) -> None:
        """Note the launch of a Triton kernel, which no dispatcher sees."""
        origin, frame = finder.find()
        self._source_use.visit(frame)
        call = Call(TRITON_KERNEL + name, roles, operands, origin, self._thread.call)
        self.races.before(call)
        self.races.after(call, [], launches=1)
        if call.outer is None:
            self._end_outermost(call, [], launches=1, flops=0)

    def _end_outermost(self, call: Call, outputs: list[Operand], launches: int, flops: int) -> None:
        if launches:
            self.waits.launched(flops)
        if launches or call.fell_back:
            self._costs.add(call, outputs, launches, flops)
        for device in {operand.device for operand in (*call.operands, *outputs)}:
            if device not in self._timelines:
                self._timelines[device] = Timeline(device, self._journal)
            self._timelines[device].sample(call.site)
        self._operators += 1
        if self._operators >= self._next_save:
            self._next_save += max(_MIN_OPERATORS_BETWEEN_SAVES, self._operators // 4)
            self.save()

    def operators_on(self, device: int) -> int:
        """Return how many operators have ended on the device."""
        return self._timelines[device].operators if device in self._timelines else 0

    def notice(self, kind: str, name: str, detail: str) -> None:
        """Handle the runtime's notice of a sync, a CPU fallback or a work-around."""
        calls = self._thread.call.chain() if self._thread.call else []
        if any(call.fell_back for call in calls):
            return
        origin = finder.find()[0]
        if kind == "sync":
            self.waits.add(origin.site, name)
        elif kind == "fallback":
            self.findings.add(kind, origin, name, f"It runs on the CPU: {detail}.")
            for call in calls:
                call.fell_back = True
        elif calls and calls[0].leaf:
            calls[0].leaf.workarounds += (Workaround(kind, name, detail),)
        elif calls and is_collective(calls[0].name) and detail.startswith("The vendor's wheel"):
            reporting.report_collective(self.findings, calls[0], Workaround(kind, name, detail))

    def save(self) -> None:
        """Write the current counts and costs. Findings and peaks are in the journal already."""
        self.findings.save()
        self.waits.save()
        self._source_use.save()
        for timeline in list(self._timelines.values()):
            timeline.save()
        self._journal.put("operators", self._costs.record())
