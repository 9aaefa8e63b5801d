"""Makes torch.compile run operator by operator, and reports what it would meet on a card."""

import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from functools import partial, wraps
from types import CodeType
from typing import Any

import torch

from torch_npu import _C
from torch_npu._core.compat import hide_from_dynamo
from torch_npu._core.import_hooks import when_imported
from torch_npu._debug import compile_hooks
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.graph_sources import origins_in, source_of
from torch_npu._debug.sites import Origin, finder, origin_of
from torch_npu_tools.check.kinds import ADVICE, FAILS
from torch_npu_tools.check.report import size
from torch_npu_tools.user_code import is_user_code

# The code of these modules runs inside the script's operators, where Dynamo may be active.
_OWN_MODULES = ("torch_npu._debug", "torch_npu.npu._race_checker", "torch_npu_tools")
# The package that the vendor's Inductor needs for a code generator.
_VENDOR_NEEDS = {"default": "triton-ascend", "triton": "triton-ascend", "mlir": "torch-mlir"}
_FLEX_MODULE = "torch_npu._kernels.flex.attention"
_MIN_FLEX_HEAD_SIZE = 16
_FLEX_ADVICE = (
    "This package runs it in linear memory. With the vendor's wheel, use "
    "scaled_dot_product_attention with is_causal or a boolean mask, or for a sliding window, "
    "packed sequences or a bias, torch_npu.npu_fusion_attention."
)


def _is_in_inductor_graph() -> bool:
    """Return whether this thread runs a graph that the vendor's wheel would give to Inductor."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(origins and origins.is_for_inductor for origins in map(origins_in, frames))


def origin_in_graph(error: BaseException) -> Origin | None:
    """Return the origin of the user's line that was traced, if a graph raised the error."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_user_code(frame.f_code.co_filename):
            break
        source = source_of(frame)
        if source and any(is_user_code(file) for file, _, _ in source[0]):
            return origin_of(frame)[0]
    return None


def _code_in(value: Any) -> Iterator[CodeType]:
    """Yield the code of a function or of a class's methods, with that of nested functions."""
    if isinstance(value, CodeType):
        yield value
        for constant in value.co_consts:
            yield from _code_in(constant)
    elif inspect.isfunction(value):
        yield from _code_in(value.__code__)
    elif inspect.isclass(value):
        for method in filter(inspect.isfunction, vars(value).values()):
            yield from _code_in(method)


def _hide_own_code() -> None:
    """Keep Dynamo from compiling our callbacks, which would count towards its limits."""
    for name, module in list(sys.modules.items()):
        if name.startswith(_OWN_MODULES):
            for value in list(vars(module).values()):
                is_definition = inspect.isfunction(value) or inspect.isclass(value)
                if is_definition and value.__module__ == name:
                    for code in _code_in(value):
                        hide_from_dynamo(code)


class _Reporter:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._generators: set[str] = set()

    def _add(self, name: str, detail: str, advice: str, severity: str = "") -> None:
        self._findings.add("compile", finder.find()[0], name, detail, severity, advice)

    def listen(self, event: str, detail: str) -> None:
        if event == "capture failed":
            advice = "Move the operator that waits for the device out of the compiled function."
            self._add("graph replay", f"The graph cannot be captured: {detail}", advice)
        elif detail not in self._generators:
            self._generators.add(detail)
            self._inductor(detail)

    def _inductor(self, generator: str) -> None:
        if generator == "mlir" and _C.chip_name().startswith("Ascend950"):
            detail = "The vendor lists the code generator mlir as not supported on this chip."
            self._add("npu_backend", detail, "Leave the option npu_backend out.", FAILS)
            return
        detail = (
            "It was checked operator by operator. On a card with triton-ascend, this package and "
            "the vendor's wheel generate kernels instead, which may need less memory and avoid a "
            "finding on an elementwise operator."
        )
        package = _VENDOR_NEEDS.get(generator)
        install = f"Install {package}, without which the vendor's wheel raises. " if package else ""
        advice = f'{install}backend="npugraphs" needs no code generator.'
        call = Origin(finder.find()[0].site)
        self._findings.add("compile", call, "torch.compile", detail, ADVICE, advice)

    def flex_attention(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        shape = [*query.shape[:3], key.shape[2]]
        scores = size(torch.Size(shape).numel() * max(query.itemsize, 4))
        detail = (
            "With the vendor's wheel its memory is quadratic in the sequence length: it makes the "
            f"whole {shape} score matrix, of {scores}, and several copies of it."
        )
        if not _is_in_inductor_graph():
            detail += " That wheel fuses it only under Inductor."
        elif min(query.shape[3], value.shape[3]) < _MIN_FLEX_HEAD_SIZE:
            detail += f" The vendor's Inductor refuses a head size under {_MIN_FLEX_HEAD_SIZE}."
            self._add("flex_attention", detail, _FLEX_ADVICE, FAILS)
            return
        else:
            detail += (
                " That wheel generates a fused kernel instead if triton-ascend is "
                "installed, which it documents only for the 950."
            )
        self._add("flex_attention", detail, _FLEX_ADVICE)


def _watch_flex_attention(reporter: _Reporter) -> None:
    """Wrap the forward pass, which eager mode and every backend call with real tensors."""
    module: Any = sys.modules[_FLEX_MODULE]
    forward = module.forward

    @wraps(forward)
    def watched(call: Any) -> Any:
        reporter.flex_attention(call.query, call.key, call.value)
        return forward(call)

    module.forward = watched


def watch(findings: Findings) -> None:
    """Turn off generated kernels, which would hide the operators that a card may fall back to."""
    os.environ["TORCH_NPU_GENERATED_KERNELS"] = "0"
    reporter = _Reporter(findings)
    compile_hooks.listeners.append(reporter.listen)
    when_imported("torch._dynamo", _hide_own_code)
    when_imported(_FLEX_MODULE, partial(_watch_flex_attention, reporter))
