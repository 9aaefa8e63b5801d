"""Where a card keeps 16-bit floats in float32, as the output of Huawei's compiler shows.

It sums in float32. It has no arithmetic in bfloat16, so it rounds a chain of such operations only
at the end. An explicit cast to bfloat16 always rounds.
"""

from torch_npu._triton.translate.ir import Block, Operation

_CHAINED = {"arith.addf", "arith.subf", "arith.mulf", "arith.divf"}
_CHAINED |= {"math.exp", "math.log", "math.sqrt", "arith.extf"}


def _only_adds(block: Block) -> bool:
    names = [operation.name for operation in block.operations]
    return len(block.arguments) == 2 and names == ["arith.addf", "tt.reduce.return"]


def is_sum(operation: Operation) -> bool:
    """Return whether an operation is the sum of a tile of floats."""
    return operation.name == "tt.reduce" and _only_adds(operation.regions[0][0])


def stays_wide(operation: Operation) -> bool:
    """Return whether an operation's result goes to its users before it is rounded."""
    chain = (operation, *operation.results[0].users)
    is_chained = all(link.name in _CHAINED or is_sum(link) for link in chain)
    return _only_adds(operation.block) or (is_chained and operation.last_type.element == "bf16")
