"""The kinds of finding, and how severe each is unless a finding says otherwise."""

from typing import NamedTuple

FAILS, CHANGES_RESULTS, SLOW, ADVICE = "fails", "changes-results", "slow", "advice"

# The titles of the severities, from the worst to the mildest.
SEVERITIES = {
    FAILS: "Fails on a card",
    CHANGES_RESULTS: "Changes results",
    SLOW: "Slow on a card",
    ADVICE: "Advice",
}


class Kind(NamedTuple):
    """A kind's title, and the severity and advice of those findings that bring none."""

    title: str
    severity: str
    advice: str


KINDS = {
    "error": Kind("Script failed", FAILS, "What depends on that point was not checked."),
    "memory": Kind("Memory", FAILS, "Use a smaller batch, activation checkpoints or sharding."),
    "package": Kind("CUDA-only package", FAILS, "Use its counterpart for Ascend."),
    "cuda": Kind("CUDA-only code", FAILS, "Use its equivalent in torch.npu, or guard it."),
    "branch": Kind("Branch on CUDA", CHANGES_RESULTS, 'Test for "npu" as well.'),
    "race": Kind("Stream race", CHANGES_RESULTS, "Call wait_stream and record_stream."),
    "unsupported": Kind("Refused call", FAILS, "Use another formula, or another chip."),
    "dtype": Kind("Refused dtype", FAILS, "Use a dtype that the operator takes."),
    "float64": Kind("float64", ADVICE, "The cube unit and many operators lack it. Use float32."),
    "triton": Kind("Triton kernel", FAILS, "Write that part of the kernel in another way."),
    "fallback": Kind("CPU fallback", SLOW, "Use another operator or dtype, or call it less often."),
    "vendor": Kind("The vendor's wheel", SLOW, "Use another operator, or call it less often."),
    "ai-cpu": Kind("AI CPU", SLOW, "Use a dtype that the AI Cores take, such as float32."),
    "compile": Kind("Compiled code", SLOW, "Compile less of the program, or use fused operators."),
    "sync": Kind("Host synchronization", SLOW, "Keep the value on the device."),
    "scan": Kind("Not scanned", ADVICE, "Correct the file, or look for CUDA-only code in it."),
}
