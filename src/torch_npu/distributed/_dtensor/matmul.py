"""DTensor strategies for `aten.matmul` and `aten.matmul_backward`.

Autograd decomposes `matmul` before DTensor sees it, so its strategy is used in inference mode.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from torch.distributed.tensor import Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import OpSchema, OpStrategy
from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy

# One index of the product, as its dimension in the left operand, the right operand and the result.
# None stands for a tensor that lacks the index, or is broadcast along it.
Index = tuple[int | None, int | None, int | None]


def _indices(left: Sequence[int], right: Sequence[int]) -> Iterator[Index]:
    """Yield the batch, row, column and contracted indices of a product with these shapes."""
    batch_dims = max(len(left), len(right), 2) - 2
    for dim in range(batch_dims):
        # Batch dimensions are aligned at their ends.
        in_left, in_right = (dim - batch_dims + len(shape) - 2 for shape in (left, right))
        has_left = in_left >= 0 and left[in_left] != 1
        has_right = in_right >= 0 and right[in_right] != 1
        if has_left or has_right:
            yield in_left if has_left else None, in_right if has_right else None, dim
    has_rows = len(left) > 1
    if has_rows:
        yield len(left) - 2, None, batch_dims
    if len(right) > 1:
        yield None, len(right) - 1, batch_dims + has_rows
    yield len(left) - 1, max(len(right) - 2, 0), None


def _as_input(dim: int | None) -> Placement:
    """An input that lacks the sharded index is needed whole by every rank."""
    return Replicate() if dim is None else Shard(dim)


def _as_output(dim: int | None) -> Placement:
    """An output that lacks the sharded index is a sum over it."""
    return Partial() if dim is None else Shard(dim)


def matmul_placements(left: Sequence[int], right: Sequence[int]) -> list[list[Any]]:
    """Return the valid placements of (result, left, right) on one dimension of a mesh."""
    return [
        [Replicate(), Replicate(), Replicate()],
        *([_as_output(out), _as_input(a), _as_input(b)] for a, b, out in _indices(left, right)),
        # The product is linear in each operand.
        [Partial(), Partial(), Replicate()],
        [Partial(), Replicate(), Partial()],
    ]


def matmul_backward_placements(left: Sequence[int], right: Sequence[int]) -> list[list[Any]]:
    """Return the valid placements of (left's gradient, right's gradient, grad, left, right)."""
    return [
        [Replicate()] * 5,
        *(
            [_as_output(a), _as_output(b), _as_input(out), _as_input(a), _as_input(b)]
            for a, b, out in _indices(left, right)
        ),
        [Partial(), Partial(), Partial(), Replicate(), Replicate()],
    ]


def matmul_strategy(schema: OpSchema) -> OpStrategy:
    left, right = schema.args_strategy
    placements = matmul_placements(left.shape, right.shape)
    return expand_to_full_mesh_op_strategy(schema.get_mesh_from_args(), schema, placements)


def matmul_backward_strategy(schema: OpSchema) -> OpStrategy:
    _, left, right = schema.args_strategy
    mask: Any = schema.args_schema[3]
    placements = [
        [left_grad if mask[0] else None, right_grad if mask[1] else None, *inputs]
        for left_grad, right_grad, *inputs in matmul_backward_placements(left.shape, right.shape)
    ]
    mesh = schema.get_mesh_from_args()
    return expand_to_full_mesh_op_strategy(mesh, schema, placements, input_index=2)
