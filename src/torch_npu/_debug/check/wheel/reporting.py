"""Reports the verdict on an operator, unless the circumstances of the call make it moot."""

import sys
import traceback
from functools import cache

import torch

from torch_npu import _C
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.operators import Call, find_operator, full_name
from torch_npu._debug.check.wheel import table, verdicts
from torch_npu._debug.check.wheel.features import Workaround
from torch_npu._debug.check.wheel.verdicts import DOUBLES, Verdict
from torch_npu._debug.graph_sources import origins_in
from torch_npu_tools.check.kinds import ADVICE, SLOW

# Printing and loss scaling briefly use float64, which is harmless, and the script cannot avoid it.
_HARMLESS_MODULES = ("torch._tensor_str", "torch.amp.grad_scaler")
_chip = cache(_C.chip_name)


def is_judged(name: str, overload: str) -> bool:
    """Return whether the operator that begins now is judged as a whole."""
    operator = full_name(name, overload)
    return table.is_leaf(operator) and not (
        table.is_cast_by_autocast(operator) and torch.is_autocast_enabled("npu")
    )


def _is_harmless() -> bool:
    """Return whether the call comes from those modules, and not from an optimizer that they run."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name = frame.f_globals.get("__name__", "")
        if name in _HARMLESS_MODULES or name.startswith("torch.optim"):
            return name in _HARMLESS_MODULES
    return False


def _shows_later_results(call: Call) -> bool:
    """Return whether the program receives more than the first result, as with `return_indices`."""
    outermost = call.chain()[-1]
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    schema = find_operator(outermost.name, outermost.overload)._schema
    return len(schema.returns) > 1 and all(origins_in(frame) is None for frame in frames)


def _verdict(call: Call, dtype: str, has_launched: bool) -> Verdict | None:
    is_backward = torch._C._current_graph_task_id() >= 0
    uses_rules = not (is_backward and table.is_own_derivative(call.name))
    operator = full_name(call.name, call.overload)
    verdict = verdicts.judge(
        _chip(), operator, call.signatures, dtype, call.workarounds, has_launched, uses_rules
    )
    if verdict is None:
        return None
    if verdict.outcome.endswith("dtype") and is_backward:  # Autograd casts the gradients.
        return None
    if verdict.outcome == "later-dtype" and not _shows_later_results(call):
        return None
    # A fallback of our own is reported already.
    return None if call.fell_back and verdict.severity in (SLOW, ADVICE) else verdict


def _report(findings: Findings, call: Call, verdict: Verdict) -> None:
    if not _is_harmless():
        kind, detail, severity, advice, _ = verdict
        findings.add(kind, call.origin, call.name, detail, severity, advice)


def report_operator(findings: Findings, call: Call, dtype: str, has_launched: bool) -> None:
    """Judge a call that has succeeded. `dtype` is that of its first result."""
    if verdict := _verdict(call, dtype, has_launched):
        _report(findings, call, verdict)
    elif dtype in DOUBLES and all(operand.dtype not in DOUBLES for operand in call.operands):
        _report(findings, call, Verdict("float64", f"It makes a {dtype} tensor.", ADVICE, ""))


def report_collective(findings: Findings, call: Call, workaround: Workaround) -> None:
    """Report a work-around in a collective."""
    _report(findings, call, verdicts.of_collective(workaround))
