"""Reports the verdict on an operator, unless the circumstances of the call make it moot."""

import sys
import traceback
from functools import cache

import torch

from torch_npu import _C
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.operators import Call, Operand, find_operator, full_name
from torch_npu._debug.check.wheel import table, verdicts
from torch_npu._debug.check.wheel.features import Workaround
from torch_npu._debug.check.wheel.verdicts import DOUBLES, Verdict
from torch_npu._debug.graph_sources import origins_in
from torch_npu_tools.check.kinds import ADVICE, SLOW

# Printing and loss scaling briefly use float64, which is harmless, and the script cannot avoid it.
_HARMLESS_MODULES = ("torch._tensor_str", "torch.amp.grad_scaler")
_chip = cache(_C.chip_name)
# The storages of float64 tensors that would be float32 under the vendor's wheel.
_narrowed: set[int] = set()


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


def _verdict(call: Call, dtype: str, has_launched: bool, is_backward: bool) -> Verdict | None:
    uses_rules = not (is_backward and table.is_own_derivative(call.name))
    operator = full_name(call.name, call.overload)
    return verdicts.judge(
        _chip(), operator, call.signatures, dtype, call.workarounds, has_launched, uses_rules
    )


def _is_moot(verdict: Verdict, call: Call, is_backward: bool) -> bool:
    if verdict.outcome.endswith("dtype") and is_backward:  # Autograd casts the gradients.
        return True
    if verdict.outcome == "later-dtype" and not _shows_later_results(call):
        return True
    return call.fell_back and verdict.severity in (SLOW, ADVICE)  # That is reported already.


def _addresses_of_doubles(tensors: list[Operand]) -> set[int]:
    return {tensor.address for tensor in tensors if tensor.dtype in DOUBLES}


def _report(findings: Findings, call: Call, verdict: Verdict) -> None:
    if not _is_harmless():
        kind, detail, severity, advice, _ = verdict
        findings.add(kind, call.origin, call.name, detail, severity, advice)


def report_operator(
    findings: Findings, call: Call, outputs: list[Operand], has_launched: bool
) -> None:
    """Judge a call that has succeeded."""
    given, made = _addresses_of_doubles(call.operands), _addresses_of_doubles(outputs)
    if given and given <= _narrowed:  # The wheel would make another call, in float32.
        _narrowed.update(made)
        return
    dtype = outputs[0].dtype if outputs else ""
    is_backward = torch._C._current_graph_task_id() >= 0
    verdict = _verdict(call, dtype, has_launched, is_backward)
    if verdict and verdict.kind == "float64":
        _narrowed.update(made)
    else:
        _narrowed.difference_update(made - given)
    if verdict is None and made and not given:
        verdict = Verdict("float64", "It makes a tensor of double precision.", ADVICE, "")
    if verdict and not _is_moot(verdict, call, is_backward):
        _report(findings, call, verdict)


def report_collective(findings: Findings, call: Call, workaround: Workaround) -> None:
    """Report a work-around in a collective."""
    _report(findings, call, verdicts.of_collective(workaround))
