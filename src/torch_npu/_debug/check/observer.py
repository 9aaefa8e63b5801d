"""Observes the operators of all threads, and passes them to each of the checks."""

import sys
import threading
import traceback
from typing import Any

from torch_npu import _C
from torch_npu._debug.check import vendor
from torch_npu._debug.check.costs import Costs
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.check.memory import Timeline
from torch_npu._debug.check.operators import Call, Operand
from torch_npu._debug.check.races import Races
from torch_npu._debug.check.source_use import SourceUse
from torch_npu._debug.check.waits import Waits
from torch_npu._debug.sites import SiteFinder, user_frame

# Counts, costs and timelines are saved at growing intervals, so that the journal stays small.
_MIN_OPERATORS_BETWEEN_SAVES = 64
_DOUBLES = ("float64", "complex128")
# Printing and loss scaling briefly use float64, which the script cannot avoid.
_WIDENING_MODULES = ("torch._tensor_str", "torch.amp.grad_scaler")


def _torch_is_widening() -> bool:
    return any(
        f.f_globals.get("__name__") in _WIDENING_MODULES
        for f, _ in traceback.walk_stack(sys._getframe())
    )


class _Thread(threading.local):
    call: Call | None = None


class Observer:
    def __init__(self, findings: Findings, journal: Journal) -> None:
        self.findings = findings
        self.races = Races(findings)
        self._journal = journal
        self._sites = SiteFinder()
        self._thread = _Thread()
        self.clear()

    def clear(self) -> None:
        """Reset the totals, so that a forked process does not report its parent's work again."""
        self.waits = Waits(self._journal)
        self._source_use = SourceUse(self._journal)
        self._costs = Costs()
        self._timelines: dict[int, Timeline] = {}
        self._operators = self._next_save = 0

    def begin(self, name: str, overload: str, operands: list[Any], stream: int) -> bool:
        """Note that an operator starts, and return whether to hide the operators that it calls."""
        outer = self._thread.call
        if outer is None:
            frame = user_frame()
            self._source_use.visit(frame)
        site = outer.site if outer else self._sites.find(frame)
        call = Call(name, overload, list(map(Operand._make, operands)), site, outer)
        self._thread.call = call
        self.races.before(call, stream)
        return vendor.has_kernel(name) and call.number is not None

    def end(self, described: list[Any], launches: int, flops: int) -> None:
        """Note that the innermost running operator has ended, with these outputs and costs."""
        call = self._thread.call
        assert call is not None
        self._thread.call = call.outer
        outputs = list(map(Operand._make, described))
        self.races.after(call, outputs, launches)
        if launches and not call.fell_back and vendor.lacks(call):
            self.findings.add("vendor", call.site, call.name, "The vendor's wheel has no kernel.")
        if call.outer is None:
            self._end_outermost(call, outputs, launches, flops)

    def _end_outermost(self, call: Call, outputs: list[Operand], launches: int, flops: int) -> None:
        if launches:
            self.waits.launched(flops)
        if launches or call.fell_back:
            self._costs.add(call, outputs, launches, flops)
            if api := vendor.unsupported_api(call.name):
                detail = f"The vendor lists it as not supported on {_C.chip_name()}."
                self.findings.add("unsupported", call.site, api, detail)
        if not any(operand.dtype in _DOUBLES for operand in call.operands):
            for dtype in {result.dtype for result in outputs}.intersection(_DOUBLES):
                if _torch_is_widening():
                    continue
                self.findings.add("float64", call.site, call.name, f"It makes a {dtype} tensor.")
        for device in {operand.device for operand in (*call.operands, *outputs)}:
            if device not in self._timelines:
                self._timelines[device] = Timeline(device, self._journal)
            self._timelines[device].sample(call.site)
        self._operators += 1
        if self._operators >= self._next_save:
            self._next_save += max(_MIN_OPERATORS_BETWEEN_SAVES, self._operators // 4)
            self.save()

    def notice(self, kind: str, name: str, detail: str) -> None:
        """Handle the runtime's notice of a sync, a CPU fallback, a refusal or a widened dtype."""
        calls = self._thread.call.chain() if self._thread.call else []
        if any(call.fell_back for call in calls):
            return
        frame = user_frame()
        site = calls[-1].site if calls else self._sites.find(frame)
        if kind == "sync":
            self.waits.add(site, name)
        elif kind == "fallback":
            self.findings.add(kind, site, name, f"It runs on the CPU: {detail}.")
            for call in calls:
                call.fell_back = True
        elif calls:
            self._refused(calls[-1], kind == "widened", detail)

    def _refused(self, call: Call, was_widened: bool, reason: str) -> None:
        # A refusal of another dtype concerns one of our intermediate tensors. float64 is reported
        # where it is created.
        dtypes = {operand.dtype for operand in call.operands}
        if dtypes.isdisjoint(_DOUBLES) and any(f" is {name}," in reason for name in dtypes):
            outcome = " It is computed in a wider dtype." if was_widened else ""
            self.findings.add("dtype", call.site, call.name, f"{reason}.{outcome}")

    def save(self) -> None:
        """Write the current counts and costs. Findings and peaks are in the journal already."""
        self.findings.save()
        self.waits.save()
        self._source_use.save()
        for timeline in list(self._timelines.values()):
            timeline.save()
        self._journal.put("operators", self._costs.record())
