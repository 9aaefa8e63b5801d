"""Tries the CUDA calls that our transfer_to_npu announces. It runs under either adapter.

Those that do not work are written to gaps.json, in the folder that the argument names.
"""

import ctypes.util
import importlib
import json
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

import torch_npu

_GRAPH = "g = cuda.CUDAGraph()\nwith cuda.graph(g): x + 1\n"
_PROFILE = "p = torch.profiler.profile()\nmethod = p.{}\nwith p: x + 1\nmethod()"
_LIBC = ctypes.util.find_library("c")

# Maps an announced name to a program that uses it. `expect` fails if a call has missed the NPU.
PROBES = {
    "Tensor.type('torch.cuda.*')": "expect(x.cpu().type('torch.cuda.FloatTensor').is_npu)",
    "TF32 for conv": "torch.backends.cudnn.allow_tf32 = False\nexpect(not npu.conv.allow_hf32)",
    "TF32 for matmul": "torch.set_float32_matmul_precision('high')\nexpect(npu.matmul.allow_hf32)",
    "torch.autograd.profiler.emit_nvtx": "with torch.autograd.profiler.emit_nvtx(): x + 1",
    "torch.autograd.profiler.profile(use_device='cuda')": (
        "with torch.autograd.profiler.profile(use_device='cuda') as p: x + 1\n"
        "expect(p.key_averages().total_average().device_time_total > 0)"
    ),
    "torch.cuda.CUDAGraph.enable_debug_mode": "cuda.CUDAGraph().enable_debug_mode()",
    "torch.cuda.CUDAGraph.instantiate": f"method = cuda.CUDAGraph.instantiate\n{_GRAPH}method(g)",
    "torch.cuda.CUDAPluggableAllocator": (
        f"cuda.CUDAPluggableAllocator({_LIBC!r}, 'malloc', 'free')"
    ),
    "torch.cuda.Stream.cuda_stream": "cuda.Stream().cuda_stream",
    "torch.cuda.Stream.priority_range": "cuda.Stream.priority_range()",
    "torch.cuda.caching_allocator_disabled": "with cuda.caching_allocator_disabled(): x + 1",
    "torch.cuda.check_error": "cuda.check_error(0)",
    "torch.cuda.cudart": "cuda.cudart().cudaMemGetInfo(0)",
    "torch.cuda.device_memory_used": "expect(cuda.device_memory_used() > 0)",
    "torch.cuda.get_device_capability": "cuda.get_device_capability() >= (7, 0)",
    "torch.cuda.get_device_name(device=)": "cuda.get_device_name(device=0)",
    "torch.cuda.get_device_properties(device=)": "cuda.get_device_properties(device=0)",
    "torch.cuda.get_device_properties().major": "cuda.get_device_properties(0).major >= 7",
    "torch.cuda.get_stream_from_external": "cuda.get_stream_from_external(npu.Stream().npu_stream)",
    "torch.cuda.graphs.make_graphed_callables": (
        "cuda.graphs.make_graphed_callables(torch.sin, (x.clone().requires_grad_(),))"
    ),
    "torch.cuda.is_tf32_supported": "expect(cuda.is_tf32_supported())",
    "torch.cuda.memory._set_allocator_settings": (
        "cuda.memory._set_allocator_settings('max_split_size_mb:512')"
    ),
    "torch.cuda.memory.caching_allocator_alloc": "cuda.memory.caching_allocator_alloc(8)",
    "torch.cuda.memory.caching_allocator_delete": (
        "cuda.memory.caching_allocator_delete(npu.caching_allocator_alloc(8))"
    ),
    "torch.cuda.memory.empty_cache": (
        "x.new_empty(1 << 24)\nbefore = npu.memory_reserved()\ncuda.memory.empty_cache()\n"
        "expect(npu.memory_reserved() < before)"
    ),
    "torch.cuda.memory.set_per_process_memory_fraction": (
        "cuda.memory.set_per_process_memory_fraction(1.0)"
    ),
    "torch.cuda.memory.use_mem_pool": "with cuda.memory.use_mem_pool(npu.MemPool()): x + 1",
    "torch.cuda.nvtx.mark": "cuda.nvtx.mark('a')",
    "torch.cuda.nvtx.range": "with cuda.nvtx.range('a'): x + 1",
    "torch.cuda.nvtx.range_end": "cuda.nvtx.range_end(0)",
    "torch.cuda.nvtx.range_push": "cuda.nvtx.range_push('a')",
    "torch.cuda.nvtx.range_pop": "cuda.nvtx.range_pop()",
    "torch.cuda.nvtx.range_start": "cuda.nvtx.range_end(cuda.nvtx.range_start('a'))",
    "torch.cuda.profiler.profile": "with cuda.profiler.profile(): x + 1",
    "torch.cuda.profiler.start": "cuda.profiler.start()",
    "torch.cuda.profiler.stop": "cuda.profiler.stop()",
    "torch.nn.DataParallel": "torch.nn.DataParallel(torch.nn.Linear(4, 1).cuda())(x[None])",
    "torch.profiler.profile.events": _PROFILE.format("events"),
    "torch.profiler.profile.key_averages": _PROFILE.format("key_averages"),
    "torch.set_default_tensor_type": (
        "torch.set_default_tensor_type(cuda.FloatTensor)\nmade = torch.ones(1)\n"
        "torch.set_default_tensor_type(torch.FloatTensor)\nexpect(made.is_npu)"
    ),
}

# These take no arguments. The first group must return something other than zero or nothing.
_QUERIES = """
    graphs.graph_pool_handle memory.get_allocator_backend memory.get_per_process_memory_fraction
    memory.host_memory_stats memory.host_memory_stats_as_nested_dict memory.max_memory_allocated
    memory.max_memory_cached memory.max_memory_reserved memory.mem_get_info memory.memory_allocated
    memory.memory_cached memory.memory_reserved memory.memory_snapshot memory.memory_stats
    memory.memory_stats_as_nested_dict memory.memory_summary
"""
_ACTIONS = """
    graphs.is_current_stream_capturing memory.reset_accumulated_host_memory_stats
    memory.reset_accumulated_memory_stats memory.reset_max_memory_allocated
    memory.reset_max_memory_cached memory.reset_peak_host_memory_stats
    memory.reset_peak_memory_stats tunable.enable tunable.is_enabled tunable.record_untuned_enable
    tunable.record_untuned_is_enabled tunable.tuning_enable tunable.tuning_is_enabled
"""
_TUNABLE_SETTERS = {
    "filename": "'results.csv'",
    "max_tuning_duration": "1",
    "max_tuning_iterations": "1",
    "numerical_check_tolerances": "False",
    "rotating_buffer_size": "1",
}
PROBES |= {f"torch.cuda.{name}": f"expect(cuda.{name}())" for name in _QUERIES.split()}
PROBES |= {f"torch.cuda.{name}": f"cuda.{name}()" for name in _ACTIONS.split()}
PROBES |= {
    f"torch.cuda.tunable.set_{name}": f"cuda.tunable.set_{name}({value})"
    for name, value in _TUNABLE_SETTERS.items()
}
# This comes last, since the sanitizer cannot be turned off.
PROBES["torch.cuda._sanitizer.enable_cuda_sanitizer"] = (
    "import torch.cuda._sanitizer as sanitizer\nsanitizer.enable_cuda_sanitizer()"
)


class _MissedTheNpu(Exception):
    pass


def _expect(condition: object) -> None:
    if not condition:
        raise _MissedTheNpu


def outcome(program: str) -> dict[str, str] | None:
    """Return None if the program works, its error if it raises, and {} if it misses the NPU."""
    names: dict[str, Any] = {"torch": torch, "cuda": torch.cuda, "npu": torch_npu.npu}
    names |= {"x": torch.ones(4, device="npu"), "expect": _expect}
    try:
        exec(program, names)
    except _MissedTheNpu:
        return {}
    except Exception as error:
        return {"error": type(error).__name__}
    return None


if __name__ == "__main__":
    os.chdir(sys.argv[1])  # The vendor's profiler leaves files in the working directory.
    importlib.import_module("torch_npu.contrib.transfer_to_npu")
    warnings.simplefilter("ignore")
    outcomes = {name: outcome(program) for name, program in PROBES.items()}
    gaps = {name: gap for name, gap in outcomes.items() if gap is not None}
    Path("gaps.json").write_text(json.dumps(gaps), encoding="utf-8")
