"""What the warnings and exceptions of the vendor's wheel mean for a program on a card."""

import os
import re
import traceback
from typing import NamedTuple

from torch_npu_tools.check.kinds import ADVICE, CHANGES_RESULTS, FAILS, KINDS, SLOW
from torch_npu_tools.in_script import UNJUDGED
from torch_npu_tools.in_script.exceptions import with_causes

# Each has a pattern, a name for when the warning names no operator, a severity, and advice.
_WARNINGS = (
    ("on AiCpu", "AI CPU", SLOW, KINDS["ai-cpu"].advice),
    (
        "to run on the CPU|running on CPU|CPU fallback is allowed",
        "CPU fallback",
        SLOW,
        KINDS["fallback"].advice,
    ),
    (
        "(replace|repalce)d? with float|will be cast to int32",  # One message is misspelled.
        "narrowed dtype",
        CHANGES_RESULTS,
        "Use the narrower dtype yourself, or compute this on the CPU.",
    ),
    ("Low Performance OP", "64-bit operands", ADVICE, "Use 32-bit dtypes."),
)
_OPERATOR = re.compile(r"operator '([\w:.]+)'|kernel \[([\w.]+)\]|oprator of (\w+)")
_BEYOND_THE_EMULATOR = {
    "not implemented by the CANN emulator|the emulator does not implement": "a part of CANN",
    r"not in lib\w+\.so|GetWorkspaceSize not found": "an operator of CANN",
}


class Verdict(NamedTuple):
    """A finding without its location."""

    kind: str
    name: str
    detail: str
    severity: str
    advice: str


def of_warning(message: str) -> Verdict | None:
    """Return the finding for a warning, or None if it concerns neither results nor speed."""
    for pattern, name, severity, advice in _WARNINGS:
        if re.search(pattern, message, re.IGNORECASE):
            operator = _OPERATOR.search(message)
            text = re.sub("^(Warning|CAUTION): ", "", message)
            name = "".join(operator.groups("")) if operator else name
            return Verdict("vendor", name, f"The vendor's wheel warns: {text}", severity, advice)
    return None


def _unjudged(what: str) -> Verdict:
    detail = f"The vendor's wheel uses {what} here, which the emulator cannot run."
    advice = "It may well work on a card. Try this line and what follows it there."
    return Verdict("vendor", UNJUDGED, detail, ADVICE, advice)


def _is_from_triton(error: BaseException) -> bool:
    """Return whether it came from finding Triton's driver, or compiling or launching a kernel."""
    frames = traceback.walk_tb(error.__traceback__)
    return any("/triton/runtime/" in frame.f_code.co_filename for frame, _ in frames)


def of_exception(error: BaseException) -> Verdict:
    """Return the finding for an exception that ended a process, a thread or a test."""
    name, text = type(error).__name__, re.sub(r"\n\[ERROR\] .*", "", str(error))
    gaps = dict(_BEYOND_THE_EMULATOR)
    if "950" not in os.environ.get(
        "NPU_EMU_CHIP", ""
    ):  # A real 950 has no legacy operators either.
        gaps["Acl op is disabled"] = "a legacy aclop operator"
    for pattern, what in gaps.items():
        if any(re.search(pattern, str(link)) for link in with_causes(error)):
            return _unjudged(what)
    if _is_from_triton(error):
        return _unjudged("Huawei's compiler for Triton")
    if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("torch_npu"):
        advice = "Install the program's packages for the Python that --vendor names."
        return Verdict("error", name, f"In the vendor's Python: {text}", FAILS, advice)
    if isinstance(error, EOFError) and "when reading a line" in text:
        advice = "Redirect standard input from a file, which both runs can read."
        return Verdict(
            "error", name, "The run under the vendor's wheel had no input.", FAILS, advice
        )
    advice = "Write it in a way that the vendor's wheel accepts. What follows was not run under it."
    return Verdict("vendor", name, f"The vendor's wheel raises: {text}", FAILS, advice)
