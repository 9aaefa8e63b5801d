"""Feeds the sanitizer's race checker from the observer. A race is reported, but does not raise."""

import threading
from functools import cache
from traceback import StackSummary

from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.operators import Call, Operand, find_operator
from torch_npu._debug.sites import Site
from torch_npu.npu._race_checker import Access, Footprint, Memory, RaceChecker
from torch_npu.npu._sanitizer import npu_sanitizer, uses_only_shapes


@cache
def _writes(name: str, overload: str) -> list[bool] | None:
    """Return whether each argument is written, or None if only the inner calls can show that."""
    operator = find_operator(name, overload)
    arguments = operator._schema.arguments
    may_be_view = any(a.alias_info is not None and not a.is_write for a in arguments)
    if may_be_view or uses_only_shapes(operator) or name == "aten::_to_copy":
        return None
    return [argument.is_write for argument in arguments]


@cache
def _stack_of(site: Site) -> StackSummary:
    return StackSummary.from_list([(site.file, site.line, "", "")])


def _site_of(access: Access) -> Site:
    return Site(access.stack[0].filename, access.stack[0].lineno or 0)


class Races(RaceChecker):
    def __init__(self, findings: Findings) -> None:
        super().__init__()
        self._findings = findings
        self._lock = threading.RLock()  # The garbage collector may free a tensor during a check.

    def listen(self, what: str, *handles: int) -> None:
        with self._lock:
            getattr(self, what)(*handles)

    def freed(self, address: int) -> None:
        memory = self.memories.pop(address, None)
        for use in self._unprotected_uses(memory) if memory else ():
            detail = "It uses a tensor of another stream, which is freed with no record_stream."
            self._findings.add("race", _site_of(use), use.operator, detail)

    def _memory_of(self, operand: Operand) -> Memory:
        if operand.address not in self.memories:
            self.memories[operand.address] = Memory(operand.stream)
        return self.memories[operand.address]

    def before(self, call: Call, recorded_stream: int) -> None:
        """Check the operands before the operator runs, since it may synchronize its stream."""
        if recorded_stream:
            self._memory_of(call.operands[0]).recorded.add(recorded_stream)
            return
        writes = _writes(call.name, call.overload)
        if writes is not None and call.operands and not self._is_covered(call):
            self._assign_number(call)
            self._use(call, [(operand, writes[operand.position]) for operand in call.operands])

    def after(self, call: Call, outputs: list[Operand], launches: int) -> None:
        known = {operand.address for operand in call.operands}
        fresh = [output for output in outputs if output.address not in known]
        for output in fresh:
            self._memory_of(output)
        if call.number is None:
            if not launches or call.has_checked_inner_call or self._is_covered(call):
                return
            self._assign_number(call)
        self._use(call, [(output, True) for output in fresh])

    def _is_covered(self, call: Call) -> bool:
        return any(outer.number is not None for outer in call.chain())

    def _assign_number(self, call: Call) -> None:
        with self._lock:
            self.operators += 1
            call.number = self.operators
        for outer in call.chain():
            outer.has_checked_inner_call = True

    def _use(self, call: Call, uses: list[tuple[Operand, bool]]) -> None:
        # If the script has enabled the sanitizer itself, that one receives the stream events.
        if npu_sanitizer.enabled or call.number is None:
            return
        with self._lock:
            for operand, writes in uses:
                if 0 in operand.sizes:
                    continue
                memory = self._memory_of(operand)
                footprint = Footprint.of_layout(*operand[2:6])
                stack = _stack_of(call.site)
                access = Access(writes, operand.stream, call.number, call.name, "", stack)
                for race in self.races_of(memory, footprint, access):
                    self._report(call, race.previous_access)
                self.clocks.update_seq_num(operand.stream, call.number)
                self.note(memory, footprint, access)

    def _report(self, call: Call, earlier: Access) -> None:
        verb = "writes" if earlier.writes else "reads"
        detail = (
            f"It does not wait for {earlier.operator} at {_site_of(earlier)}, which {verb} the "
            "same memory on another stream."
        )
        self._findings.add("race", call.site, call.chain()[-1].name, detail)
