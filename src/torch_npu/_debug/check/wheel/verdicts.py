"""Turns what the tables say of a call, and our adapter's work-arounds in it, into a finding."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from torch_npu._debug.check.operators import find_operator
from torch_npu._debug.check.wheel import advice, table
from torch_npu._debug.check.wheel.features import (
    MAX_RANK,
    Features,
    Workaround,
    input_features,
    outcome_features,
    tensors_of,
)
from torch_npu._debug.check.wheel.table import Rule
from torch_npu_tools.check.kinds import ADVICE, CHANGES_RESULTS, FAILS, SLOW

DOUBLES = ("float64", "complex128")
FOLDED = Workaround("folded", "rank", f"CANN takes at most {MAX_RANK} dimensions")

# The AI CPU's cost grows with the data. On a few elements it costs little more than any launch.
_MIN_ELEMENTS_FOR_AI_CPU = 128
_MIN_ELEMENTS_FOR_SLOW_AI_CPU = 1 << 14
_HOW = {
    "widened": "computes it in a wider dtype",
    "moved as integers": "moves the data as integers",
    "folded": "merges dimensions",
    "staged view": "works on a contiguous copy",
    "refused": "takes another route",
}


class Verdict(NamedTuple):
    kind: str
    detail: str
    severity: str
    advice: str
    outcome: str = ""  # That of the table's rule, if there is one.


def _is_about_dtype(rule: Rule) -> bool:
    return any("dtype" in condition.feature for condition in rule.conditions)


def _circumstances(rule: Rule, features: Features) -> str:
    """Describe this call by the features that the rule tests."""
    names = [c.feature for c in rule.conditions if not c.feature.endswith(".refuses")]
    names = [name for name in names if (name[-9:], features.get(name)) != (".elements", "many")]
    facts = [
        f"{name.removesuffix('.value')} is {features[name]}" for name in names if name in features
    ]
    return f" when {' and '.join(dict.fromkeys(facts))}" if facts else ""


def _reason(workaround: Workaround) -> str:
    """Return CANN's reason, without the list of the call's arguments."""
    reason = re.sub(r"^CANN refuses (\w+)\(.*?\): ", r"CANN's \1 refuses: ", workaround.reason)
    return reason.rstrip(". \n") + "."


def of_workaround(workaround: Workaround) -> Verdict:
    """Return the finding for a work-around that the vendor's wheel is not known to have."""
    remedy = f"This adapter {_HOW[workaround.how]}; expect the vendor's wheel to raise."
    detail = f"{_reason(workaround)} {remedy}"
    kind = "dtype" if workaround.is_about_dtype else "unsupported"
    return Verdict(kind, detail, FAILS, advice.for_workaround(workaround))


def of_collective(workaround: Workaround) -> Verdict:
    """Return the finding for a work-around in a collective, which only reports what differs."""
    detail = f"{_reason(workaround)} This adapter {_HOW[workaround.how]}."
    kind = "dtype" if workaround.is_about_dtype else "unsupported"
    return Verdict(kind, detail, FAILS, advice.for_collective(workaround.reason))


def _of_rule(
    rule: Rule, features: Features, workarounds: tuple[Workaround, ...], elements: int
) -> tuple[str, str, str] | None:
    """Return the kind, the detail and the severity."""
    when = _circumstances(rule, features)
    if rule.outcome == "cpu":
        return "vendor", f"The vendor's wheel runs it on the CPU{when}.", SLOW
    if rule.outcome in ("dtype", "later-dtype"):
        expected, given = rule.subject.split()
        result = "the result" if rule.outcome == "dtype" else "a further result"
        detail = f"Under the vendor's wheel {result} is {given}, not {expected}."
        return "float64" if expected in DOUBLES else "dtype", detail, CHANGES_RESULTS
    if rule.outcome == "unjudged":
        route = rule.subject or "a legacy aclop operator"
        detail = f"The vendor's wheel uses {route}{when}, which the emulator cannot judge."
        return "vendor", detail, ADVICE
    if rule.outcome == "ai-cpu":
        if elements < _MIN_ELEMENTS_FOR_AI_CPU:
            return None
        detail = f"{rule.subject} runs on the AI CPU{when}, far slower than on the AI Cores."
        return "ai-cpu", detail, SLOW if elements >= _MIN_ELEMENTS_FOR_SLOW_AI_CPU else ADVICE
    detail = f"The vendor's wheel {'crashes' if rule.outcome == 'crashes' else 'raises'}{when}."
    if workarounds:
        detail += f" {_reason(workarounds[0])}"
    elif rule.subject:
        detail += f" CANN's {rule.subject} refuses its call."
    is_dtype = _is_about_dtype(rule) or any(w.is_about_dtype for w in workarounds)
    return "dtype" if is_dtype else "unsupported", detail, FAILS


def with_folding(
    signatures: tuple[Any, ...], workarounds: tuple[Workaround, ...]
) -> tuple[Workaround, ...]:
    """Add the work-around for too many dimensions, which operators make before CANN can refuse."""
    is_folded = any(len(tensor.sizes) > MAX_RANK for tensor in tensors_of(signatures))
    return (FOLDED,) if is_folded else workarounds


@lru_cache(maxsize=1 << 14)
def judge(
    chip: str,
    operator: str,
    signatures: tuple[Any, ...],
    dtype: str,
    workarounds: tuple[Workaround, ...],
    has_launched: bool,
    uses_rules: bool,
) -> Verdict | None:
    """Return the finding for a call that succeeded here, if the vendor's wheel fares worse."""
    known = table.behaviour(chip, operator)
    if has_launched:
        workarounds = with_folding(signatures, workarounds)
    name, _, overload = operator.partition(".")
    features = input_features(find_operator(name, overload), signatures)
    features |= outcome_features(dtype, workarounds)
    tensors = tensors_of(signatures)
    layouts = {t.strides for t in tensors if t.is_on_npu and isinstance(t.strides, str)}
    rule = known.first_rule(features) or table.sparse_rule(operator, layouts)
    rule = rule if uses_rules else None
    unknown = [w for w in workarounds if w.cause not in known.copes_with]
    if unknown and (rule is None or rule.outcome in ("ai-cpu", "later-dtype")):
        return of_workaround(unknown[0])
    if rule is None:
        return None
    elements = max((math.prod(tensor.sizes) for tensor in tensors), default=0)
    # Our route may meet refusals that the vendor's does not, and those explain nothing.
    tested = " ".join(condition.feature for condition in rule.conditions)
    workarounds = tuple(w for w in workarounds if w.entry in tested or w.entry == rule.subject)
    found = _of_rule(rule, features, workarounds, elements)
    instead = advice.for_rule(name, known, rule, features, workarounds)
    return found and Verdict(*found, instead, rule.outcome)
