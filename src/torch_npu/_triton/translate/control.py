"""Loops, conditions and calls."""

from collections.abc import Sequence

from torch_npu._triton.translate.elementwise import advanced, as_integer, integer_formula
from torch_npu._triton.translate.emitter import Emitter, terminator_of, translates
from torch_npu._triton.translate.ir import Operation, Value, types_in
from torch_npu._triton.translate.tiles import Tile, cpp_type, uniform


def _is_uniform(value: Value) -> bool:
    """Return whether a tensor's elements are equal by construction."""
    pending, seen = [value], {value}
    while pending:
        made = pending.pop().definition
        if made is None or (made.name == "arith.constant" and "[" in made.text):
            return False
        if made.name.startswith("arith.") or made.name in ("tt.broadcast", "tt.expand_dims"):
            pending += set(made.operands) - seen
            seen.update(made.operands)
        elif made.name != "tt.splat":
            return False
    return True


def _only_shifts(variable: Value, yielded: Value) -> bool:
    """Match `pointers += step` or `indices += step`, with one step for all elements."""
    while yielded is not variable:
        made = yielded.definition
        if made is None or made.name not in ("tt.addptr", "arith.addi", "arith.subi"):
            return False
        yielded, step = made.operands
        if not _is_uniform(step):
            return False
    return True


class _Carried:
    """A loop's variable. One that only shifts is its first value plus a scalar, and stays lazy."""

    def __init__(self, emitter: Emitter, first: Tile, only_shifts: bool) -> None:
        self._first = None
        if not (only_shifts and first.varies and not first.type.is_float and first.type.bits >= 32):
            self.tile = self.state = emitter.fill(emitter.storage(first.type), first)
            return
        self._first = first = emitter.reusable(first)
        is_pointer = first.type.element == "ptr"
        self.state = emitter.variable(first.type.of("i64") if is_pointer else first.type, "0")
        if is_pointer:
            self.tile = advanced(first, self.state, 1)
        else:
            self.tile = integer_formula("arith.addi", first, self.state)

    def next_state(self, yielded: Tile) -> Tile:
        if self._first is None:
            return yielded
        shift = f"({cpp_type(self.state.type)})({yielded.first} - {self._first.first})"
        return uniform(self.state.type, shift)


@translates("scf.for")
def _for(
    emitter: Emitter, operation: Operation, start: Tile, stop: Tile, step: Tile, *firsts: Tile
) -> list[Tile]:
    (body,) = operation.regions[0]
    terminator = terminator_of(body)
    pairs = zip(firsts, body.arguments[1:], terminator.operands if terminator else [], strict=True)
    carried = [_Carried(emitter, first, _only_shifts(old, new)) for first, old, new in pairs]

    signedness = "u" if operation.text.startswith(" unsigned") else "s"
    low, high, stride = (as_integer(x.first, x.type, signedness) for x in (start, stop, step))
    # The counter is wider than the bounds, or the last step could wrap around.
    counter, wide = emitter.name("i"), "i64" if start.type.bits < 64 else "__int128"
    head = f"for ({wide} {counter} = {low}; {counter} < {high}; {counter} += {stride})"
    with emitter.unknown_loop(head):
        index = emitter.variable(start.type, f"({cpp_type(start.type)}){counter}")
        yielded = emitter.block(body, [index, *(variable.tile for variable in carried)])
        states = [
            variable.next_state(tile) for variable, tile in zip(carried, yielded, strict=True)
        ]
        emitter.assign([variable.state for variable in carried], states)
    return [variable.tile for variable in carried]


@translates("scf.while")
def _while(emitter: Emitter, operation: Operation, *firsts: Tile) -> Sequence[Tile]:
    (before,), (after,) = operation.regions
    variables = [emitter.fill(emitter.storage(first.type), first) for first in firsts]
    with emitter.unknown_loop("while (true)"):
        condition, *passed = emitter.block(before, variables)
        results = [emitter.reusable(tile) for tile in passed]
        emitter.line(f"if (!{condition.first}) break;")
        emitter.assign(variables, emitter.block(after, results))
        emitter.line("program.services->poll(program);")
    return results


@translates("scf.if")
def _if(emitter: Emitter, operation: Operation, condition: Tile) -> list[Tile]:
    declared = types_in(operation.text.partition("{")[0])
    results = [emitter.storage(type) for type in declared]
    for head, region in zip((f"if ({condition.first})", "else"), operation.regions, strict=False):
        with emitter.braces(head), emitter.temporaries():
            for result, tile in zip(results, emitter.region(region, []), strict=True):
                emitter.fill(result, tile)
    return results


@translates("tt.call")
def _call(emitter: Emitter, operation: Operation, *arguments: Tile) -> list[Tile]:
    body = operation.module.functions[operation.symbol].regions[0]
    return emitter.region(body, [emitter.reusable(argument) for argument in arguments])
