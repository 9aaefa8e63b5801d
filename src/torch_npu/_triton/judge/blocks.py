"""Searches for the largest blocks with which a kernel fits the on-chip buffers."""

import re
from typing import Any

from torch_npu._triton.judge.flags import Options
from torch_npu._triton.judge.frontend import card_ttir, constants_of
from torch_npu._triton.judge.kernel import judge

_BLOCK_NAME = re.compile(r"(?i:block|tile|chunk)|^B[A-Z]{1,2}$")
_SMALLEST_BLOCK = 16
_MAX_TRIES = 12


def blocks_that_fit(source: Any, metadata: Options, soc: str) -> dict[str, int]:
    """Halve the largest block size of an `ASTSource` until it fits, and return those that changed.

    A constant's name tells whether it is a block size. The result is empty if nothing was found.
    """
    from triton.compiler import CompilationError

    sizes = {
        name: value
        for name, value in constants_of(source).items()
        if type(value) is int and _BLOCK_NAME.search(name)
    }
    changes: dict[str, int] = {}
    for _ in range(_MAX_TRIES):
        largest = max(sizes, key=sizes.__getitem__, default="")
        if not largest or sizes[largest] // 2 < _SMALLEST_BLOCK:
            break
        smaller = changes | {largest: sizes[largest] // 2}
        try:
            verdict = judge(card_ttir(source, metadata, smaller), soc, metadata)
        except CompilationError:  # This size is tied to another, or to a `static_assert`.
            del sizes[largest]
            continue
        if verdict.accepted and not verdict.tight:
            return smaller
        if not (verdict.accepted or any(problem.overflow for problem in verdict.problems)):
            break
        changes = smaller
        sizes |= smaller
    return {}
