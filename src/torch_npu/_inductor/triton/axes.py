"""Splits the loops of fused nodes into common axes, in which their indices are affine.

Inductor would flatten the loops, and recover each index with `%` and `//`. Huawei's compiler loads
such a tile one element at a time.

A loop boundary is described by a "cut": the number of iterations of all the loops inside it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, cmp_to_key
from itertools import pairwise
from typing import Any

import sympy
from torch._inductor.utils import sympy_index_symbol, sympy_product
from torch._inductor.virtualized import V
from torch.utils._sympy.functions import FloorDiv, Identity, ModularIndexing

Expr = Any  # sympy has no type annotations.


def hint(size: Expr) -> int:
    """Return a size's value in the traced call. It must influence nothing but speed."""
    return int(V.graph.sizevars.optimization_hint(size))


def _quotient(size: Expr, divisor: Expr) -> Expr | None:
    """Return the quotient if the division is known to be exact."""
    if (quotient := size / divisor).is_integer:
        return quotient
    if quotient.is_number:
        return None
    if (quotient := sympy.cancel(quotient)).is_integer:
        return quotient
    if V.graph.sizevars.statically_known_multiple_of(size, divisor):
        return V.graph.sizevars.simplify(FloorDiv(size, divisor))
    return None


def _plain(index: Expr) -> Expr:
    return sympy.sympify(index).replace(Identity, lambda operand: operand)


@dataclass(frozen=True)
class Space:
    """The iterations of a kernel: `reduced` of them for each of `parallel` results."""

    parallel: Expr
    reduced: Expr

    @staticmethod
    def of(nodes: Sequence[Any]) -> "Space":
        return Space(*max(nodes, key=lambda node: node.is_reduction()).group[1])

    def loops(self, node: Any) -> Iterator[tuple[Expr, Expr, Expr]]:
        """Yield the variable, the size and the inner cut of each loop, from the innermost."""
        runs_for_each_result = tuple(node.group[1]) == (self.parallel, 1)
        cut = self.reduced if runs_for_each_result else sympy.S.One
        for variable, size in reversed(node._body.var_ranges.items()):
            size = V.graph.sizevars.simplify(size)
            yield variable, size, cut
            cut *= size


def _periods(node: Any, variable: Expr) -> Iterator[Expr]:
    """Yield the numbers of a loop's iterations after which a `%` wraps or a `//` steps."""
    for index in node._body.indexing_exprs.values():
        for division in index.atoms(FloorDiv, ModularIndexing):
            dividend, divisor, *modulus = division.args
            if step := _plain(dividend).expand().coeff(variable):
                for period in (divisor, divisor * sympy_product(modulus)):
                    if iterations := _quotient(period, step):
                        yield iterations


def _chain(cuts: Iterable[Expr]) -> list[Expr] | None:
    """Sort the cuts, if each then divides the next."""
    distinct = {V.graph.sizevars.simplify(cut): cut for cut in cuts}
    ordered = sorted(distinct.values(), key=cmp_to_key(lambda a, b: -1 if _quotient(b, a) else 1))
    return ordered if all(_quotient(outer, inner) for inner, outer in pairwise(ordered)) else None


def _cuts_of(node: Any, space: Space) -> list[Expr]:
    loops = list(space.loops(node))
    cuts = [cut * size for _, size, cut in loops]
    for variable, size, cut in loops:
        for period in _periods(node, variable):
            if period.is_nonnegative and _quotient(size, period):
                cuts = _chain([*cuts, cut * period]) or cuts
    return cuts


@dataclass(frozen=True)
class Axes:
    """The loops that all nodes of a kernel share. The reduced ones are innermost."""

    space: Space
    cuts: tuple[Expr, ...]  # From 1 to the number of all iterations.

    @staticmethod
    def of(nodes: Sequence[Any]) -> "Axes | None":
        """Return None if the nodes divide their iterations in ways that do not nest."""
        space = Space.of(nodes)
        cuts = [cut for node in nodes for cut in _cuts_of(node, space)]
        chain = _chain([*cuts, space.reduced, sympy.S.One])
        return Axes(space, tuple(chain)) if chain else None

    @cached_property
    def sizes(self) -> dict[Expr, Expr]:
        """Maps the symbol of each axis to its size, from the outermost."""
        sizes = [_quotient(outer, inner) for inner, outer in pairwise(self.cuts)]
        return {sympy_index_symbol(f"axis{i}"): size for i, size in enumerate(reversed(sizes))}

    @cached_property
    def reduced(self) -> list[Expr]:
        return self._between(sympy.S.One, self.space.reduced)

    @cached_property
    def parallel(self) -> list[Expr]:
        return [axis for axis in self.sizes if axis not in self.reduced]

    def _between(self, inner: Expr, outer: Expr) -> list[Expr]:
        simplify = V.graph.sizevars.simplify
        cuts = [simplify(cut) for cut in reversed(self.cuts)]
        return list(self.sizes)[cuts.index(simplify(outer)) : cuts.index(simplify(inner))]

    def variables_of(self, node: Any) -> list[list[Expr]]:
        """Return the node's parallel and its reduced loop variables, in terms of the axes."""
        variables: list[Expr] = []
        for _, size, cut in self.space.loops(node):
            value = sympy.S.Zero
            for axis in self._between(cut, cut * size):
                value = value * self.sizes[axis] + axis
            variables.insert(0, value)
        count = len(node.get_ranges()[0])
        return [variables[:count], variables[count:]]

    def simplify(self, index: Expr) -> Expr:
        """Remove from an index the divisions that the axes have made needless."""
        return V.graph.sizevars.simplify_with_ranges(_plain(index), self.sizes).expand()

    def stride(self, index: Expr, axis: Expr) -> Expr | None:
        """Return the factor of an axis in a simplified index, or None if that is not linear."""
        stride = index.coeff(axis)
        is_linear = not (index - stride * axis).expand().has(axis)
        return stride if is_linear and stride.free_symbols.isdisjoint(self.sizes) else None

    def strides(self, index: Expr) -> list[Expr] | None:
        """Return the strides of an index if a tensor could have them."""
        strides = [self.stride(index, axis) for axis in self.sizes]
        return None if any(x is None or hint(x) < 0 for x in strides) else strides
