"""Writes a kernel's steps as Python code for an `evaluator.Evaluator`, which calls aclnn."""

from typing import Any

import sympy
from torch._inductor.codegen.simd import constant_repr
from torch._inductor.utils import IndentedBuffer, sympy_subs
from torch._inductor.virtualized import V
from torch.utils._sympy.printers import PythonPrinter

from torch_npu._inductor.triton.axes import Expr
from torch_npu._inductor.triton.evaluator import FUNCTIONS
from torch_npu._inductor.triton.plan import Plan
from torch_npu._inductor.triton.steps import Step, last_uses

_METHODS = ("constant", "cast", "reload", "masked", "reduce")


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.axes = plan.axes
        self.names = {step: f"t{number}" for number, step in enumerate(plan.steps)}

    def expression(self, value: Expr) -> str:
        axes = {axis: f"run.axis({position})" for position, axis in enumerate(self.axes.sizes)}
        return str(PythonPrinter().doprint(sympy_subs(V.kernel.rename_indexing(value), axes)))

    def sequence(self, values: Any) -> str:
        return f"[{', '.join(map(self.expression, values))}]"

    def _operand(self, value: Any) -> str:
        if isinstance(value, Step):
            return self.names[value]
        return constant_repr(value) if isinstance(value, float) else repr(value)

    def _place(self, step: Step) -> str:
        """Return an offset and strides, or else a tensor of indices and None."""
        index = step.index
        is_masked = step.operation == "load" and step.operands
        if is_masked or (strides := self.axes.strides(index)) is None:
            return f"{self.expression(index)}, None"
        offset = sympy_subs(index, dict.fromkeys(self.axes.sizes, sympy.S.Zero))
        return f"{self.expression(offset)}, {self.sequence(strides)}"

    def call(self, step: Step) -> str:
        operation, operands = step.operation, list(map(self._operand, step.operands))
        if operation in ("load", "store"):
            argument = V.kernel.args.input if operation == "load" else V.kernel.args.output
            operands = [argument(step.buffer), self._place(step), *operands]
        elif operation == "index":
            operands.insert(0, self.expression(step.index))
        elif operation in FUNCTIONS:
            operation, operands = "apply", [repr(operation), *operands]
        elif operation not in _METHODS:
            raise NotImplementedError(f"Inductor's operation {operation} is not supported on NPUs.")
        return f"run.{operation}({', '.join(operands)})"


def write(plan: Plan) -> str:
    """Return the functions `sizes` and `formula`. This adds their parameters to the kernel's."""
    writer, kernel = _Writer(plan), V.kernel
    removed = V.graph.removed_buffers | kernel.removed_buffers | kernel.inplaced_to_remove
    steps = [x for x in plan.steps if x.operation != "store" or x.buffer not in removed]
    lines = []
    for step, finished in last_uses(steps).items():
        call = writer.call(step)
        lines.append(call if step.operation == "store" else f"{writer.names[step]} = {call}")
        if finished:
            lines[-1] += f"; del {', '.join(writer.names[value] for value in finished)}"
    sizes = writer.sequence(plan.axes.sizes.values())
    parameters = ", ".join(definition.name for definition in kernel.args.python_argdefs()[0])
    code = IndentedBuffer()
    code.writeline(f"def sizes({parameters}): return {sizes}")
    code.writeline(f"def formula(run, {parameters}):")
    with code.indent():
        code.writelines(lines)
    return code.getvalue()
