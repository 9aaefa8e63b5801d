"""Implements INDUCTOR_ASCEND_CHECK_ACCURACY, which compares each kernel's output with eager mode.

The graph runs a second time, operator by operator. Where a kernel computed a node's value, the two
are compared, and the run continues with the kernel's value. Each kernel is thus checked on its own
inputs.
"""

import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor.virtualized import V
from torch.fx import GraphModule, Interpreter, Node

from torch_npu._core import settings
from torch_npu.npu.random import get_rng_state, set_rng_state
from torch_npu.npu.utils import current_device

_DEFAULT_RTOL = {torch.float16: 1e-3, torch.bfloat16: 1.6e-2}
_TOLERANCES = "INDUCTOR_ASCEND_CHECK_ACCURACY_RTOL_ATOL"
_run = threading.local()


def is_checking() -> bool:
    return settings.flag("INDUCTOR_ASCEND_CHECK_ACCURACY")


def _given_tolerances() -> dict[str, float]:
    text = settings.text(_TOLERANCES).replace(" ", "").lower()
    found = [
        re.fullmatch(r"([ar]tol)=([\d.]+(?:e-?\d+)?)", part) for part in text.split(",") if part
    ]
    if not all(found):
        raise ValueError(f"{_TOLERANCES}={text} is not valid. Set it like rtol=1e-6,atol=1e-7.")
    return {match[1]: float(match[2]) for match in found if match}


def write_probes(nodes: list[Any], kernel: str) -> None:
    """Generate the calls of `probe` that follow a kernel's call in the wrapper code."""
    code = V.graph.wrapper_code
    for node in nodes:
        name, origin = node.node.get_name(), node.node.get_origin_node()
        if origin is not None and name in code.allocated and name not in V.graph.removed_buffers:
            code.writeline(f"npu_probe({kernel!r}, {origin.name!r}, {name})")


def probe(kernel: str, node: str, value: torch.Tensor) -> None:
    """Keep a copy of the value that a kernel computed for a node."""
    _run.written[node] = kernel, value.clone()


class _Checker(Interpreter):
    def run_node(self, n: Node) -> Any:
        expected = super().run_node(n)
        kernel, found = _run.written.pop(n.name, ("", None))
        if found is None or not isinstance(expected, torch.Tensor) or found.shape != expected.shape:
            return expected
        tolerances: Any = {
            "rtol": _DEFAULT_RTOL.get(expected.dtype, 1.3e-6),
            "atol": 1e-5,
        } | _given_tolerances()
        try:
            torch.testing.assert_close(
                found.cpu(), expected.cpu(), equal_nan=True, check_dtype=False, **tolerances
            )
        except AssertionError as error:
            details = " ".join(str(error).split()[3:])
            warnings.warn(
                f"CHECK ACCURACY FAILED! Kernel: {kernel}, node: {n.name}. {details}", stacklevel=1
            )
        return torch.empty_like(expected).copy_(found)


def checked(
    function: Callable[[list[Any]], Any], module: GraphModule
) -> Callable[[list[Any]], Any]:
    """Wrap a compiled function, so that each call is compared with running `module` eagerly."""

    def copy(value: Any) -> Any:
        return (
            torch._prims_common.clone_preserve_strides(value) if torch.is_tensor(value) else value
        )

    def run(inputs: list[Any]) -> Any:
        with torch.no_grad():
            copies, random_state = list(map(copy, inputs)), get_rng_state()
            _run.written = {}
            results = function(inputs)
            with torch.random.fork_rng([current_device()], device_type="npu"):
                set_rng_state(random_state)
                _Checker(module).run(*copies)
        return results

    return run
