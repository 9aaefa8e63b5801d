"""Decides whether a kernel's results agree with aclnn's.

No fixed tolerance would do. A sum may cancel to nothing but its rounding errors, and the last bit
of a value may decide a comparison. So each value carries a bound on how far a correct kernel may be
from it, which is found by moving each operand to the ends of its own bound.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_npu._inductor.triton.evaluator import FUNCTIONS, Evaluator

_EPSILON = torch.finfo(torch.float32).eps
_LARGEST = torch.finfo(torch.float32).max
# A card may flush smaller results to 0.
_TINY = torch.finfo(torch.float32).tiny
# The relative and the absolute error that each function may add. The others are exact.
_ERRORS = {
    **dict.fromkeys(("add", "sub", "mul", "square", "fma"), (4 * _EPSILON, _TINY)),
    **dict.fromkeys(("truediv", "div_rn", "reciprocal", "sqrt", "rsqrt"), (16 * _EPSILON, _TINY)),
    **dict.fromkeys(("exp", "exp2", "pow"), (2e-5, _TINY)),
    **dict.fromkeys(("atan", "cos", "erf", "log", "log1p", "log2"), (2e-5, 2e-6)),
    **dict.fromkeys(("sigmoid", "sin", "tan", "tanh"), (2e-5, 2e-6)),
}


class UnusableKernelError(Exception):
    """Says why a kernel must be replaced."""


class _Estimate(NamedTuple):
    value: Tensor
    error: Tensor | None = None

    def extremes(self, error: Tensor) -> list[Tensor]:
        value = self.value
        if value.dtype == torch.bool:
            return [value ^ (error > 0)]
        if not value.is_floating_point():
            steps = error.clamp_max(2**30).ceil().to(value.dtype)
            return [value - steps, value + steps]
        # An attention mask adds the most negative number, which must not become infinite here.
        ends = (value - error, value + error)
        return [torch.where(value.isfinite(), x.clamp(-_LARGEST, _LARGEST), value) for x in ends]


def _distance(first: Tensor, second: Tensor) -> Tensor:
    if not first.is_floating_point():
        return torch.maximum((first.float() - second.float()).abs(), (first != second).float())
    is_same = (first == second) | (first.isnan() & second.isnan())
    difference = (first.float() - second.float()).abs().nan_to_num(math.inf, math.inf)
    return difference.masked_fill(is_same, 0)


def _magnitude(value: Tensor) -> Tensor:
    return value.float().abs().nan_to_num(0, 0)


def _widened(estimate: _Estimate, error: Tensor) -> _Estimate:
    return _Estimate(estimate.value, error if estimate.error is None else estimate.error + error)


def _rounded(estimate: _Estimate, relative: float, absolute: float) -> _Estimate:
    return _widened(estimate, _magnitude(estimate.value) * relative + absolute)


def _propagate(function: Callable[..., Tensor], *operands: _Estimate) -> _Estimate:
    values = [operand.value for operand in operands]
    result = _Estimate(function(*values))
    for place, operand in enumerate(operands):
        if operand.error is not None:
            ends = operand.extremes(operand.error)
            moved = [function(*values[:place], end, *values[place + 1 :]) for end in ends]
            distances = [_distance(result.value, value) for value in moved]
            result = _widened(result, torch.maximum(distances[0], distances[-1]))
    return result


class Verifier(Evaluator):
    """Evaluates a kernel's formula with error bounds, and compares instead of storing."""

    def constant(self, value: Any, dtype: torch.dtype) -> _Estimate:
        return _Estimate(super().constant(value, dtype))

    index = constant

    def load(self, tensor: Tensor, index: Any, strides: Any, *masks: Any) -> _Estimate:
        return _Estimate(super().load(tensor, index, strides, *(mask.value for mask in masks)))

    def apply(self, name: str, *operands: Any) -> _Estimate:
        result = _propagate(FUNCTIONS[name], *operands)
        if name == "mul" and all(operand.error is not None for operand in operands):
            result = _widened(result, (operands[0].error * operands[1].error).nan_to_num(math.inf))
        is_exact = name not in _ERRORS or not result.value.is_floating_point()
        return result if is_exact else _rounded(result, *_ERRORS[name])

    def cast(self, value: Any, dtype: torch.dtype) -> _Estimate:
        if dtype == value.value.dtype or (dtype == torch.float32 and value.value.itemsize == 2):
            return _Estimate(value.value.to(dtype), value.error)
        result = _propagate(lambda x: x.to(dtype), value)
        return self.reload(result, dtype) if dtype.is_floating_point else result

    def reload(self, value: Any, dtype: torch.dtype) -> _Estimate:
        limits = torch.finfo(dtype)
        return _rounded(value, limits.eps / 2, limits.tiny)

    def masked(self, mask: Any, value: Any, other: Any) -> _Estimate:
        return _propagate(partial(super().masked, other=other), mask, value)

    def reduce(self, kind: str, value: Any) -> _Estimate:
        reduce = partial(super().reduce, kind)
        if kind != "sum" or not value.value.is_floating_point():
            return _propagate(reduce, value)
        # The rounding errors of a sum depend on its order, and add up like a random walk.
        count = math.prod(len(self.ranges[axis]) for axis in self.reduced)
        terms = _rounded(value, _EPSILON * (16 + math.sqrt(count)), 0)
        return _Estimate(reduce(terms.value), reduce(terms.error))

    def finish(self) -> None:
        """Raise UnusableKernelError if an element that the kernel stored is beyond its bound."""
        for found, _, value in self.stores.values():
            expected, error = self.cast(value, found.dtype)
            distance = _distance(found, expected)
            excess = distance.masked_fill(distance <= (0 if error is None else error), 0)
            if difference := excess.max().item():
                raise UnusableKernelError(f"differs from aclnn's result by {difference:.3g}.")
