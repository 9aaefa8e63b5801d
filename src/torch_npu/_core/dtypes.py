"""CANN's dtypes, for operator arguments that name one. Each value is CANN's code plus 256."""

DTYPES = {
    name: 256 + code
    for name, code in {
        "float32": 0, "float16": 1, "int8": 2, "int32": 3, "uint8": 4, "int16": 6, "uint16": 7,
        "uint32": 8, "int64": 9, "uint64": 10, "float64": 11, "bool": 12, "complex64": 16,
        "complex128": 17, "bfloat16": 27, "int4": 29, "complex32": 33, "hifloat8": 34,
        "float8_e5m2": 35, "float8_e4m3fn": 36, "float8_e8m0fnu": 37, "float4_e2m1fn_x2": 40,
        "float4_e1m2fn_x2": 41,
    }.items()
}  # fmt: skip
