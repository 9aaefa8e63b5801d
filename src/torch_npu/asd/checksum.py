"""Checking a matrix product by its row sums: those of `a @ b` are `a @ (those of b)`."""

import torch
from torch.linalg import vector_norm

DTYPES = (torch.bfloat16, torch.float16, torch.float32)

# What float32 accumulation may lose, as a share of the operands' norms.
_ACCUMULATION = 2.0**-20


def _product_shape(a: torch.Tensor, b: torch.Tensor) -> tuple[int, ...] | None:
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
    if _product_shape(a, b) != c.shape:
        raise ValueError(
            f"matmul_checksum: c of shape {list(c.shape)} cannot be the product of "
            f"{list(a.shape)} and {list(b.shape)}"
        )


def matmul_checksum(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    """Return a boolean scalar on the NPU: whether `c` is further from `a @ b` than rounding allows.

    It waits for the device, and changes no argument.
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
    """The same for matrices, where `c` should be `a @ b + added`."""
    with torch.autocast("npu", enabled=False):
        precision = torch.finfo(c.dtype)
        # Autocast rounds the operands to the result's dtype.
        a, b, c = (operand.to(c.dtype).float() for operand in (a, b, c))
        added = (c.new_zeros(()) if added is None else added.float()).expand_as(c)
        row_norms = vector_norm(a, dim=-1, keepdim=True)
        column_norms = vector_norm(b, dim=-2, keepdim=True)

        wanted = a @ b.sum(-1, keepdim=True) + added.sum(-1, keepdim=True)
        error = (c.sum(-1, keepdim=True) - wanted).abs()
        # Independent roundings add in squares. This is seven standard deviations or more.
        allowed = 2 * precision.eps * vector_norm(c, dim=-1, keepdim=True)
        allowed += _ACCUMULATION * row_norms * vector_norm(column_norms, dim=-1, keepdim=True)
        suspect: torch.Tensor = ~((error <= allowed) & allowed.isfinite()).all()
        if not suspect:
            return suspect

        # Roundings can agree, and operands can hold NaN. So only a second product convicts.
        product = a @ b
        again = product + added
        allowed = precision.eps * (product.abs() + added.abs() + precision.tiny)
        allowed += _ACCUMULATION * row_norms * column_norms
        overflows = ~(again.abs() < precision.max)
        return ~(((c - again).abs() <= allowed) | overflows).all()
