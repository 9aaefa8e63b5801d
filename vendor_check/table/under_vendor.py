"""The steps that run under the vendor's wheel."""

import os
import re
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from vendor_check.table import calls
from vendor_check.table.calls import StoredCall
from vendor_check.table.isolation import BrokenDevice, is_device_broken, map_isolated
from vendor_check.table.results import CRASH, Result, attempt


def _has_kernel(operator: str, key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(operator, key)


def kernels() -> dict[str, list[str]]:
    """Return, by dispatch key, the operators that the wheel implements itself."""
    names = torch._C._dispatch_get_all_op_names()
    aten = sorted(name for name in names if name.startswith("aten::"))
    found = {
        key: [name for name in aten if _has_kernel(name, key)]
        for key in ("PrivateUse1", "SparsePrivateUse1", "SparseCsrPrivateUse1")
    }
    derivatives = [name for name in aten if _has_kernel(name, "AutogradPrivateUse1")]
    fused = [name for name in names if name.startswith("npu::")]
    return found | {"PrivateUse1": sorted({*found["PrivateUse1"], *derivatives, *fused})}


def _call(call: StoredCall) -> Any:
    operator, positional, named = calls.bind(call)
    results = operator(*positional, **named)
    # Our adapter never makes the calls of a derivative that is the wheel's own.
    if call.operator.startswith("aten::") and _has_kernel(call.operator, "AutogradPrivateUse1"):
        root = tree_leaves(results)[0]
        if getattr(root, "grad_fn", None):
            root.backward(root.detach())
    return results


def replay(stored: list[StoredCall]) -> list[Result]:
    """Return the result of each call. NPU_EMU_TRACE must be set."""
    with open(os.environ["NPU_EMU_TRACE"], "a+") as trace:

        def run(call: StoredCall) -> Result:
            trace.truncate(0)
            result = attempt(lambda: _call(call))
            if result.error and is_device_broken():
                raise BrokenDevice(Result(CRASH))
            trace.seek(0)
            marked = next((line for line in trace if '"core":"AI_CPU"' in line), "")
            entry = re.search(r"(aclnn\w+)GetWorkspaceSize", marked)
            return result._replace(ai_cpu_entry=entry[1] if entry else "")

        return map_isolated(run, stored, Result(CRASH))


def run_held_out() -> list[list[Result]]:
    """Return the result of each held-out sample. A crash ends those of its entry and dtype."""
    from vendor_check.table.held_out import PAIRS, steps

    def run(pair: Any) -> list[Result]:
        results = []
        for step in steps(*pair):
            results.append(attempt(step))
            if results[-1].error and is_device_broken():
                raise BrokenDevice(results)
        return results

    return map_isolated(run, PAIRS, [])
