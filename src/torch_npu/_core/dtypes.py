"""CANN's dtypes, for the operator arguments that name one. Each is its aclDataType plus 256."""

try:
    from torch_npu._built_for import DTYPE_CODES
except ModuleNotFoundError:
    DTYPE_CODES = {}  # The package has not been built, which `extension.load` reports.

# The public names that differ from those in abi/dtypes.inc.
_PUBLIC_NAMES = {
    "float8_e8m0": "float8_e8m0fnu",
    "float4_e2m1": "float4_e2m1fn_x2",
    "float4_e1m2": "float4_e1m2fn_x2",
}

DTYPES = {_PUBLIC_NAMES.get(name, name): 256 + code for name, code in DTYPE_CODES.items()}
