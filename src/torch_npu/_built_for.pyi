# The build writes this module.
TORCH: str
DTYPE_CODES: dict[str, int]  # the values of aclDataType, by their names in abi/dtypes.inc
GIT_VERSION: str
