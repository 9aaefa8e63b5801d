"""Reference encodings of the 4-bit and 8-bit dtypes, written from their definitions."""

from dataclasses import dataclass

import torch


@dataclass
class Coded:
    """The expected values of an output whose dtype PyTorch lacks. `dtype` is a key of TABLES."""

    values: torch.Tensor
    dtype: str


def _hifloat8(code):
    bits = f"{code:08b}"
    sign, rest = (-1 if bits[0] == "1" else 1), bits[1:]
    if rest == "0000000":
        return 0.0 if sign > 0 else float("nan")
    if rest == "1101111":
        return sign * float("inf")
    if rest.startswith("0000"):
        return sign * 2.0 ** (int(rest, 2) - 23)
    widths = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
    prefix = next(prefix for prefix in widths if rest.startswith(prefix))
    field, mantissa = rest[len(prefix) :][: widths[prefix]], rest[len(prefix) + widths[prefix] :]
    exponent = (-1 if field[0] == "1" else 1) * int("1" + field[1:], 2) if field else 0
    return sign * (1 + int(mantissa, 2) / 2 ** len(mantissa)) * 2.0**exponent


def _signed(magnitudes):
    return [*magnitudes, *(-value for value in magnitudes)]


# The value of each code.
TABLES = {
    "int4": [*range(8), *range(-8, 0)],
    "float4_e2m1": _signed([0, 0.5, 1, 1.5, 2, 3, 4, 6]),
    "float4_e1m2": _signed([i / 4 for i in range(8)]),
    "hifloat8": [_hifloat8(code) for code in range(256)],
    "e8m0": [2.0 ** (code - 127) for code in range(255)] + [float("nan")],
}


def _table(dtype):
    if dtype in TABLES:
        return torch.tensor(TABLES[dtype], dtype=torch.float64)
    return torch.arange(256, dtype=torch.uint8).view(dtype).double()


def decode(packed, dtype):
    """Decode to float64. 4-bit values are packed along the last dimension, low bits first."""
    codes = packed.contiguous().view(torch.uint8).long()
    if len(_table(dtype)) == 16:
        codes = torch.stack([codes % 16, codes // 16], -1).flatten(-2)
    return _table(dtype)[codes]


def encode(values, dtype):
    """Round to the nearest values of the dtype, packed in uint8 (or in int32, for int4)."""
    distances = (
        (values.double().unsqueeze(-1) - _table(dtype)).abs().nan_to_num(torch.inf, torch.inf)
    )
    codes = distances.argmin(-1)
    if len(_table(dtype)) == 16:
        codes = codes[..., ::2] + 16 * codes[..., 1::2]
    return codes.to(torch.uint8).contiguous().view(torch.int32 if dtype == "int4" else torch.uint8)


def rounding_error(values, dtype):
    """Return half the gap between the two quantized values that enclose each value."""
    if dtype not in TABLES and (dtype.itemsize > 1 or not dtype.is_floating_point):
        return 0 if dtype.is_floating_point else 0.5
    steps = _table(dtype)[_table(dtype).isfinite()].unique()
    above = torch.bucketize(values.contiguous(), steps).clamp(1, len(steps) - 1)
    return (steps[above] - steps[above - 1]) / 2
