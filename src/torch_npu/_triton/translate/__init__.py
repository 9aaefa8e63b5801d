"""Translates a Triton kernel from its IR (TTIR) to C++ that the emulator runs on the host.

`ir` parses the text, `emitter` writes the function, and `tiles` represents its values. The other
modules each register the translations of a family of operations. Nothing here imports Triton.
"""

from dataclasses import dataclass

from torch_npu._triton.translate import (  # noqa: F401  (They register their operations.)
    ascend,
    ascend_memory,
    control,
    debugging,
    dot,
    memory,
    reductions,
    scaled_dot,
    shapes,
)
from torch_npu._triton.translate.effects import written_values
from torch_npu._triton.translate.elementwise import converted
from torch_npu._triton.translate.emitter import Emitter
from torch_npu._triton.translate.ir import Type, parse
from torch_npu._triton.translate.tiles import cpp_type, uniform

_SOURCE = """#include "triton/kernel.h"

namespace triton {{

static void run(const Program& program) {{
  char* const scratch = (char*)__builtin_assume_aligned(program.scratch, 64);
{body}
}}

extern "C" __attribute__((visibility("default"))) const Kernel npu_triton_kernel{{run, {scratch}}};

}}  // namespace triton
"""


@dataclass(frozen=True)
class Translation:
    """A kernel as C++, which exports the `triton::Kernel` of abi/triton_program.h."""

    name: str
    source: str
    # A letter for each parameter: a pointer that is only read ("r") or may be written ("w"), an
    # integer ("i") or a float ("d").
    roles: str
    cost: int  # an estimate of the operations on elements in one program
    site: str


def _argument(type: Type, place: int) -> str:
    word = f"program.arguments[{place}]"
    if type.is_float:
        return converted(uniform(Type("f64"), f"bit_cast<double>({word})"), type.element).first
    return f"{word} != 0" if type.element == "i1" else f"({cpp_type(type)}){word}"


def translate(ttir: str) -> Translation:
    """Translate a module's text. Raises NotImplementedError for an operation that it lacks."""
    module = parse(ttir)
    kernel, emitter, written = module.kernel, Emitter(), written_values(module)
    arguments, roles = [], ""
    for place, parameter in enumerate(kernel.regions[0][0].arguments):
        if (type := parameter.type) is None or type.shape:
            raise kernel.unsupported(
                f"with a parameter that is no scalar or pointer (number {place})"
            )
        arguments.append(emitter.variable(type, _argument(type, place)))
        if type.element == "ptr":
            roles += "w" if parameter in written else "r"
        else:
            roles += "d" if type.is_float else "i"
    emitter.region(kernel.regions[0], arguments)
    body = "\n".join(emitter.declarations + emitter.statements)
    source = _SOURCE.format(body=body, scratch=emitter.scratch_bytes)
    return Translation(kernel.symbol, source, roles, emitter.cost, kernel.site)
