"""Reports the CUDA calls that work under our transfer_to_npu, but not under the vendor's.

vendor_check/transfer.py writes transfer_gaps.json, by trying each call under the vendor's wheel.
"""

import ast
import json
import linecache
import sys
from functools import cache
from pathlib import Path
from types import FrameType

from torch_npu._core import transfer_calls
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.sites import Site
from torch_npu_tools.check.kinds import ADVICE, FAILS
from torch_npu_tools.user_code import is_user_code

TABLE = Path(__file__).with_suffix(".json")

# The modules whose frames lie between a script's call and its announcement.
_FORWARDING_PACKAGES = ("torch_npu.contrib._transfer.", "torch.backends")
_FORWARDING_MODULES = (
    "torch",
    "torch._compile",
    "torch._dynamo.eval_frame",
    "torch.nn.parallel.data_parallel",
    "torch_npu._core.transfer_calls",
)
# The vendor's wheel returns None for these, so only a use of the value fails.
_CAPABILITY_QUERIES = (
    "torch.cuda.get_device_capability",
    "torch.cuda.get_device_properties().major",
)

_USE_PROFILER = "Record with torch_npu.profiler.profile."
# Maps the start of a name to the spelling that works under both wheels. The longest match wins.
_ADVICE = {
    "": "Leave it out on the NPU.",
    "Tensor.type": "Use .to(device, dtype).",
    "TF32 for conv": "Set torch.npu.conv.allow_hf32 as well.",
    "TF32 for matmul": "Set torch.npu.matmul.allow_hf32 as well.",
    "torch.autograd.profiler": _USE_PROFILER,
    "torch.cuda.CUDAPluggableAllocator": "Use torch.npu.NPUPluggableAllocator.",
    "torch.cuda.Stream.cuda_stream": "Use npu_stream.",
    "torch.cuda._sanitizer": "Set TORCH_NPU_SANITIZER=1.",
    "torch.cuda.check_error": "Compare the status with 0.",
    "torch.cuda.cudart": "Use torch.npu.npurt(), or torch_npu.profiler.profile for profiling.",
    "torch.cuda.device_memory_used": "Use torch.npu.mem_get_info.",
    "torch.cuda.get_device_capability": "Set TORCH_NPU_DEVICE_CAPABILITY=8.0.",
    "torch.cuda.get_device_name": "Pass the device by position.",
    "torch.cuda.get_device_properties": "Pass the device by position.",
    "torch.cuda.get_device_properties().major": "Ask is_bf16_supported() instead.",
    "torch.cuda.get_stream_from_external": "Use torch.npu.ExternalStream.",
    "torch.cuda.graphs.": "Call the function of that name in torch.cuda or torch.npu.",
    "torch.cuda.is_tf32_supported": "Use torch.npu.is_bf16_supported.",
    "torch.cuda.memory.": "Call the function of that name in torch.cuda or torch.npu.",
    "torch.cuda.memory._": "Call the function of that name in torch.npu.memory.",
    "torch.cuda.nvtx": "Use range_start, range_end and mark of torch_npu.npu.mstx.",
    "torch.cuda.profiler": _USE_PROFILER,
    "torch.nn.DataParallel": "Use DistributedDataParallel, or the bare module on one device.",
    "torch.profiler.profile": "Export with tensorboard_trace_handler, and read its tables.",
    "torch.set_default_tensor_type": "Use torch.set_default_device and torch.set_default_dtype.",
}


@cache
def _gaps() -> dict[str, dict[str, str]]:
    gaps: dict[str, dict[str, str]] = json.loads(TABLE.read_text(encoding="utf-8"))["gaps"]
    return gaps


def _is_forwarding(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module in _FORWARDING_MODULES or module.startswith(_FORWARDING_PACKAGES)


@cache
def _enclosing_nodes(site: Site) -> list[ast.AST]:
    """Return the nodes that span the line, within its innermost function."""
    try:
        tree = ast.parse("".join(linecache.getlines(site.file)))
    except (SyntaxError, ValueError):  # The file has changed since it was imported.
        return []
    nodes: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr) and _spans(node, site.line):
            nodes = [] if isinstance(node, ast.FunctionDef) else [*nodes, node]
    return nodes


def _spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _is_caught(site: Site, error: str) -> bool:
    """Return whether a `try` around the line handles an exception of this class."""
    handled = {"Exception", "BaseException", error}
    return any(
        handler.type is None
        or any(isinstance(n, ast.Name) and n.id in handled for n in ast.walk(handler.type))
        for node in _enclosing_nodes(site)
        if isinstance(node, ast.Try) and any(_spans(part, site.line) for part in node.body)
        for handler in node.handlers
    )


def _is_only_shown(site: Site) -> bool:
    """Return whether the line prints or formats values, without comparing or indexing any."""
    nodes = _enclosing_nodes(site)
    is_shown = any(
        isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Name) and node.id == "print")
        for node in nodes
    )
    return is_shown and not any(isinstance(node, ast.Compare | ast.Subscript) for node in nodes)


def _describe(name: str, site: Site) -> tuple[str, str]:
    """Return the severity and the detail of a gap at this line."""
    gap = _gaps()[name]
    if "error" not in gap:
        return ADVICE, "The vendor's transfer_to_npu accepts this, but it does not reach the NPU."
    if name in _CAPABILITY_QUERIES:
        detail = "The vendor's transfer_to_npu gives None here, which cannot be compared."
        if _is_only_shown(site):
            return ADVICE, detail
    else:
        detail = f"The vendor's transfer_to_npu raises {gap['error']} for this."
    if _is_caught(site, gap["error"]):
        return ADVICE, f"{detail} The script's exception handler would run."
    return FAILS, detail


def watch(findings: Findings) -> None:
    """Report the gaps that user code calls directly."""

    def report(name: str) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and _is_forwarding(frame):
            frame = frame.f_back
        if frame is None or not is_user_code(frame.f_code.co_filename) or name not in _gaps():
            return
        site = Site.of(frame)
        severity, detail = _describe(name, site)
        advice = _ADVICE[max(filter(name.startswith, _ADVICE), key=len)]
        findings.add("cuda", site, name, detail, severity, advice)

    transfer_calls.listeners.append(report)
