"""Finds the pointer parameters through which a kernel may write."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from torch_npu._triton.translate.emitter import terminator_of
from torch_npu._triton.translate.ir import Block, Module, Operation, Value

# The operations that write through their first operand.
WRITERS = {"tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.descriptor_store", "tt.index_put"}

_Flow = tuple[Sequence[Value], Sequence[Value]]


def _returned(region: Sequence[Block]) -> Iterator[list[Value]]:
    for block in region:
        if (terminator := terminator_of(block)) and not terminator.successors():
            yield terminator.operands


def _flows(operation: Operation) -> Iterator[_Flow]:
    """Yield lists of values, each with the list from which they derive, aligned at their ends."""
    operands, results, regions = operation.operands, operation.results, operation.regions
    if operation.name == "tt.call":
        regions = operation.module.functions[operation.symbol].regions
    for region in regions:
        blocks = {block.label: block for block in region}
        for block in region if len(region) > 1 else ():
            for label, passed in block.operations[-1].successors():
                yield blocks[label].arguments, passed

    if operation.name == "scf.while":
        before, after = regions
        yield before[0].arguments, operands
        yield before[0].arguments, next(_returned(after), [])
        for targets in (after[0].arguments, results):
            yield targets, next(_returned(before))
    elif operation.name in ("scf.for", "scf.if", "tt.call"):
        for region in regions:
            yield region[0].arguments, operands
            yield from ((results, returned) for returned in _returned(region))
        if operation.name == "scf.for":
            yield results, operands
            yield regions[0][0].arguments, results
    elif operation.name != "tt.load" and operation.name not in WRITERS:
        for operand in operands[:1] if operation.name == "tt.addptr" else operands:
            yield results, [operand] * len(results)


def written_values(module: Module) -> set[Value]:
    """Return every value from which the address of a write may derive."""
    sources = defaultdict(list)
    pending = []
    for function in module.functions.values():
        for operation in function.walk():
            for targets, origins in _flows(operation):
                for target, origin in zip(reversed(targets), reversed(origins), strict=False):
                    sources[target].append(origin)
            if operation.name in WRITERS:
                pending.append(operation.operands[0])
    written = set()
    while pending:
        if (value := pending.pop()) not in written:
            written.add(value)
            pending += sources[value]
    return written
