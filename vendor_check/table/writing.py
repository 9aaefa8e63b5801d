"""Makes a chip's table from the results of the same calls under both adapters."""

import json
import re
from collections import defaultdict
from typing import Any

from vendor_check.table.learning import FINE, Example, Outcome, learn
from vendor_check.table.results import CRASH, Result, with_other_dtype
from vendor_check.table.under_ours import Replay

# The wheel has no such operator, or its schema differs from ours.
_NOT_REPLAYABLE = re.compile("object has no attribute|Expected a value of type")


def _outcome(theirs: Result, own: Replay) -> Outcome:
    error = theirs.error
    if not error:
        for position in with_other_dtype(theirs.dtypes, own.dtypes):
            dtypes = f"{own.dtypes[position]} {theirs.dtypes[position]}"
            return "later-dtype" if position else "dtype", dtypes
        return ("ai-cpu", theirs.ai_cpu_entry) if theirs.ai_cpu_entry else FINE
    if error == CRASH:
        return "crashes", ""
    if "TORCH_NPU_FALLBACK_CPU_DISABLE" in error:
        return "cpu", ""
    if missing := re.search(r"(acl\w+) or acl\w+GetWorkspaceSize not", error):
        return "unjudged", missing[1]  # The emulator lacks this entry.
    if re.search("(upgrade|update the version of) CANN", error):
        return "unjudged", "a newer entry of CANN"
    if "ACL_OP_INIT_MODE" in error:
        return "unjudged", ""
    refused = re.search(r"call (acl\w+) failed", error)
    return "raises", refused[1] if refused else ""


def table_text(operators: list[str], vendor: list[Result], ours: list[Replay | None]) -> str:
    """Return the table as JSON, with one rule on each line."""
    examples: dict[str, list[Example]] = defaultdict(list)
    copes: dict[str, set[str]] = defaultdict(set)
    for operator, theirs, own in zip(operators, vendor, ours, strict=True):
        if own is not None and not _NOT_REPLAYABLE.search(theirs.error):
            outcome = _outcome(theirs, own)
            # Only CANN's own refusal counts for a fused operator. Our cases of those are few, and
            # their replay loses private formats.
            if operator.startswith("npu::") and outcome == ("raises", ""):
                outcome = FINE
            examples[operator].append(Example(own.features, outcome))
            if not theirs.error:
                copes[operator].update(own.causes)
    rows = []
    for operator in sorted(examples):
        rules: list[Any] = [
            json.dumps([rule.outcome, rule.subject, *map(str, rule.conditions)])
            for rule in learn(examples[operator], is_fused=operator.startswith("npu::"))
        ]
        lines = rules[0] if len(rules) == 1 else ",".join(f"\n  {rule}" for rule in rules)
        coping = f', "copes": {json.dumps(sorted(copes[operator]))}' if copes[operator] else ""
        rows.append(f'"{operator}": {{"rules": [{lines}]{coping}}}')
    return "{\n" + ",\n".join(rows) + "\n}\n"
