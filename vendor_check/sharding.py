"""Checks that DTensor can shard each of our operators for which the vendor's wheel has a rule.

Run as a program under that wheel, it prints the operators for which importing it adds a rule.
"""

import importlib
from functools import reduce
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from vendor_check.environment import run_on_emulator


def _propagator_tables() -> list[dict[Any, Any]]:
    propagator = DTensor._op_dispatcher.sharding_propagator
    return [
        dict(propagator.op_to_rules),
        dict(propagator.op_strategy_funcs),
        dict(propagator.op_single_dim_strategy_funcs),
    ]


def _print_added_rules() -> None:
    def tables() -> list[dict[Any, Any]]:
        return [*_propagator_tables(), dict(DTensor._op_dispatcher._custom_op_handlers)]

    before = tables()
    importlib.import_module("torch_npu.distributed.tensor")
    for old, new in zip(before, tables(), strict=True):
        for operator, rule in new.items():
            if old.get(operator) is not rule:
                print("rule:", operator)


def _is_sharded(operator: Any) -> bool:
    """Return whether DTensor can do more with the operator than run it on replicated tensors."""
    from torch_npu.distributed._dtensor import collective_matmul
    from torch_npu.distributed._sharding.rules import has_rule

    return (
        # DTensor sees only the parts of a composite.
        operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
        or any(operator in table for table in (*_propagator_tables(), collective_matmul.HANDLERS))
        or has_rule(operator)
    )


def report_missing_rules(vendor_python: str) -> bool:
    """Print how the vendor's rules compare with ours, and return whether we lack any."""
    output = run_on_emulator(
        vendor_python, "-m", "vendor_check.sharding", TORCH_DEVICE_BACKEND_AUTOLOAD="0"
    )
    names = sorted({line.split()[1] for line in output.splitlines() if line.startswith("rule: ")})
    if not names:
        raise SystemExit(f"The vendor's wheel registered no DTensor rule:\n{output}")
    absent, missing = [], []
    for name in names:
        try:
            operator = reduce(getattr, name.split("."), torch.ops)
        except AttributeError:
            absent.append(name)
            continue
        if not _is_sharded(operator):
            missing.append(name)
    print(f"The vendor's wheel has DTensor rules for {len(names)} operators.")
    print(f"We lack {len(absent)} of these operators:", *absent)
    for name in missing:
        print(f"{name} has a DTensor rule in the vendor's wheel, but none in ours")
    return bool(missing)


if __name__ == "__main__":
    _print_added_rules()
