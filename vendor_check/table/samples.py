"""Divides OpInfo's samples into those that the table is made from, and those that test it."""

import itertools
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.ops.opinfo import OPERATORS, on_device

USUAL_DTYPES = (
    *(torch.float32, torch.float16, torch.bfloat16, torch.float64),
    *(torch.int64, torch.int32, torch.uint8, torch.bool, torch.complex64),
)
RARE_DTYPES = (torch.int8, torch.int16, torch.complex128)

_SAMPLES_READ = 90
_MAX_ELEMENTS = 20_000


def pairs(dtypes: tuple[torch.dtype, ...]) -> list[tuple[str, torch.dtype]]:
    """Return the name of each OpInfo entry with each of these dtypes that it takes on the CPU."""
    return [(name, d) for name, op in OPERATORS.items() for d in dtypes if d in op.dtypes]


def _is_small(sample: Any) -> bool:
    leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
    return all(leaf.numel() <= _MAX_ELEMENTS for leaf in leaves if torch.is_tensor(leaf))


def choose(name: str, dtype: torch.dtype, count: int, held_out: bool) -> list[Any]:
    """Return up to `count` evenly spaced samples. Every third is held out, in all dtypes alike."""
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    op = OPERATORS[name]
    # The reference inputs begin with the ordinary samples, of which a unary operator has only one.
    inputs = (op.reference_inputs_func or op.sample_inputs_func)(op, "cpu", dtype, False)
    numbered = enumerate(itertools.islice(inputs, _SAMPLES_READ if count > 4 else 3 * count))
    chosen = [s for number, s in numbered if (number % 3 == 2) == held_out and _is_small(s)]
    return chosen[:: -(-len(chosen) // count) or 1]


def call(
    name: str, function: Callable[..., Any], sample: Any, grad: bool = False, **more: Any
) -> Any:
    """Call the function with the sample's arguments on the NPU."""

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().to("npu").requires_grad_(grad and tensor.dtype.is_floating_point)

    first = tree_map_only(torch.Tensor, moved, sample.input)
    grad = False
    args, kwargs = tree_map_only(torch.Tensor, moved, (sample.args, sample.kwargs))
    return on_device(OPERATORS[name], function, "npu")(first, *args, **kwargs, **more)
