"""Says whether a card would accept a Triton kernel. It imports no Triton."""

from torch_npu._triton.judge import flags
from torch_npu._triton.judge.compiler import compile_to_hivm
from torch_npu._triton.judge.source import number_locations
from torch_npu._triton.judge.tools import CannotJudgeError, find_tools
from torch_npu._triton.judge.verdict import Kind, Overflow, Place, Problem, Verdict

__all__ = ["Kind", "Overflow", "Place", "Problem", "Verdict", "judge"]


def judge(ttir: str, soc: str, options: flags.Options | None = None) -> Verdict:
    """Judge the text of a TTIR module for a chip such as "Ascend910B3".

    `options` are the kernel's, such as `multibuffer`. Those that a card ignores are ignored.
    """
    options = options or {}
    source = number_locations(ttir)
    try:
        return compile_to_hivm(
            find_tools(),
            source,
            tuple(flags.adapter_flags(soc, options)),
            tuple(flags.compiler_flags(soc, options)),
        )
    except CannotJudgeError as reason:
        return Verdict(left_out=str(reason))
