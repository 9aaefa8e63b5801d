"""Finds, for one operator, a short list of rules that explains what the vendor's wheel did.

The method is sequential covering: grow a conjunction by FOIL's information gain until it holds for
no call with another outcome, set the calls that it explains aside, and repeat. A set of calls is an
integer with one bit for each.
"""

import math
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from torch_npu._debug.check.wheel.features import Features
from torch_npu._debug.check.wheel.table import Condition, Rule

Outcome = tuple[str, str]  # A rule's outcome and its subject.
FINE: Outcome = ("", "")

_MAX_CONDITIONS = 4
_MIN_PRECISION = 0.75
# A rule that rests only on features which any ordinary call may have needs this many calls.
_MIN_SUPPORT_OF_ORDINARY_RULE = 3
_ORDINARY_VALUES = {
    "dtype": ("float32", "float16", "bfloat16"),
    "layout": ("contiguous",),
    "elements": ("many",),
    "rank": tuple("12345"),
    "device": ("npu",),
    "conjugate": ("False",),
    "dtypes": ("same",),
    "float_dtypes": ("same",),
}


class Example(NamedTuple):
    features: Features
    outcome: Outcome


def _is_telling(condition: Condition) -> bool:
    """Return whether the condition singles out something unusual, and so is a likely cause."""
    name = condition.feature.rpartition(".")[2]
    if name in ("refuses", "empty") or "memory_format" in condition.feature:
        return not condition.is_negated
    ordinary = _ORDINARY_VALUES.get(name)
    if ordinary is None:
        return False
    if condition.is_negated:
        return set(ordinary) <= set(condition.values)
    return condition.values[0] not in ordinary


def _stem(entry: str) -> str:
    return re.sub(r"Inplace|V\d$", "", entry)


def _plausibility(condition: Condition, subject: str) -> float:
    """Weigh the gain, so that of two conditions that fit alike the likelier cause is chosen."""
    name = condition.feature.rpartition(".")[2]
    if name == "refuses":
        entry = condition.feature.partition(".")[0]
        is_same_refusal = entry == "rank" or _stem(entry) == _stem(subject)
        return 0.3 if condition.is_negated else 1.3 if is_same_refusal else 0.8
    if name == "dtype" and not condition.is_negated:
        return 1.19 if condition.feature.startswith("result") else 1.2
    weight = 1.0 if _is_telling(condition) else 0.6
    return 0.9 * weight if condition.is_negated else weight


def _candidates(examples: list[Example]) -> dict[Condition, int]:
    having: dict[Condition, int] = defaultdict(int)
    for number, example in enumerate(examples):
        for feature, value in example.features.items():
            having[Condition(feature, (value,))] |= 1 << number
    everything = (1 << len(examples)) - 1
    negated = {c._replace(is_negated=True): everything & ~calls for c, calls in having.items()}
    return {c: calls for c, calls in (having | negated).items() if calls not in (0, everything)}


def _grow(
    candidates: dict[Condition, int], wanted: int, others: int, outcome: Outcome
) -> list[Condition]:
    def plausibility(condition: Condition) -> float:
        return _plausibility(condition, outcome[1])

    def covered(conditions: list[Condition], calls: int) -> int:
        for condition in conditions:
            calls &= candidates[condition]
        return calls

    # A result can only change from the dtype that it has here.
    given = Condition("result.dtype", (outcome[1].partition(" ")[0],))
    premises = [given] if outcome[0] == "dtype" and given in candidates else []
    if not covered(premises, wanted):
        premises = []
    chosen = list(premises)
    while (wrong := covered(chosen, others)) and len(chosen) < _MAX_CONDITIONS:
        right = covered(chosen, wanted)
        before = math.log(right.bit_count() / (right | wrong).bit_count())
        gains = {
            condition: hits
            * (math.log(hits / (hits + (wrong & calls).bit_count())) - before)
            * plausibility(condition)
            for condition, calls in candidates.items()
            if (hits := (right & calls).bit_count())
        }
        best = max(gains, key=gains.__getitem__, default=None)
        if best is None or gains[best] <= 1e-9:
            break
        chosen.append(best)
    for condition in sorted(chosen[len(premises) :], key=plausibility):
        rest = [other for other in chosen if other != condition]
        if covered(rest, others) == covered(chosen, others):
            chosen = rest
    return chosen


def _merged(rules: list[Rule]) -> list[Rule]:
    """Join rules of one outcome that differ only in the values of one feature."""
    merged: list[Rule] = []
    for rule in rules:
        for position, earlier in enumerate(merged):
            theirs = set(earlier.conditions) - set(rule.conditions)
            own = set(rule.conditions) - set(earlier.conditions)
            if earlier[:2] != rule[:2] or len(theirs) != 1 or len(own) != 1:
                continue
            (old,), (new,) = theirs, own
            if old.feature == new.feature and not (old.is_negated or new.is_negated):
                joined = old._replace(values=tuple(sorted(old.values + new.values)))
                conditions = tuple(joined if c == old else c for c in earlier.conditions)
                merged[position] = earlier._replace(conditions=conditions)
                break
        else:
            merged.append(rule)
    return merged


def learn(examples: list[Example], is_fused: bool) -> list[Rule]:
    """Return rules, of which the first that applies to a call gives its outcome."""
    by_outcome: dict[Outcome, int] = defaultdict(int)
    for number, example in enumerate(examples):
        by_outcome[example.outcome] |= 1 << number
    if set(by_outcome) == {FINE}:
        return []
    candidates = _candidates(examples)
    left = (1 << len(examples)) - 1
    counts = Counter({outcome: calls.bit_count() for outcome, calls in by_outcome.items()})
    del counts[FINE]
    rules = []
    # The rarest outcome goes first, so that the commonest may need no condition.
    for outcome in sorted(counts, key=lambda outcome: (outcome[0] == "ai-cpu", counts[outcome])):
        wanted = by_outcome[outcome] & left
        # Where the choice of core depends on sizes, small samples do not tell what large ones do.
        usable = {
            condition: calls
            for condition, calls in candidates.items()
            if outcome[0] != "ai-cpu" or condition.feature.endswith(("dtype", "elements", "empty"))
        }
        while wanted:
            conditions = _grow(usable, wanted, left & ~by_outcome[outcome], outcome)
            covered = left
            for condition in conditions:
                covered &= candidates[condition]
            hits = (covered & by_outcome[outcome]).bit_count()
            wanted &= ~covered
            is_supported = hits >= _MIN_SUPPORT_OF_ORDINARY_RULE or not conditions
            # A fused operator has too few cases to tell a cause from a coincidence.
            is_supported &= not (is_fused and outcome[0] == "raises")
            if hits >= _MIN_PRECISION * covered.bit_count() and (
                is_supported or any(map(_is_telling, conditions))
            ):
                rules.append(Rule(*outcome, tuple(conditions)))
                left &= ~covered
    return _merged(rules)
