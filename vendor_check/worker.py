"""Runs the operator cases and the models under whichever adapter is installed.

python -m vendor_check.worker REPORT, with NPU_EMU_TRACE set.
"""

import json
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.ops import harness
from vendor_check.models import MODELS, check_model
from vendor_check.operators import Case, all_cases

Calls = list[dict[str, Any]]


def trace_size() -> int:
    torch.get_device_module("npu").synchronize()
    return os.path.getsize(os.environ["NPU_EMU_TRACE"])


def planned_calls(start: int, end: int) -> Calls:
    with open(os.environ["NPU_EMU_TRACE"], "rb") as trace:
        trace.seek(start)
        records = map(json.loads, trace.read(end - start).splitlines())
    return [record for record in records if record["call"].endswith("GetWorkspaceSize")]


def evaluate(function: Callable[..., Any], arguments: Any, device: str) -> tuple[list[Any], Calls]:
    """Return the outputs and gradients, and the aclnn calls that computed them."""

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().to(device, copy=True).requires_grad_(tensor.requires_grad)

    arguments = tree_map_only(torch.Tensor, moved, arguments)
    inputs = [leaf for leaf in tree_leaves(arguments) if getattr(leaf, "requires_grad", False)]
    start = trace_size()
    results = tree_leaves(function(*arguments))
    if inputs:
        # Use the output as its own upstream gradient, so that no further operator runs.
        results += torch.autograd.grad(results[0], inputs, results[0].detach())
    calls = planned_calls(start, trace_size())
    return [result.detach().cpu() for result in results], calls


def check_case(case: Case) -> Calls:
    got, calls = evaluate(case.function, case.arguments, "npu")
    want, _ = evaluate(case.reference or case.function, case.arguments, "cpu")
    if case.random:
        got, want = ([torch.zeros_like(tensor) for tensor in side] for side in (got, want))
    tolerance = 2e-3 if got[0].dtype.itemsize > 2 else 2e-2
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance)
    return calls


def check_fused(case: Any) -> Calls:
    start = trace_size()
    harness.check(case, as_the_vendors=True)
    return planned_calls(start, trace_size())


def outcome(check: Callable[[], Calls | None]) -> dict[str, Any]:
    try:
        return {"calls": check() or []}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"}


def main() -> None:
    warnings.simplefilter("ignore")
    report = {name: outcome(partial(check_case, case)) for name, case in all_cases().items()}
    fused = [case for case in harness.load_cases()[0] if case.options.vendor]
    report |= {case.label: outcome(partial(check_fused, case)) for case in fused}
    report |= {name: outcome(partial(check_model, name)) for name in MODELS}
    Path(sys.argv[1]).write_text(json.dumps(report))


if __name__ == "__main__":
    main()
