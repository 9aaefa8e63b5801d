"""`torch._scaled_mm`, `F.scaled_mm` and their grouped forms, on CANN's quantized matmuls.

The code works on `mat2` transposed, so that both operands are [rows, K] and have their scales
arranged in the same way. `use_fast_accum` only permits a less precise sum, so it is not read.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common.wrappers import _maybe_resize_out

from torch_npu import _C

_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_BLOCK = 128
_MX_BLOCK = 32


class _Recipe(IntEnum):
    """`torch.nn.functional.ScalingType`, which the operators receive as integers."""

    TensorWise = 0
    RowWise = 1
    BlockWise1x16 = 2
    BlockWise1x32 = 3
    BlockWise1x128 = 4
    BlockWise128x128 = 5


class _Operand(NamedTuple):
    values: Tensor  # [rows, K]
    scales: Tensor  # [1], [rows], [rows or their blocks, blocks of K], or for MX [rows, K / 64, 2]
    recipe: _Recipe


def _blocks(size: int, block: int = _BLOCK) -> int:
    return -(-size // block)


def _check(condition: bool, message: str) -> None:
    if not condition:
        raise RuntimeError(f"scaled_mm: {message}")


def _check_chip_and_devices(*tensors: Tensor | None) -> None:
    _check(
        _C.chip_name().startswith("Ascend950"),
        f"float8 matmuls need an Ascend950, and this chip is an {_C.chip_name()}. "
        "Convert the operands to bfloat16 or float16, and use torch.mm.",
    )
    devices = {str(tensor.device) for tensor in tensors if tensor is not None}
    _check(len(devices) == 1, f"Expected all tensors to be on the same device: {sorted(devices)}")


def _check_matrices(a: Tensor, b: Tensor) -> None:
    _check(
        a.dim() == b.dim() == 2 and a.size(1) == b.size(0),
        f"matrices of the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied",
    )
    _check(
        (a.dtype in _FLOAT8 and b.dtype in _FLOAT8) or a.dtype == b.dtype == torch.float4_e2m1fn_x2,
        "the matrices must be float8_e4m3fn or float8_e5m2, or both float4_e2m1fn_x2, "
        f"but are {a.dtype} and {b.dtype}",
    )


def _mx_scales(values: Tensor, scales: Tensor, is_swizzled: bool) -> Tensor:
    """Return the scales in CANN's layout, which has them in pairs along K."""
    rows = len(values)
    count = _blocks(values.size(1) * (1 if values.dtype in _FLOAT8 else 2), _MX_BLOCK)
    pairs = _blocks(count, 2)
    codes = scales.view(torch.uint8)
    if is_swizzled:
        # cuBLAS pads the scales to tiles of 128 by 4, and interleaves their groups of 32 rows.
        down, across = _blocks(rows, 128), _blocks(count, 4)
        wanted = down * across * 512
        _check(codes.numel() == wanted, f"{wanted} swizzled scales are needed, not {codes.numel()}")
        tiles = codes.reshape(down, across, 32, 4, 4).permute(0, 3, 2, 1, 4)
        codes = tiles.reshape(down * 128, across * 4)[:rows, :count]
    if codes.shape == (rows, count):
        codes = torch.nn.functional.pad(codes, (0, count % 2)).reshape(rows, pairs, 2)
    _check(
        codes.shape == (rows, pairs, 2),
        f"MX scales that are not swizzled need the shape {[rows, count]}, not {list(scales.shape)}",
    )
    return codes.contiguous().view(torch.float8_e8m0fnu)


def _operand(values: Tensor, scales: Tensor, recipe: _Recipe, is_swizzled: bool) -> _Operand:
    """Check an operand's scales, and lay out both as CANN needs them."""
    _check(recipe != _Recipe.BlockWise1x16, "CANN has no matmul for NVFP4's BlockWise1x16 scales")
    is_mx = recipe == _Recipe.BlockWise1x32
    dtype = torch.float8_e8m0fnu if is_mx else torch.float32
    _check(scales.dtype == dtype, f"{recipe.name} scales must be {dtype}, not {scales.dtype}")
    _check(is_mx or not is_swizzled, f"{recipe.name} scales cannot be swizzled")
    _check(
        values.dtype in _FLOAT8 or (is_mx and values.is_contiguous()),
        "float4 needs MX scales, a row-major first matrix and a column-major second one",
    )
    if is_mx:
        return _Operand(values.contiguous(), _mx_scales(values, scales, is_swizzled), recipe)
    rows, depth = values.shape
    shape = {
        _Recipe.TensorWise: (1,),
        _Recipe.RowWise: (rows,),
        _Recipe.BlockWise1x128: (rows, _blocks(depth)),
        _Recipe.BlockWise128x128: (_blocks(rows), _blocks(depth)),
    }[recipe]
    arranged = scales.flatten() if len(shape) == 1 else scales
    _check(
        arranged.shape == shape,
        f"{recipe.name} scales of the shape {list(scales.shape)} do not fit {rows} rows or columns "
        f"of {depth} numbers",
    )
    return _Operand(values.contiguous(), arranged.contiguous(), recipe)


def _quant_matmul(a: _Operand, b: _Operand, dtype: torch.dtype, **options: Any) -> Tensor:
    b_scales = b.scales if b.scales.dim() == 1 else b.scales.transpose(0, 1)
    product: Tensor = torch.ops.npu.npu_quant_matmul(
        a.values, b.values.t(), b_scales, pertoken_scale=a.scales, output_dtype=dtype, **options
    )
    return product


def _block_scaled_product(a: _Operand, b: _Operand, dtype: torch.dtype) -> Tensor:
    if b.recipe == _Recipe.BlockWise128x128:
        rows = _BLOCK if a.recipe == _Recipe.BlockWise128x128 else 1
        return _quant_matmul(a, b, dtype, group_sizes=[rows, _BLOCK, _BLOCK])
    if a.recipe == _Recipe.BlockWise128x128:
        return _block_scaled_product(b, a, dtype).t().contiguous()
    # CANN has no matmul in which both operands have blocks of 1 by 128.
    left, right = (
        values.float() * scales.repeat_interleave(_BLOCK, 1)[:, : values.size(1)]
        for values, scales, _ in (a, b)
    )
    with torch.autocast("npu", enabled=False):
        return left @ right.t()


def _multiply(a: _Operand, b: _Operand, bias: Tensor | None, dtype: torch.dtype | None) -> Tensor:
    rows, columns = len(a.values), len(b.values)
    dtype = dtype or a.values.dtype
    _check(dtype in _FLOATS + _FLOAT8, f"the result cannot be {dtype}; choose another out_dtype")
    _check(
        a.scales.dim() == b.scales.dim(),
        f"{a.recipe.name} scales cannot be combined with {b.recipe.name} scales",
    )
    if bias is not None:
        _check(
            bias.numel() == columns and bias.dtype in _FLOATS,
            f"bias needs {columns} numbers of float32, bfloat16 or float16",
        )
        bias = bias.flatten().float()
    # CANN has no float8 result, and adds no bias to a product with block scales.
    direct_dtype = dtype if dtype in _FLOATS else torch.float32
    if a.values.numel() == 0 or b.values.numel() == 0:
        product = a.values.new_zeros(rows, columns, dtype=torch.float32)
    elif a.scales.dim() == 2:
        product = _block_scaled_product(a, b, direct_dtype if bias is None else torch.float32)
    else:
        if b.recipe == _Recipe.RowWise:  # With one scale for all of `a`, CANN would take no bias.
            a = a._replace(scales=a.scales.expand(rows).contiguous())
        product, bias = _quant_matmul(a, b, direct_dtype, bias=bias), None
    if bias is not None:
        product.add_(bias)
    if dtype in _FLOAT8:  # cuBLAS saturates.
        product.clamp_(torch.finfo(dtype).min, torch.finfo(dtype).max)
    return product.to(dtype)


def _inferred_operand(values: Tensor, scales: Tensor, is_blockwise: bool) -> _Operand:
    if scales.dtype == torch.float8_e8m0fnu:
        # Three dimensions are CANN's own layout, which the vendor's package takes.
        return _operand(values, scales, _Recipe.BlockWise1x32, is_swizzled=scales.dim() != 3)
    if scales.dtype == torch.float8_e4m3fn:
        recipe = _Recipe.BlockWise1x16
    elif is_blockwise:
        by_row = scales.shape[:1] == values.shape[:1]
        recipe = _Recipe.BlockWise1x128 if by_row else _Recipe.BlockWise128x128
    else:
        recipe = _Recipe.TensorWise if scales.numel() == 1 else _Recipe.RowWise
    return _operand(values, scales, recipe, is_swizzled=False)


def _scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    _check_chip_and_devices(a, b, scale_a, scale_b, bias)
    _check_matrices(a, b)
    # PyTorch defines scale_result only for a float8 result, and its backends disagree on that.
    _check(
        scale_result is None or out_dtype in _FLOATS,
        "scale_result is not supported for a float8 result; multiply scale_a by it instead",
    )
    if scale_b.dim() == (3 if scale_b.dtype == torch.float8_e8m0fnu else 2):  # K comes first.
        scale_b = scale_b.transpose(0, 1)
    is_blockwise = any(
        scales.dim() == 2 and scales.shape not in ((1, 1), (len(values), 1))
        for values, scales in ((a, scale_a), (b.t(), scale_b))
    )
    left = _inferred_operand(a, scale_a, is_blockwise)
    return _multiply(left, _inferred_operand(b.t(), scale_b, is_blockwise), bias, out_dtype)


def _declared_operand(
    values: Tensor, scales: Sequence[Tensor], recipes: Sequence[int], swizzles: Sequence[int]
) -> _Operand:
    _check(len(scales) == len(recipes) == 1, "CANN takes one scale and one recipe for each matrix")
    scale, recipe = scales[0], _Recipe(recipes[0])
    if recipe == _Recipe.BlockWise128x128 and scale.dim() == 2:
        # These come as [blocks of K, blocks of rows], with the first padded to a multiple of 4.
        count = _blocks(values.size(1))
        scale = (scale[:count] if len(scale) == 4 * _blocks(count, 4) else scale).t()
    return _operand(values, scale, recipe, is_swizzled=any(swizzles))


def _scaled_mm_v2(
    a: Tensor,
    b: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    _check_chip_and_devices(a, b, *scale_a, *scale_b, bias)
    _check_matrices(a, b)
    _check(
        list(contraction_dim) in ([], [1, 0], [-1, -2]),
        "contraction_dim can only be (1, 0); transpose the matrices instead",
    )
    if not any(swizzle_b):  # CANN's own layout of MX scales has K first.
        scale_b = [scale.transpose(0, 1) if scale.dim() == 3 else scale for scale in scale_b]
    left = _declared_operand(a, scale_a, recipe_a, swizzle_a)
    return _multiply(left, _declared_operand(b.t(), scale_b, recipe_b, swizzle_b), bias, out_dtype)


def _with_out(kernel: Callable[..., Tensor], dtype_position: int) -> Callable[..., Tensor]:
    """Make the out= form of a kernel, in which out_dtype defaults to the dtype of `out`."""

    def run(*args: Any, out: Tensor) -> Tensor:
        _check_chip_and_devices(args[0], out)
        # The dispatcher leaves off the last arguments if they have their default values.
        arguments = [*args, *[None] * (dtype_position + 1 - len(args))]
        _check(arguments[dtype_position] in (None, out.dtype), "out must have the dtype out_dtype")
        arguments[dtype_position] = out.dtype
        result = kernel(*arguments)
        _maybe_resize_out(out, result.shape)
        return out.copy_(result)

    return run


def _scaled_grouped_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    _check_chip_and_devices(a, b, scale_a, scale_b, offs)
    _check(bias is None and scale_result is None, "groups take neither bias nor scale_result")
    _check(out_dtype in (None, torch.bfloat16), "with groups, the result must be bfloat16")
    _check(
        a.dtype in _FLOAT8 and b.dtype in _FLOAT8 and scale_a.dtype == scale_b.dtype == torch.float,
        "groups need float8 matrices with RowWise float32 scales",
    )
    _check(
        (a.dim(), b.dim()) in ((2, 3), (2, 2), (3, 3)) and a.size(-1) == b.size(-2),
        f"CANN cannot multiply groups of the shapes {list(a.shape)} and {list(b.shape)}",
    )
    if a.dim() == 3:
        _check(offs is None and len(a) == len(b), "two batches need equal lengths, and no offs")
        ends = torch.arange(1, len(a) + 1, dtype=torch.int32, device=a.device) * a.size(1)
        product = _scaled_grouped_mm(a.flatten(0, 1), b, scale_a.flatten(), scale_b, ends)
        return torch.unflatten(product, 0, a.shape[:2])
    if offs is None or offs.dim() != 1 or offs.dtype != torch.int32:
        raise RuntimeError("scaled_mm: offs must be a vector of int32")
    along_k = b.dim() == 2
    a_shape = (len(offs), len(a)) if along_k else (len(a),)
    b_shape = (len(offs), b.size(-1))
    _check(
        (scale_a.numel(), scale_b.numel()) == (prod(a_shape), prod(b_shape)),
        "each group needs a scale for each of its rows and columns",
    )
    products: list[Tensor] = torch.ops.npu.npu_grouped_matmul(
        [a],
        [b],
        scale=[scale_b.reshape(b_shape)],
        per_token_scale=[scale_a.reshape(a_shape)],
        group_list=offs.long(),
        split_item=2,
        group_type=2 if along_k else 0,
        output_dtype=torch.bfloat16,
    )
    return products[0]


def _scaled_grouped_mm_v2(
    a: Tensor,
    b: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    _check(
        [*recipe_a] == [*recipe_b] == [_Recipe.RowWise] and len(scale_a) == len(scale_b) == 1,
        "groups need one RowWise scale for each matrix",
    )
    _check(
        not (any(swizzle_a) or any(swizzle_b) or contraction_dim),
        "groups take neither swizzled scales nor contraction_dim",
    )
    return _scaled_grouped_mm(a, b, scale_a[0], scale_b[0], offs, bias, None, out_dtype)


KERNELS: dict[str, Callable[..., Any]] = {
    "_scaled_mm": _scaled_mm,
    "_scaled_mm.out": _with_out(_scaled_mm, dtype_position=6),
    "_scaled_mm_v2": _scaled_mm_v2,
    "_scaled_mm_v2.out": _with_out(_scaled_mm_v2, dtype_position=9),
    "_scaled_grouped_mm": _scaled_grouped_mm,
    "_scaled_grouped_mm_v2": _scaled_grouped_mm_v2,
}
