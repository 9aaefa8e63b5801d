"""Names the uses of torch's CUDA interface that do not reach the NPU."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from torch_npu_tools.check.kinds import ADVICE, CHANGES_RESULTS, FAILS
from torch_npu_tools.check.report import Row, finding
from torch_npu_tools.check.scan.guards import Guard
from torch_npu_tools.check.scan.reach import Reach
from torch_npu_tools.check.scan.sources import Source, is_under, last_name, string

# All names below are relative to torch.cuda.
# Portable code calls these to choose a device.
_QUERIES = ("is_available", "is_initialized", "device_count", "nccl.is_available")
# Without CUDA, these do nothing or return an empty result. All others raise.
HARMLESS = """
    caching_allocator_enable empty_cache get_arch_list get_gencode_flags
    get_rng_state_all host_memory_stats host_memory_stats_as_nested_dict is_bf16_supported
    is_tf32_supported list_gpu_processes manual_seed manual_seed_all max_memory_allocated
    max_memory_cached max_memory_reserved memory_allocated memory_cached memory_reserved
    memory_stats memory_stats_as_nested_dict seed seed_all
""".split()  # noqa: SIM905
_NOT_CALLS_OF_CUDA = (
    "OutOfMemoryError",
    "CudaError",
    "jiterator",
    "_compile_kernel",
    "_memory_viz",
)
# The vendor's transfer_to_npu leaves these as they are, although ours redirects some of them.
NOT_TRANSFERRED = """
    CUDAPluggableAllocator ComplexDoubleStorage ComplexFloatStorage GreenContext
    caching_allocator_disabled caching_allocator_enable check_error clock_rate cudart
    current_solver_handle device_memory_used gds get_arch_list get_gencode_flags
    get_stream_from_external graphs is_tf32_supported list_gpu_processes memory memory_usage nccl
    nvtx power_draw profiler sparse streams temperature tunable _sleep
""".split()  # noqa: SIM905
_TRANSFERRED = ("memory._dump_snapshot", "memory._record_memory_history", "memory._snapshot")
_ADVICE = {
    "nvtx": "Use range_start, range_end and mark of torch_npu.npu.mstx.",
    "profiler": "Record with torch_npu.profiler.profile.",
    "cudart": "Use torch.npu.npurt(), or torch_npu.profiler.profile for profiling.",
    "nccl": "Use torch.distributed, with one process for each device.",
    "amp": 'Use torch.autocast("npu") and torch.amp.GradScaler("npu").',
    **dict.fromkeys(
        ("memory", "graphs", "streams"),
        "Use the name in torch.npu, or the one in torch.cuda itself.",
    ),
    **dict.fromkeys(
        ("clock_rate", "device_memory_used", "memory_usage", "power_draw", "temperature"),
        "Use torch.npu.mem_get_info or torch.npu.utilization, or the command npu-smi.",
    ),
}
_PORT = 'Write "npu" for "cuda" and torch.npu for torch.cuda, or use transfer_to_npu.'
_AUTOCAST = ("torch.autocast", "torch.amp.autocast", "torch.amp.GradScaler", "torch.GradScaler")
_SEEDS_NPU = ("torch.manual_seed", "torch.random.manual_seed", "torch.npu", "torch_npu.npu")


class Use(NamedTuple):
    """A call that asks for CUDA, and its severity if it runs without the transfer."""

    call: ast.Call
    name: str
    severity: str


def _is_cuda(node: ast.AST) -> bool:
    first = node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node
    return bool(re.fullmatch(r"cuda(:\d*)?", string(first)))


def _names_cuda(source: Source, node: ast.expr, depth: int = 2) -> bool:
    """Return whether an expression is always the device "cuda"."""
    if isinstance(node, ast.Call) and source.qualified(node.func) == "torch.device" and node.args:
        return _names_cuda(source, node.args[0], depth)
    if isinstance(node, ast.Name) and depth:
        values = [source.assigned(target) for target in source.definitions(node)]
        return bool(values) and all(v and _names_cuda(source, v, depth - 1) for v in values)
    return _is_cuda(node)


def _use(source: Source, call: ast.Call) -> Use | None:
    qualified = source.qualified(call.func)
    if qualified.startswith("torch.cuda."):
        name = qualified.removeprefix("torch.cuda.")
        if name in _QUERIES or is_under(name, *_NOT_CALLS_OF_CUDA):
            return None
        if is_under(name, "amp"):
            return Use(call, qualified, CHANGES_RESULTS)
        is_harmless = name.removeprefix("memory.").removeprefix("random.") in HARMLESS
        return Use(call, qualified, ADVICE if is_harmless else FAILS)
    is_method = isinstance(call.func, ast.Attribute) and not qualified
    if is_method and last_name(call) == "cuda":
        return Use(call, "cuda()", FAILS)
    devices = [k.value for k in call.keywords if k.arg in ("device", "device_type")]
    if qualified in _AUTOCAST or qualified == "torch.set_default_device" or last_name(call) == "to":
        devices += call.args[:1]
    elif not is_under(qualified, "torch") or qualified == "torch.device":
        return None
    if any(_names_cuda(source, device) for device in devices):
        severity = CHANGES_RESULTS if qualified in _AUTOCAST else FAILS
        return Use(call, f'{last_name(call)}("cuda")', severity)
    return None


def uses(source: Source) -> Iterator[Use]:
    """Yield the calls in a file that ask for CUDA."""
    return filter(None, (_use(source, call) for call in source.nodes(ast.Call)))


def _is_switched(call: ast.Call) -> bool:
    """Return whether mixed precision is asked for under a condition, or not at all."""
    enabled = [keyword.value for keyword in call.keywords if keyword.arg == "enabled"]
    return any(not isinstance(value, ast.Constant) or not value.value for value in enabled)


def _seeds_npu(reach: Reach) -> bool:
    return any(
        re.search("set_seed|seed_everything", last_name(call))
        or ("seed" in last_name(call) and is_under(source.qualified(call.func), *_SEEDS_NPU))
        for source in reach.program.sources
        for call in source.nodes(ast.Call)
    )


def _without_transfer(reach: Reach, use: Use, is_certain: bool) -> tuple[str, str]:
    if use.severity == FAILS:
        # If the call had run, the program would have ended with an error.
        if is_certain and not reach.run.is_complete:
            return FAILS, "It fails without CUDA."
        return ADVICE, "It fails without CUDA, if the program gets to this line."
    if use.severity == CHANGES_RESULTS:
        is_wanted = is_certain and not _is_switched(use.call)
        return use.severity if is_wanted else ADVICE, "Mixed precision stays off on the NPU."
    if "manual_seed" in use.name and is_certain and not _seeds_npu(reach):
        return CHANGES_RESULTS, "It does not seed the NPU, and nothing else does."
    return ADVICE, "It does not concern the NPU."


def _with_transfer(reach: Reach, use: Use, is_certain: bool) -> tuple[str, str]:
    detail = "The vendor's transfer_to_npu does not redirect it"
    if use.severity == ADVICE:
        return ADVICE, f"{detail}, so there it does not concern the NPU."
    if is_certain and not reach.run.is_complete:  # The run reports the calls that it makes.
        return FAILS, f"{detail}, so it fails under the vendor's wheel."
    return ADVICE, f"{detail}, so it fails there if the program gets to this line."


def findings(reach: Reach) -> Iterator[Row]:
    """Yield a finding for each call of CUDA that no test for CUDA and no handler protects."""
    transfer = reach.guards.transfer
    for source in reach.program.sources:
        for use in uses(source):
            name = use.name.removeprefix("torch.cuda.")
            if transfer and (name in _TRANSFERRED or not is_under(name, *NOT_TRANSFERRED)):
                continue
            guard = reach.guard(source, use.call)
            # With the transfer, a test for CUDA usually passes, and so protects nothing.
            if guard >= (Guard.HANDLER if transfer else Guard.CUDA_CONDITION):
                continue
            if transfer:
                severity, detail = _with_transfer(reach, use, guard is Guard.NONE)
            elif reach.is_likely(source, use.call):
                severity, detail = _without_transfer(reach, use, guard is Guard.NONE)
            else:
                continue
            default = "Remove it, or skip it on the NPU." if transfer else _PORT
            advice = _ADVICE.get(name.partition(".")[0], default)
            yield finding("cuda", use.name, detail, source.location(use.call), severity, advice)
