"""Names the tests for CUDA that come out the other way on the NPU."""

import ast
from collections.abc import Iterator

from torch_npu_tools.check.kinds import ADVICE, FAILS
from torch_npu_tools.check.report import Row, finding
from torch_npu_tools.check.scan.effects import Effects
from torch_npu_tools.check.scan.guards import Guard
from torch_npu_tools.check.scan.reach import Reach
from torch_npu_tools.check.scan.sources import Source

_ADVICE = 'Test for "npu" as well, as in `device.type in ("cuda", "npu")`.'
_BACKEND_ADVICE = 'Test for "hccl" as well.'
_IS_CUDA_ADVICE = "Test `is_npu` as well."
_TESTS: tuple[type[ast.AST], ...] = (ast.Compare, ast.Call, ast.Subscript, ast.match_case)


def _tests(reach: Reach, source: Source) -> Iterator[tuple[ast.AST, bool, str, str]]:
    """Yield each turned test, its value on CUDA, the reason why it turns, and the advice."""
    for node in (node for kind in _TESTS for node in source.nodes(kind)):
        test = reach.guards.devices.test(source, node)
        if test and test.names_cuda and not test.names_npu:
            if any("nccl" in name.lower() for name in test.names):
                yield node, test.is_positive, 'The backend is "hccl"', _BACKEND_ADVICE
            else:
                yield node, test.is_positive, 'The device\'s type is "npu"', _ADVICE
    if not reach.guards.transfer:
        for node in source.reads_of_name("is_cuda"):
            if isinstance(node, ast.Attribute) and not source.definitions(node):
                yield node, True, "`is_cuda` is false on the NPU", _IS_CUDA_ADVICE


def findings(reach: Reach) -> Iterator[Row]:
    """Yield a finding for each turned test, with the severity of what it controls."""
    for source in reach.program.sources:
        for node, on_cuda, reason, advice in _tests(reach, source):
            guard = reach.guard(source, node)
            effect = Effects(reach.guards, source).of(node, on_cuda)
            if effect is None or guard is Guard.DEAD:
                continue
            severity, detail = effect.severity, f"{reason}, so this test {effect.text}."
            # If the test had stopped the program, the run would have ended with an error.
            if severity == FAILS and (guard is not Guard.NONE or reach.run.is_complete):
                severity, detail = ADVICE, f"{detail[:-1]}, if it gets to this line."
            elif severity != ADVICE and not reach.is_likely(source, node):
                severity, detail = ADVICE, f"{detail} This code was not seen running."
            shown = node.pattern if isinstance(node, ast.match_case) else node
            assert isinstance(shown, ast.expr | ast.pattern)
            location = source.location(shown)
            yield finding("branch", source.text_of(shown), detail, location, severity, advice)
