"""Feeds the sanitizer's race checker from the observer. A race is reported, but does not raise.

While a program uses one stream, nothing can race, so its operators are only appended to a log.
The first sign of a second stream hands that log to the checker.
"""

import marshal
import threading
from collections import deque
from functools import cache
from typing import Any

from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.operators import TRITON_KERNEL, Call, Operand, find_operator
from torch_npu._debug.sites import Origin, Site, finder
from torch_npu.npu._race_checker import (
    MAX_OPERATORS_IN_FLIGHT,
    Access,
    DataRace,
    Memory,
    MissingRecordStream,
    RaceChecker,
    Stack,
    is_collective,
)
from torch_npu.npu._sanitizer import uses_only_shapes

_Heading = tuple[int, str, str, int]  # a call's number, outermost operator, file and line

_FASTEST_FORMAT = 2  # Later versions of marshal look for shared objects.
_WAIT_FOR_STREAM = "Call `torch.npu.current_stream().wait_stream(other)` before this line."
_WAIT_FOR_WORK = (
    "Before this line, call `wait()` on the handle of an asynchronous collective, or "
    "`wait_stream` for the stream on which you called a blocking one."
)
_RECORD_STREAM = "Call `tensor.record_stream(stream)` for the stream that this line runs on."


@cache
def _writes(name: str, overload: str) -> list[bool] | None:
    """Return whether each argument is written, or None if only the inner calls can show that."""
    if name.startswith(TRITON_KERNEL):
        return [role == "w" for role in overload]
    operator = find_operator(name, overload)
    arguments = operator._schema.arguments
    may_be_view = any(a.alias_info is not None and not a.is_write for a in arguments)
    if may_be_view or uses_only_shapes(operator) or name == "aten::_to_copy":
        return None
    return [argument.is_write for argument in arguments]


def _mutates(name: str, overload: str) -> bool:
    return any(_writes(name, overload) or ())


def _site_of(access: Access) -> Site:
    return Site(*access.stack[0][:2])


def _heading(call: Call) -> _Heading:
    assert call.number is not None
    outermost, site = call, call.site
    while outermost.outer is not None:
        outermost = outermost.outer
    return call.number, outermost.name, site.file, site.line


def _input_uses(name: str, overload: str, operands: list[Operand]) -> list[tuple[Operand, bool]]:
    writes = _writes(name, overload)
    if writes is None or is_collective(name):
        return []
    return [(operand, writes[operand.position]) for operand in operands]


def _new_outputs(operands: list[Operand], outputs: list[Operand]) -> list[Operand]:
    known = {operand.address for operand in operands}
    return [output for output in outputs if output.address not in known]


def _is_covered(call: Call) -> bool:
    """Return whether an enclosing call already accounts for what this one reads and writes."""
    outer = call.outer
    while outer is not None and outer.number is None:
        outer = outer.outer
    return outer is not None


class _Thread(threading.local):
    has_synchronized = False


class Races(RaceChecker):
    def __init__(self, findings: Findings) -> None:
        super().__init__()
        self._findings = findings
        self._lock = threading.RLock()  # The garbage collector may free a tensor during a check.
        self._thread = _Thread()
        # The only stream so far: 0 before the first operator, and None once there is a second.
        self._only_stream: int | None = 0
        # Entries are bytes: keeping so many objects would cost full garbage collections.
        self._log: deque[bytes] = deque(maxlen=MAX_OPERATORS_IN_FLIGHT)
        self._logged = 0
        self._logged_before_free: dict[int, int] = {}  # by address
        # By number, the accesses of the running operators, and the races that they would cause.
        self._running: dict[int | None, tuple[list[tuple[Memory, Access]], list[DataRace]]] = {}

    def listen(self, what: str, *arguments: Any) -> None:
        """Handle an event of the runtime."""
        if what == "freed" and self._only_stream is not None:
            self._logged_before_free[arguments[0]] = self._logged
            return
        with self._lock:
            if what in ("recorded", "awaited", "collective"):
                self._meet_stream(arguments[1])
            if self._only_stream:
                self.clocks.update_seq_num(self._only_stream, self.operators)
            if what == "synchronized":
                self._thread.has_synchronized = True
                if arguments[0] == self._only_stream:
                    self._clear_log()
            getattr(self, what)(*arguments)

    def before(self, call: Call) -> None:
        """Check the operands before the operator runs, since it may synchronize its stream."""
        operands = call.operands
        if not operands or _writes(call.name, call.overload) is None or _is_covered(call):
            return
        self._assign_number(call)
        if not self._only_stream == operands[0].stream == operands[-1].stream:
            self._begin(call)

    def after(self, call: Call, outputs: list[Operand], launches: int) -> None:
        """Remember what the operator has read and written, and report its races."""
        if call.number is None:
            if not launches or call.has_checked_inner_call or _is_covered(call):
                if outputs and self._only_stream not in (None, outputs[0].stream):
                    with self._lock:  # Memory may belong to a stream that never touches it.
                        self._meet_stream(outputs[0].stream)
                return
            self._assign_number(call)
        only_stream = self._only_stream
        if only_stream and (not outputs or outputs[0].stream == only_stream):
            self._append_to_log(call, outputs, launches)
        else:
            self._end(call, outputs, launches)

    def _append_to_log(self, call: Call, outputs: list[Operand], launches: int) -> None:
        tensors = [*map(tuple, call.operands)], [*map(tuple, outputs)]
        entry = _heading(call), call.name, call.overload, launches, tensors
        self._log.append(marshal.dumps(entry, _FASTEST_FORMAT))
        self._logged += 1

    def _assign_number(self, call: Call) -> None:
        self.operators = call.number = self.operators + 1
        outer = call.outer
        while outer is not None:
            outer.has_checked_inner_call = True
            outer = outer.outer

    def _meet_stream(self, stream: int) -> None:
        if self._only_stream == 0:
            self._only_stream = stream
        elif self._only_stream not in (None, stream):
            self._check_log()

    def _clear_log(self) -> None:
        self._log.clear()
        self._logged_before_free.clear()

    def _check_log(self) -> None:
        assert self._only_stream
        self.clocks.update_seq_num(self._only_stream, self.operators)
        self._only_stream = None
        log, freed = list(self._log), self._logged_before_free
        for index, entry in enumerate(log, self._logged - len(log)):
            heading, name, overload, launches, tensors = marshal.loads(entry)
            inputs, outputs = (list(map(Operand._make, described)) for described in tensors)
            uses = [(output, True) for output in _new_outputs(inputs, outputs)]
            if launches or uses or _mutates(name, overload):
                uses += _input_uses(name, overload, inputs)
                alive = [use for use in uses if index >= freed.get(use[0].address, 0)]
                for access in self._accesses(heading, alive):
                    self.note(*access)
        self._clear_log()

    def _accesses(
        self, heading: _Heading, uses: list[tuple[Operand, bool]]
    ) -> list[tuple[Memory, Access]]:
        number, name, file, line = heading
        stack, accesses = [(file, line, "")], []
        for operand, writes in uses:
            # FSDP resizes a storage to nothing while its tensors keep their shapes.
            if operand.address and 0 not in operand.sizes:
                sizes, strides = tuple(operand.sizes), tuple(operand.strides)
                layout = operand.itemsize, sizes, strides, operand.offset
                access = Access(writes, layout, operand.stream, number, name, "", stack)
                accesses.append((self.memories[operand.address], access))
        return accesses

    def _input_accesses(self, call: Call) -> list[tuple[Memory, Access]]:
        uses = _input_uses(call.name, call.overload, call.operands)
        return self._accesses(_heading(call), uses)

    def _begin(self, call: Call) -> None:
        with self._lock:
            streams = {operand.stream for operand in call.operands}
            for stream in streams:
                self._meet_stream(stream)
            if self._only_stream is not None:
                return
            self._thread.has_synchronized = False
            accesses = self._input_accesses(call)
            races = [race for access in accesses for race in self.races_of(*access)]
            self._running[call.number] = accesses, races
            for stream in streams:
                self.clocks.update_seq_num(stream, self.operators)

    def _end(self, call: Call, outputs: list[Operand], launches: int) -> None:
        with self._lock:
            for output in outputs:
                self._meet_stream(output.stream)
            if self._only_stream is not None:
                self._append_to_log(call, outputs, launches)
                return
            # An operator that began while there was one stream has no races.
            running = self._running.pop(call.number, None)
            accesses, races = running or (self._input_accesses(call), [])
            # A collective inside the operator may have written a new output already.
            fresh = _new_outputs(call.operands, outputs)
            fresh = [output for output in fresh if output.address not in self.memories]
            # Many operators only look at metadata or return an operand, whatever their schemas say.
            is_busy = launches or fresh or self._thread.has_synchronized
            if not is_busy and not _mutates(call.name, call.overload):
                return
            for race in races:
                self.report_race(race)
            accesses += self._accesses(_heading(call), [(output, True) for output in fresh])
            checked = {operand.stream for operand in call.operands} if running else ()
            for memory, access in accesses:
                if access.stream not in checked:
                    self.clocks.update_seq_num(access.stream, self.operators)
                self.note(memory, access)

    def stack(self) -> Stack:
        site = finder.find()[0].site
        return [(site.file, site.line, "")]

    def report_race(self, race: DataRace) -> None:
        access, earlier = race.current_access, race.previous_access
        if earlier.is_reported:  # The wait that removes the first race removes the later ones too.
            return
        earlier.is_reported = True
        verb = "writes" if earlier.writes else "reads"
        detail = (
            f"It does not wait for {earlier.operator} at {_site_of(earlier)}, which {verb} the "
            "same memory on another stream."
        )
        advice = _WAIT_FOR_WORK if earlier.operator.startswith("hccl:") else _WAIT_FOR_STREAM
        self._findings.add("race", _site_of(access), access.operator, detail, advice=advice)

    def report_reuse(self, error: MissingRecordStream) -> None:
        detail = (
            "It uses a tensor of another stream. That tensor is freed with no record_stream, so "
            "its memory can be reused before this operator has run."
        )
        origin = Origin(_site_of(error.use))  # The current module is not the one that used it.
        self._findings.add("race", origin, error.use.operator, detail, advice=_RECORD_STREAM)
