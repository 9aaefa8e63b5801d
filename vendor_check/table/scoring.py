"""Compares the findings of `check` on the held-out samples with what the vendor's wheel did."""

from collections import Counter
from typing import Any

from torch_npu_tools.check.kinds import ADVICE
from vendor_check.table.held_out import PAIRS
from vendor_check.table.results import Result, with_other_dtype

MIN_RECALL = 0.97
MAX_FALSE_ALARMS = 0.01


def _is_alarm(kind: str, severity: str) -> bool:
    """Return whether a finding says that a call raises, falls back or gives another dtype."""
    return kind != "ai-cpu" and (kind, severity) != ("float64", ADVICE)


def _line(title: str, counts: Counter[tuple[bool, bool]]) -> str:
    bad, good = (counts[is_bad, True] + counts[is_bad, False] for is_bad in (True, False))
    found, false = counts[True, True], counts[False, True]
    return (
        f"{title:>16}: reports {found} of {bad} ({found / max(bad, 1):.1%}), "
        f"and {false} of the other {good} ({false / max(good, 1):.2%})"
    )


def score(vendor: list[list[Result]], ours: list[list[Any]], verbose: bool) -> bool:
    """Print the rates, and return whether they meet the targets."""
    by_dtype: dict[str, Counter[tuple[bool, bool]]] = {}
    mistakes: dict[tuple[str, str], list[str]] = {}
    on_ai_cpu = 0
    for (name, dtype), theirs_all, own_all in zip(PAIRS, vendor, ours, strict=True):
        counts = by_dtype.setdefault(str(dtype), Counter())
        for theirs, (own, findings) in zip(theirs_all, own_all, strict=False):
            is_bad = bool(theirs.error or with_other_dtype(theirs.dtypes, own.dtypes))
            alarms = [text for kind, severity, text in findings if _is_alarm(kind, severity)]
            alarms += [own.error] if own.error else []  # The script would fail under `check`.
            counts[is_bad, bool(alarms)] += 1
            on_ai_cpu += not is_bad and not alarms and any(f[0] == "ai-cpu" for f in findings)
            if is_bad != bool(alarms):
                what = alarms[0] if alarms else theirs.error or f"gives {theirs.dtypes}"
                key = "missed" if is_bad else "false alarm", name
                mistakes.setdefault(key, []).append(f"{dtype}: {what}")
    if verbose:
        for (what, name), found in sorted(mistakes.items(), key=lambda item: -len(item[1])):
            print(f"{what}, {len(found)} of {name}, such as {found[0][:330]}")
    total = sum(by_dtype.values(), Counter())
    print("Of the held-out samples on which the wheel raises, falls back or gives another dtype:")
    for title, counts in (*by_dtype.items(), ("all", total)):
        print(_line(title, counts))
    print(f"A further {on_ai_cpu} are reported for running on the AI CPU.")
    recall = total[True, True] / (total[True, True] + total[True, False])
    false_alarms = total[False, True] / (total[False, True] + total[False, False])
    return recall >= MIN_RECALL and false_alarms <= MAX_FALSE_ALARMS
