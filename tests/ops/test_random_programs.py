"""Seeded programs that read and write overlapping windows of a few buffers, against the CPU.

Every value is a small integer, which every dtype holds exactly, so the results must be equal.
"""

import random
from contextlib import nullcontext
from dataclasses import dataclass

import pytest
import torch

from torch_npu._compiler.scopes import lazy_fusion

SIDE, WINDOW = 7, 3
LIMIT = 9
FLOATS = [torch.float32, torch.float32, torch.float16, torch.bfloat16]
DTYPES = [*FLOATS, torch.float64, torch.int16, torch.int32, torch.int64]

FUNCTIONS = {
    "difference": lambda a, b, n: a - b,
    "product": lambda a, b, n: a * b + n,
    "affine": lambda a, b, n: n - a * 2,
    "larger": lambda a, b, n: torch.maximum(a.abs(), -b),
    "choice": lambda a, b, n: torch.where(a > n, a, b.relu()),
    "broadcast": lambda a, b, n: a + b[:1] * b[1, 1],
    "snapshot": lambda a, b, n: a.clone(),
    "row sums": lambda a, b, n: b + a.sum(1, keepdim=True),
    "running sum": lambda a, b, n: a.cumsum(n % 2),
    "sorted": lambda a, b, n: a.sort(n % 2).values,
    "rolled": lambda a, b, n: a.roll(n, 0).flip(1).tril(),
    "gathered": lambda a, b, n: a.gather(0, b.long() % WINDOW),
    "joined": lambda a, b, n: torch.cat([a[:1], b[1:]]),
}

# Each write receives a value that already has its target's dtype.
WRITES = {
    "copy": lambda target, value, n: target.copy_(value),
    "add": lambda target, value, n: target.add_(value, alpha=n),
    "multiply": lambda target, value, n: target.mul_(value),
    "out": lambda target, value, n: torch.sub(value, n, out=target),
    "fill": lambda target, value, n: target.masked_fill_(value > 0, n),
    "row": lambda target, value, n: target[n % WINDOW].fill_(n),
}


@dataclass(frozen=True)
class Window:
    buffer: int
    row: int
    column: int
    stride: int
    transposed: bool

    def of(self, buffers):
        rows = buffers[self.buffer][self.row :: self.stride][:WINDOW]
        view = rows[:, self.column : self.column + WINDOW]
        return view.t() if self.transposed else view


@dataclass(frozen=True)
class Step:
    function: str
    operands: tuple  # windows, or the indices of earlier steps
    number: int
    write: str | None
    target: Window


def draw_program(seed, dtypes, length, writes=tuple(WRITES)):
    rng = random.Random(seed)
    choices = [rng.choice(dtypes)] * 3 * len(dtypes) + dtypes
    generator = torch.Generator().manual_seed(seed)
    buffers = [
        torch.randint(-LIMIT, LIMIT, (SIDE, SIDE), generator=generator).to(rng.choice(choices))
        for _ in range(3)
    ]
    windows = [
        Window(rng.randrange(3), rng.randrange(3), rng.randrange(5), rng.choice([1, 2]), i % 3 == 0)
        for i in range(6)
    ]
    steps = [
        Step(
            rng.choice(list(FUNCTIONS)),
            tuple(rng.choices([*windows, *range(i)[-4:]], k=2)),
            rng.randint(-2, 3),
            rng.choice([None, None, *writes]),
            rng.choice(windows),
        )
        for i in range(length)
    ]
    return buffers, steps


def run(steps, buffers):
    """Mutate the buffers and return some intermediate values. The others are freed early."""
    values = {}
    for i, step in enumerate(steps):
        a, b = (values[x] if isinstance(x, int) else x.of(buffers) for x in step.operands)
        values[i] = FUNCTIONS[step.function](a, b, step.number).clamp(-LIMIT, LIMIT)
        if step.write:
            target = step.target.of(buffers)
            WRITES[step.write](target, values[i].to(target.dtype), step.number)
            target.clamp_(-LIMIT, LIMIT)
        if i >= 4 and i % 3:
            del values[i - 4]
    return list(values.values())


def check(steps, buffers, run_on_device, calls=1):
    on_device = [buffer.npu() for buffer in buffers]
    got = [run_on_device(on_device) for _ in range(calls)]
    want = [run(steps, buffers) for _ in range(calls)]
    torch.testing.assert_close(
        [got, on_device],
        [want, buffers],
        rtol=0,
        atol=0,
        check_device=False,
        msg=lambda text: "\n".join([text, *map(str, steps)]),
    )


@pytest.mark.parametrize(
    ("scope", "dtypes"), [(nullcontext, DTYPES), (lazy_fusion, FLOATS)], ids=["eager", "lazy"]
)
def test_programs_give_the_cpus_values(scope, dtypes):
    for seed in range(150):
        buffers, steps = draw_program(seed, dtypes, length=16)

        def in_scope(tensors, steps=steps):
            with scope():
                return run(steps, tensors)

        check(steps, buffers, in_scope)


@pytest.mark.parametrize("seed", range(3))
def test_compiled_programs_give_the_cpus_values(seed):
    torch.compiler.reset()
    traceable = [write for write in WRITES if write != "out"]  # Dynamo takes no strided out=
    buffers, steps = draw_program(seed, DTYPES, length=6, writes=traceable)
    compiled = torch.compile(
        lambda tensors: run(steps, tensors), backend="npugraph_ex", fullgraph=True
    )
    # A replay overwrites the results of the one before it.
    check(steps, buffers, lambda tensors: [t.clone() for t in compiled(tensors)], calls=4)
