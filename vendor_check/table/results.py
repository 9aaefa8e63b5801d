"""The result of one call under either adapter."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from vendor_check.table.isolation import synchronize

CRASH = "The process crashed"


class Result(NamedTuple):
    error: str = ""
    dtypes: list[str] = []  # noqa: RUF012
    ai_cpu_entry: str = ""


def dtypes_of(results: Any) -> list[str]:
    """Return the dtype of each tensor among the results, and "" for anything else."""
    return [
        str(leaf.dtype).removeprefix("torch.") if torch.is_tensor(leaf) else ""
        for leaf in tree_leaves(results)
    ]


def attempt(action: Callable[[], Any]) -> Result:
    try:
        results = action()
        synchronize()
    except Exception as error:
        return Result(f"{type(error).__name__}: {' '.join(str(error).split())[:500]}")
    return Result(dtypes=dtypes_of(results))


def with_other_dtype(vendor: list[str], ours: list[str]) -> list[int]:
    """Return the positions of the results whose dtypes differ."""
    pairs = enumerate(zip(vendor, ours, strict=False))
    return [position for position, (theirs, own) in pairs if theirs and own and theirs != own]
