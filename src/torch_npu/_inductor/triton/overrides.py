"""The operations that are written in another way for Huawei's compiler than for a GPU."""

from typing import Any

import torch
from torch._inductor.codegen import triton
from torch._inductor.virtualized import V, ops

from torch_npu._inductor.triton.axes import Expr
from torch_npu._inductor.triton.steps import conditions_of_mask


class Printer(triton.TritonPrinter):
    def _print_Integer(self, expr: Expr) -> str:
        # Triton would make some of these unsigned.
        return f"tl.full([], {expr}, tl.int64)" if expr >= 2**31 else str(expr)


def _noted(value: Any, index: Expr) -> Any:
    if V.kernel.is_small(index):
        V.kernel.small_values.add(value)
    return value


def _is_small(value: Any) -> bool:
    if getattr(value, "dtype", None) not in (torch.int32, torch.int64):
        return False
    bounds = value.bounds
    return value in V.kernel.small_values or bool(-(2**31) <= bounds.lower <= bounds.upper < 2**31)


def _comparison(symbol: str) -> Any:
    """Compare indices as int32, since the A2 compares int64 one element at a time."""

    def compare(a: Any, b: Any) -> str:
        cast = ".to(tl.int32)" if _is_small(a) and _is_small(b) else ""
        return f"{a}{cast} {symbol} {b}{cast}"

    return staticmethod(compare)


class Overrides(triton.TritonKernelOverrides):
    eq = _comparison("==")
    ne = _comparison("!=")
    lt = _comparison("<")
    le = _comparison("<=")
    gt = _comparison(">")
    ge = _comparison(">=")

    @classmethod
    def index_expr(cls, expr: Expr, dtype: torch.dtype) -> Any:
        return _noted(super().index_expr(expr, dtype), expr)

    @classmethod
    def value_expr(cls, expr: Expr, dtype: torch.dtype) -> Any:
        return _noted(super().value_expr(expr, dtype), expr)

    @staticmethod
    def masked(mask: Any, body: Any, other: Any) -> Any:
        with V.kernel.restricted(conditions_of_mask(body, V.kernel.plan.axes)):
            value = body()
        return ops.where(mask, value, ops.constant(other, value.dtype)).value

    @staticmethod
    def neg(x: Any) -> str:
        # Triton subtracts from 0, which never gives -0.0.
        return f"{x} * -1" if x.dtype.is_floating_point else f"-{x}"

    @staticmethod
    def sign(x: Any) -> str:
        return f"({x} > 0).to({x}.dtype) - ({x} < 0).to({x}.dtype)"
