"""Combines the rules that need no package with the answer of Huawei's compiler."""

from dataclasses import replace

from torch_npu._triton.judge import flags, rules
from torch_npu._triton.judge.compiler import compile_to_hivm
from torch_npu._triton.judge.source import Source, number_locations
from torch_npu._triton.judge.tools import CannotJudgeError, find_tools
from torch_npu._triton.judge.verdict import Verdict


def _compiled(source: Source, soc: str, options: flags.Options) -> Verdict:
    try:
        tools = find_tools()
    except CannotJudgeError as reason:
        return Verdict(left_out=str(reason))
    if options.get("compile_mode") == "simt_only" or options.get("force_simt_only"):
        return Verdict(left_out="A SIMT kernel needs a part of the compiler that only CANN has.")
    if symbol := rules.NVIDIA_SYMBOL.search(source.text):
        return Verdict(left_out=f"Only triton-ascend can compile its own form of {symbol[1]}.")
    return compile_to_hivm(
        tools,
        source,
        tuple(flags.adapter_flags(soc, options)),
        tuple(flags.compiler_flags(soc, options)),
        # triton-ascend 3.2.0 was released before the Ascend950.
        is_cards_adapter=tools.is_installed_triton and not flags.is_950(soc),
    )


def judge(ttir: str, soc: str, options: flags.Options | None = None) -> Verdict:
    """Judge the text of a TTIR module for a chip such as "Ascend910B3".

    `options` are the kernel's, such as `multibuffer`. It may hold other keys too.
    """
    options = options or {}
    source = number_locations(ttir)
    found = tuple(rules.kernel_problems(source, soc, options))
    if any(problem.certain for problem in found):
        return Verdict(problems=found)
    verdict = _compiled(source, soc, options)
    if verdict.accepted:
        found = verdict.problems
    elif found and verdict.refused and not any(problem.overflow for problem in verdict.problems):
        # The compiler confirms a rule, whose words are clearer.
        found = tuple(replace(problem, certain=True) for problem in found)
    else:
        found += verdict.problems
    return replace(verdict, problems=(*found, *rules.atomics_in_loops(source)))
