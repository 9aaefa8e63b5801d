"""Checks a matmul's output by its row sums: `(a @ b).sum(-1)` must equal `a @ b.sum(-1)`."""

import torch
from torch.linalg import vector_norm

DTYPES = (torch.bfloat16, torch.float16, torch.float32)

# The error that float32 accumulation may add, relative to the product of the operands' norms.
_ACCUMULATION_ERROR = 2.0**-20


def _output_shape(a: torch.Tensor, b: torch.Tensor) -> tuple[int, ...] | None:
    if min(a.dim(), b.dim()) == 0 or a.shape[-1] != b.shape[-min(b.dim(), 2)]:
        return None
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.dim() > 1 else ()))


def _check_arguments(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    for name, operand in zip("abc", (a, b, c), strict=True):
        if not isinstance(operand, torch.Tensor) or operand.device.type != "npu":
            found = getattr(operand, "device", type(operand).__name__)
            raise TypeError(f"matmul_checksum: {name} must be a tensor on an NPU, not {found}")
        if operand.dtype not in DTYPES:
            raise TypeError(
                f"matmul_checksum: {name} must be bfloat16, float16 or float32, not {operand.dtype}"
            )
    if _output_shape(a, b) != c.shape:
        raise ValueError(
            f"matmul_checksum: c of shape {list(c.shape)} cannot be the product of "
            f"{list(a.shape)} and {list(b.shape)}"
        )


def matmul_checksum(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    """Check whether `c` differs from `a @ b` by more than rounding can explain.

    The row sums are compared first, and the matmul is repeated only if they differ. An error that
    is as small as the rounding of a row goes undetected. This call synchronizes with the device,
    and modifies none of its arguments.

    Args:
        a (Tensor): the left operand, on an NPU, in bfloat16, float16 or float32.
        b (Tensor): the right operand. Shapes broadcast as in `torch.matmul`.
        c (Tensor): the output to check.

    Returns:
        A 0-d boolean tensor on the NPU, which is true if `c` is wrong.

    Example:
        >>> a = torch.randn(8, 8, device="npu")
        >>> torch_npu.matmul_checksum(a, a, a @ a).item()
        False
    """
    _check_arguments(a, b, c)
    if b.dim() == 1:
        b, c = b[:, None], c[..., None]
    if a.dim() == 1:
        a, c = a[None], c.unsqueeze(-2)
    return is_wrong(a, b, c)


@torch.no_grad()
def is_wrong(
    a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, added: torch.Tensor | None = None
) -> torch.Tensor:
    """Like `matmul_checksum`, for matrices or batches, where `c` should be `a @ b + added`."""
    with torch.autocast("npu", enabled=False):
        precision = torch.finfo(c.dtype)
        # Autocast rounds the operands to the output's dtype.
        a, b, c = (operand.to(c.dtype).float() for operand in (a, b, c))
        added = (c.new_zeros(()) if added is None else added.float()).expand_as(c)
        row_norms = vector_norm(a, dim=-1, keepdim=True)
        column_norms = vector_norm(b, dim=-2, keepdim=True)

        expected = a @ b.sum(-1, keepdim=True) + added.sum(-1, keepdim=True)
        error = (c.sum(-1, keepdim=True) - expected).abs()
        # Independent rounding errors add in quadrature. This bound is at least seven standard
        # deviations.
        allowed = 2 * precision.eps * vector_norm(c, dim=-1, keepdim=True)
        allowed += _ACCUMULATION_ERROR * row_norms * vector_norm(column_norms, dim=-1, keepdim=True)
        suspect: torch.Tensor = ~((error <= allowed) & allowed.isfinite()).all()
        if not suspect:
            return suspect

        # Rounding errors can be correlated, and the operands can hold NaN, so a mismatch counts
        # only if a second matmul confirms it.
        matmul = a @ b
        again = matmul + added
        allowed = precision.eps * (matmul.abs() + added.abs() + precision.tiny)
        allowed += _ACCUMULATION_ERROR * row_norms * column_norms
        overflows = ~(again.abs() < precision.max)
        return ~(((c - again).abs() <= allowed) | overflows).all()
