"""The OpInfo samples on which the table is tested."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from tests.ops.opinfo import OPERATORS
from vendor_check.table import samples

PAIRS = samples.pairs(samples.USUAL_DTYPES)

_SAMPLES_PER_PAIR = 8


def steps(name: str, dtype: torch.dtype) -> list[Callable[[], Any]]:
    chosen = samples.choose(name, dtype, _SAMPLES_PER_PAIR, held_out=True)
    return [partial(samples.call, name, OPERATORS[name], sample) for sample in chosen]
