"""Reads the generated tables. docs/vendor-check.md says how they are made and what they hold."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torch_npu._debug.check.wheel.features import Features

FOLDER = Path(__file__).with_name("tables")
# Each table, and the chip on which it is made. The A3 has the A2's cores.
CHIPS = {"Ascend910": "Ascend910B3", "Ascend950": "Ascend950DT", "Ascend310": "Ascend310P3"}

_COMPOSITE_KEYS = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)
# Operators of other namespaces belong to the program, which brings their kernels along.
_KNOWN_NAMESPACES = ("aten::", "npu::", "torchvision::")
SPARSE_KEYS = ("SparsePrivateUse1", "SparseCsrPrivateUse1")


class Condition(NamedTuple):
    feature: str
    values: tuple[str, ...]
    is_negated: bool = False

    @classmethod
    def parse(cls, text: str) -> "Condition":
        feature, verb, values = text.split()
        return cls(feature, tuple(values.split("|")), verb == "!=")

    def holds(self, features: Features) -> bool:
        return (features.get(self.feature) in self.values) != self.is_negated

    def __str__(self) -> str:
        return f"{self.feature} {'!=' if self.is_negated else '='} {'|'.join(self.values)}"


class Rule(NamedTuple):
    """What the wheel does when all the conditions hold."""

    outcome: str  # One of: cpu, raises, crashes, dtype, later-dtype, unjudged, ai-cpu.
    subject: str  # The aclnn entry that is concerned, or a result's dtype here and there.
    conditions: tuple[Condition, ...] = ()


class Behaviour(NamedTuple):
    """What is known of one operator."""

    rules: tuple[Rule, ...] = ()
    # The causes of our work-arounds that the wheel gets past too, by a route of its own.
    copes_with: frozenset[str] = frozenset()

    def first_rule(self, features: Features) -> Rule | None:
        matching = (r for r in self.rules if all(c.holds(features) for c in r.conditions))
        return next(matching, None)


@cache
def _read(name: str) -> Any:
    return json.loads((FOLDER / f"{name}.json").read_text())


@cache
def _vendor_kernels(key: str = "PrivateUse1") -> frozenset[str]:
    return frozenset(_read("kernels")[key])


def _has_kernel(operator: str, *keys: str) -> bool:
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(operator, key) for key in keys)


@cache
def is_leaf(operator: str) -> bool:
    """Return whether a call is judged as a whole, since the adapters may take different routes.

    Any other operator is one of torch's composites, and makes the same inner calls under both.
    """
    if not operator.startswith(_KNOWN_NAMESPACES):
        return False
    is_composite = _has_kernel(operator, *_COMPOSITE_KEYS)
    is_ours = _has_kernel(operator, "PrivateUse1", "AutogradPrivateUse1", *SPARSE_KEYS)
    return not is_composite or is_ours or operator in _vendor_kernels()


@cache
def is_cast_by_autocast(operator: str) -> bool:
    """Return whether autocast calls the operator again, with the dtypes that count."""
    return _has_kernel(operator, "AutocastPrivateUse1")


@cache
def is_own_derivative(name: str) -> bool:
    """Return whether each adapter computes this step of the backward pass in a way of its own.

    That holds if the step reads something opaque that its forward operator saved, and if the
    forward operator is one of torch's composites, whose parts the wheel may differentiate.
    """
    reads_opaque = re.search(r"(max_pool|dropout|log_sigmoid)\w*_backward", name)
    if name.startswith("npu::") or (reads_opaque and name in _vendor_kernels()):
        return True
    forward = name.removesuffix("_backward")
    is_derivative = forward != name and torch._C._dispatch_has_kernel(forward)
    return is_derivative and _has_kernel(forward, "CompositeImplicitAutograd")


def sparse_rule(operator: str, layouts: set[str]) -> Rule | None:
    """Return what the wheel does with sparse operands if it has no kernel for their layout."""
    if not layouts or _has_kernel(operator, *_COMPOSITE_KEYS):
        return None
    is_coo = layouts == {"Sparse"}
    if operator in _vendor_kernels(SPARSE_KEYS[0 if is_coo else 1]):
        return None
    return Rule("raises", "", (Condition("operands.layout", ("sparse",)),))


@cache
def behaviour(chip: str, operator: str) -> Behaviour:
    """Return what the table for the chip says. Failing that, tell it from the list of kernels."""
    row = _read(chip[: len("Ascend910")]).get(operator)
    if row is not None:
        rules = (
            Rule(outcome, subject, tuple(map(Condition.parse, conditions)))
            for outcome, subject, *conditions in row["rules"]
        )
        return Behaviour(tuple(rules), frozenset(row.get("copes", ())))
    if operator in _vendor_kernels():
        return Behaviour()
    if operator.startswith("npu::"):  # A private one is a step of a function that both have.
        return Behaviour(() if operator.startswith("npu::_") else (Rule("raises", ""),))
    if _has_kernel(operator, *_COMPOSITE_KEYS) or operator in _vendor_kernels(SPARSE_KEYS[0]):
        return Behaviour()
    return Behaviour((Rule("cpu" if _has_kernel(operator, "CPU") else "raises", ""),))
