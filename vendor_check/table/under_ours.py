"""The steps that run under our adapter: recording calls, replaying them, and asking `check`."""

import contextlib
import math
import tempfile
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from torch_npu import _C
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.check.observer import Observer
from torch_npu._debug.check.operators import full_name
from torch_npu._debug.check.wheel import features, reporting, verdicts
from torch_npu_tools.check.kinds import KINDS
from vendor_check.table import calls
from vendor_check.table.calls import StoredCall
from vendor_check.table.isolation import BrokenDevice, is_device_broken, map_isolated, synchronize
from vendor_check.table.results import Result, attempt, dtypes_of

_CALLS_PER_FEATURES = 2
_MAX_ELEMENTS = 200_000


class _Recorder:
    """Keeps the calls that `check` would judge, but few of those that look alike."""

    def __init__(self) -> None:
        self.calls: list[StoredCall] = []
        self._signatures: set[Any] = set()
        self._counts: Counter[Any] = Counter()

    def begin(self, name: str, overload: str, *_: Any) -> bool:
        operator = full_name(name, overload)
        if not reporting.is_judged(name, overload):
            return False
        signatures = _C.observed_signature()
        if (operator, signatures) not in self._signatures:
            self._signatures.add((operator, signatures))
            described = features.input_features(calls.find_operator(operator), signatures)
            key = operator, *described.items()
            self._counts[key] += 1
            elements = sum(math.prod(tensor.sizes) for tensor in features.tensors_of(signatures))
            if self._counts[key] <= _CALLS_PER_FEATURES and elements <= _MAX_ELEMENTS:
                with contextlib.suppress(Exception):  # Some arguments cannot be stored.
                    self.calls.append(calls.store(operator, _C.observed_arguments()))
        return True

    def end(self, *_: Any) -> None: ...

    def notice(self, *_: Any) -> None: ...


def _record(half: int) -> list[StoredCall]:
    """Return the calls of every second program, and variations of them."""
    from vendor_check.table.programs import all_programs
    from vendor_check.table.variations import variations

    recorder = _Recorder()

    def run(program: Any) -> list[StoredCall]:
        recorder.calls = []
        with contextlib.suppress(Exception):
            program()
        if is_device_broken():
            raise BrokenDevice(recorder.calls)
        return recorder.calls

    programs = all_programs()[half::2]
    _C.observe(recorder)
    recorded = [call for part in map_isolated(run, programs, []) for call in part]
    return [*recorded, *variations(recorded)]


record_first_half, record_second_half = partial(_record, 0), partial(_record, 1)


class Replay(NamedTuple):
    """What `check` sees of a call."""

    features: dict[str, str]
    causes: list[str]  # Those of the work-arounds.
    dtypes: list[str]


class _Replayer:
    def __init__(self) -> None:
        self.operator = ""
        self.signatures: Any = None
        self.workarounds: list[features.Workaround] = []
        self.dtype, self.launches = "", 0

    def begin(self, name: str, overload: str, *_: Any) -> bool:
        if self.signatures is None and full_name(name, overload) == self.operator:
            self.signatures = _C.observed_signature()
        return True

    def end(self, outputs: list[Any], launches: int, *_: Any) -> None:
        self.dtype, self.launches = outputs[0][1] if outputs else "", launches

    def notice(self, how: str, entry: str, reason: str) -> None:
        if how not in ("sync", "fallback"):
            self.workarounds.append(features.Workaround(how, entry, reason))


def replay(stored: list[StoredCall]) -> list[Replay | None]:
    """Return what `check` would see of each call, or None if the call raises."""
    seen = _Replayer()

    def run(call: StoredCall) -> Replay | None:
        try:
            operator, positional, named = calls.bind(call)
            seen.operator, seen.signatures, seen.workarounds = call.operator, None, []
            results = operator(*positional, **named)
            synchronize()
        except Exception:
            if is_device_broken():
                raise BrokenDevice(None) from None
            return None
        finally:
            seen.operator = ""
        if seen.signatures is None:
            return None
        workarounds = tuple(seen.workarounds)
        if seen.launches:
            workarounds = verdicts.with_folding(seen.signatures, workarounds)
        described = features.input_features(operator, seen.signatures)
        described |= features.outcome_features(seen.dtype, workarounds)
        return Replay(described, [w.cause for w in workarounds], dtypes_of(results))

    _C.observe(seen)
    return map_isolated(run, stored, None)


class _KeptFindings(Findings):
    kept: list[tuple[str, str, str]]

    def add(
        self,
        kind: str,
        site: Any,
        name: str,
        detail: str,
        severity: str = "",
        advice: str = "",
        launch: dict[str, Any] | None = None,
    ) -> None:
        self.kept.append((kind, severity or KINDS[kind].severity, f"{name}: {detail}"))


def judge_held_out() -> list[list[tuple[Result, list[tuple[str, str, str]]]]]:
    """Return the result of each held-out sample, and the findings of `check`'s own observer."""
    from vendor_check.table.held_out import PAIRS, steps

    def run(pair: Any) -> list[Any]:
        judged = []
        for step in steps(*pair):
            findings.kept = []
            judged.append((attempt(step), findings.kept))
            if is_device_broken():
                raise BrokenDevice(judged)
        return judged

    with tempfile.TemporaryDirectory() as folder:
        journal = Journal(folder)
        findings = _KeptFindings(journal)
        _C.observe(Observer(findings, journal))
        return map_isolated(run, PAIRS, [])
