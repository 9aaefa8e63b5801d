"""Declares test cases for fused operators, and compares each with a formula in float64.

    @case("npu_swiglu", self=learned(4, 8), dim=0)
    def swiglu(self, dim=-1): ...

The formula gets the same keyword arguments, with floats in float64, and returns the outputs. It
mutates the arguments that the operator mutates. Its gradients come from autograd. For a quantized
output it returns the value before rounding. None, or NaN in a tensor, is not compared.

The cases are in FAMILY/cases_*.py, and test_fused_operators.py runs them.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.ops.narrow_dtypes import Coded, decode, rounding_error

CASES = []
REFUSALS = []
TOLERANCE = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}

_generator = torch.Generator().manual_seed(0)


@dataclass(frozen=True)
class Options:
    chips: tuple[str, ...] = ("A2",)  # the chip families on which it runs: A2, A3, 950
    tolerance: float | None = None  # by default, that of the least precise float argument
    host: tuple[str, ...] = ()  # tensors that stay on the CPU
    random: bool = False  # two calls give different results
    vendor: bool = False  # the vendor check runs it too


DEFAULT = Options()
ON_950 = Options(chips=("950",))
VENDOR = Options(vendor=True)


@dataclass
class Case:
    name: str
    options: Options
    arguments: dict
    formula: Callable | None = None
    message: str = ""
    label: str = field(init=False)

    def __post_init__(self):
        number = sum(case.name == self.name for case in CASES + REFUSALS)
        self.label = f"{self.name}-{number}"

    @property
    def operator(self):
        name, _, overload = self.name.partition(".")
        namespace = torch.ops.npu if hasattr(torch.ops.npu, name) else torch.ops.atb
        return getattr(getattr(namespace, name), overload or "default")

    @property
    def tolerance(self):
        found = [
            TOLERANCE.get(getattr(leaf, "dtype", None), 0) for leaf in tree_leaves(self.arguments)
        ]
        return self.options.tolerance or max(*found, TOLERANCE[torch.float32])

    def on_device(self):
        def move(name):
            device = "cpu" if name in self.options.host else "npu"
            return lambda t: t.detach().to(device, copy=True).requires_grad_(t.requires_grad)

        return {k: tree_map_only(torch.Tensor, move(k), v) for k, v in self.arguments.items()}

    def in_float64(self):
        def widen(t):
            wide = t.detach().to(torch.float64 if t.is_floating_point() else t.dtype, copy=True)
            return wide.requires_grad_(t.requires_grad)

        return tree_map_only(torch.Tensor, widen, self.arguments)


def load_cases(selected=None):
    """Import every FAMILY/cases_NAME.py, or those whose FAMILY or NAME is in `selected`."""
    for path in sorted(Path(__file__).parent.glob("*/cases_*.py"), key=lambda path: path.name):
        family, name = path.parent.name, path.stem.removeprefix("cases_")
        if selected is None or family in selected or name in selected:
            importlib.import_module(f"{__package__}.{family}.{path.stem}")
    return CASES, REFUSALS


def case(operator, options=DEFAULT, /, **arguments):
    def register(formula):
        CASES.append(Case(operator, options, arguments, formula))
        return formula

    return register


def refuses(operator, message, options=DEFAULT, /, **arguments):
    """Declare a call that must raise synchronously, with a matching message."""
    REFUSALS.append(Case(operator, options, arguments, message=message))


def randn(*shape, dtype=torch.float16):
    return torch.randn(shape, generator=_generator).to(dtype)


def learned(*shape, dtype=torch.float32):
    """Return a random tensor that requires grad, so its gradient is compared too."""
    return randn(*shape, dtype=dtype).requires_grad_()


def uniform(low, high, *shape, dtype=torch.float32):
    return (torch.rand(shape, generator=_generator) * (high - low) + low).to(dtype)


def integers(low, high, *shape, dtype=torch.int8):
    return torch.randint(low, high, shape, generator=_generator).to(dtype)


def shuffled(count, dtype=torch.int32):
    return torch.randperm(count, generator=_generator).to(dtype)


def assert_close(got, want, tolerance, what):
    if want is None or not isinstance(got, torch.Tensor):
        assert want is None or got == want, what
        return
    got, dtype = got.detach().cpu(), got.dtype
    if isinstance(want, Coded):
        got, want, dtype = decode(got, want.dtype), want.values, want.dtype
    want = want.detach()
    assert got.shape == want.shape, f"{what} has the shape {got.shape}, not {want.shape}"
    if not want.is_floating_point():
        torch.testing.assert_close(got.long(), want.long(), msg=lambda text: f"{what}: {text}")
        return
    got, want = got.double(), want.double()
    finite = want.nan_to_num(0, 0, 0)
    allowed = tolerance * (finite.abs() + finite.square().mean().sqrt()) + rounding_error(
        finite, dtype
    )
    wrong = ~(((got - want).abs() <= allowed) | (got == want) | want.isnan())
    assert not wrong.any(), (
        f"{what}: {wrong.sum()} of {wrong.numel()} are wrong, "
        f"first at {wrong.nonzero()[0].tolist()}: "
        f"{got[wrong][:4].tolist()} instead of {want[wrong][:4].tolist()}"
    )


def as_results(returned):
    return [] if returned is None else tree_leaves(returned)


def check(case, as_the_vendors=False):
    """Assert that the outputs, the mutated arguments and the gradients match the formula.

    `as_the_vendors` adapts to the vendor's wheel, which marks some non-differentiable outputs as
    requiring grad.
    """
    on_device, reference = case.on_device(), case.in_float64()
    got, want = as_results(case.operator(**on_device)), as_results(case.formula(**reference))
    for index, pair in enumerate(zip(got, want, strict=True)):
        assert_close(*pair, case.tolerance, f"result {index}")
    for name in on_device:
        for pair in zip(tree_leaves(on_device[name]), tree_leaves(reference[name]), strict=True):
            assert_close(*pair, case.tolerance, f"{name} afterwards")

    names = [name for name, value in on_device.items() if getattr(value, "requires_grad", False)]
    if not names:
        return
    roots = [(a, b) for a, b in zip(got, want, strict=True) if getattr(a, "requires_grad", False)]
    roots = [(a, b) for a, b in roots if b is not None][: 1 if as_the_vendors else None]
    grad_outputs = [randn(*root.shape, dtype=root.dtype) for root, _ in roots]
    found = torch.autograd.grad(
        [a for a, _ in roots],
        [on_device[n] for n in names],
        [s.npu() for s in grad_outputs],
        materialize_grads=as_the_vendors,
    )
    wanted = torch.autograd.grad(
        [b for _, b in roots],
        [reference[n] for n in names],
        [s.double() for s in grad_outputs],
        materialize_grads=as_the_vendors,
    )
    for name, *pair in zip(names, found, wanted, strict=True):
        assert_close(*pair, 2 * case.tolerance, f"the gradient of {name}")
