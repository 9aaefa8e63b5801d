"""Runs PyTorch's operator database under whichever adapter is installed.

python -m vendor_check.opinfo REPORT, with NPU_EMU_TRACE set.
"""

import json
import os
import re
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tests.ops.opinfo import OPERATORS, has_values, on_device, samples
from tests.support import on_npu, with_gradients

SAMPLES = 12
SECONDS = 60


def check(op: Any) -> None:
    """Raise unless float32 values and gradients are the CPU's."""
    grad = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    for sample in samples(op, torch.float32, SAMPLES, grad):
        arguments = (sample.input, *sample.args), sample.kwargs
        want = with_gradients(on_device(op, op, "cpu"), *arguments)
        got = with_gradients(on_device(op, op, "npu"), *on_npu(arguments))
        got = tree_map_only(torch.Tensor, torch.Tensor.cpu, got)
        if not has_values(op, sample):
            got, want = tree_map_only(torch.Tensor, torch.zeros_like, (got, want))
        for ours, theirs in zip(got, want, strict=True):
            if ours is not None or theirs is not None:
                torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3, equal_nan=True)


def work(operators: list[Any], journal: Path) -> None:
    """Check entries until one fails, after which the vendor's adapter may be unusable."""
    with open(os.environ["NPU_EMU_TRACE"], "a+") as trace, journal.open("a", buffering=1) as notes:
        for op in operators:
            print(json.dumps([op.full_name, "crashed or hung", []]), file=notes)
            trace.truncate(0)
            signal.alarm(SECONDS)
            error = ""
            try:
                check(op)
            except Exception as failure:
                error = f"{type(failure).__name__}: {' '.join(str(failure).split())[:300]}"
            trace.seek(0)
            entries = set(
                re.findall(r'"call":"aclnn(\w+)GetWorkspaceSize","result":0', trace.read())
            )
            print(json.dumps([op.full_name, error, sorted(entries)]), file=notes)
            if error:
                return


def main() -> None:
    warnings.simplefilter("ignore")
    operators = [op for op in OPERATORS.values() if torch.float32 in op.dtypes]
    report = Path(sys.argv[1])
    journal = report.with_suffix(".journal")
    outcomes: dict[str, dict[str, Any]] = {}
    while left := [op for op in operators if op.full_name not in outcomes]:
        # This process never uses the device, so its forked children can.
        if (child := os.fork()) == 0:
            try:
                work(left, journal)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        rows = map(json.loads, journal.read_text().splitlines())
        outcomes = {name: {"error": error, "entries": entries} for name, error, entries in rows}
    report.write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
