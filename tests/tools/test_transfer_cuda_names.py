"""Under transfer_to_npu, each of CUDA's public names works on the NPU or says that it cannot."""

import pytest
import torch


def every_name_is_handled():
    import importlib
    import inspect
    import pkgutil

    # Torch's own versions of these are right: they hold no CUDA, or call names that are replaced.
    kept = set(
        """
        CudaError DeferredCudaCallError cudaStatus get_arch_list get_gencode_flags GreenContext
        GradScaler autocast amp_definitely_not_available broadcast broadcast_coalesced gather
        reduce_add reduce_add_coalesced scatter
        """.split()  # noqa: SIM905
    )
    torch.npu.init()
    submodules = [m.name for m in pkgutil.iter_modules(torch.cuda.__path__) if m.name[0] != "_"]
    seen, refused = 0, set()
    for suffix in ("", *(f".{name}" for name in submodules)):
        module = importlib.import_module(f"torch.cuda{suffix}")
        for name in getattr(module, "__all__", None) or dir(module):
            value = getattr(module, name)
            if name.startswith("_") or name in kept or not callable(value):
                continue
            home = value.__module__
            assert not home.startswith("torch.cuda"), f"{module.__name__}.{name} is still CUDA's"
            seen += 1
            if inspect.isfunction(value) and value.__name__ == "refuse":
                with pytest.raises(NotImplementedError, match=f"{name} has no counterpart"):
                    value()
                refused.add(name)
    assert seen > 150 and {"temperature", "all_reduce", "GdsFile"} <= refused
    with pytest.raises(NotImplementedError, match="set_stream_limit"):
        torch.cuda.GreenContext.create(num_sms=1)
    with pytest.raises(AttributeError, match="no counterpart"):
        torch.cuda.get_device_properties(device=0).shared_memory_per_block  # noqa: B018
    assert torch.cuda.default_generators[0].device == torch.device("npu", 0)


def storages_and_legacy_types():
    host = torch.arange(4.0)
    for storage in (
        host.untyped_storage().cuda(),
        host.untyped_storage().to(device="cuda"),
        host.storage().cuda(0),
        torch.UntypedStorage(16, device="cuda").copy_(host.untyped_storage()),
        torch.TypedStorage([0, 1, 2, 3], dtype=torch.float32, device="cuda"),
        torch.cuda.FloatStorage([0, 1, 2, 3]),
    ):
        assert storage.is_cuda and storage.device.type == "npu"
        assert torch.empty(0, device="cuda").set_(storage).tolist() == host.tolist()
    assert not host.untyped_storage().is_cuda and not host.storage().is_cuda
    assert torch.cuda.ComplexFloatStorage([1j]).tolist() == [1j]
    assert host.pin_memory("cuda").is_pinned("cuda")
    assert host.untyped_storage().pin_memory().is_pinned()
    assert not hasattr(host.cuda(), "__cuda_array_interface__")
    loader = torch.utils.data.DataLoader(host, 2, pin_memory=True, pin_memory_device="cuda")
    assert next(iter(loader)).is_pinned()
    packed = torch.nn.utils.rnn.pack_sequence([host[:2], host], enforce_sorted=False).cuda()
    assert packed.is_cuda and packed.sorted_indices.is_npu and packed.batch_sizes.is_cpu

    for kind in (torch.cuda.HalfTensor, "torch.cuda.HalfTensor"):
        torch.set_default_tensor_type(kind)
        for made in (torch.ones(2), torch.Tensor(2, 3), torch.nn.Linear(2, 2).weight):
            assert made.is_npu and made.dtype == torch.float16
        torch.set_default_tensor_type(torch.FloatTensor)
        for made in (torch.ones(2), torch.Tensor(2, 3)):
            assert made.is_cpu and made.dtype == torch.float32


def tf32_sets_hf32():
    backends, npu = torch.backends, torch.npu

    def state():
        return npu.matmul.allow_hf32, npu.conv.allow_hf32

    assert state() == (False, True)
    backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32 = True, False
    assert state() == (True, False) and backends.cuda.matmul.allow_tf32
    with backends.cudnn.flags(allow_tf32=True):
        assert state() == (True, True)
    for precision, allowed in (("highest", False), ("high", True), ("highest", False)):
        torch.set_float32_matmul_precision(precision)
        assert state() == (allowed, False)
    backends.cuda.matmul.fp32_precision = "tf32"
    assert state() == (True, False)
    backends.cuda.matmul.fp32_precision = backends.cudnn.conv.fp32_precision = "none"
    backends.fp32_precision = "tf32"
    assert state() == (True, True)
    backends.cudnn.conv.fp32_precision = "ieee"
    assert state() == (True, False)
    backends.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = True
    assert state() == (False, True)


def host_memory_is_registered():
    runtime, host = torch.cuda.cudart(), torch.ones(1000)
    torch.cuda.check_error(runtime.cudaHostRegister(host.data_ptr(), host.nbytes, 0))
    with pytest.raises(torch.cuda.CudaError, match="CANN's error"):
        torch.cuda.check_error(runtime.cudaHostRegister(host.data_ptr(), host.nbytes, 1))
    assert runtime.cudaHostUnregister(host.data_ptr()) == runtime.cudaError.success
    assert runtime.cudaHostUnregister(host.data_ptr()) != runtime.cudaError.success


def profilers_record_the_npu():
    import json
    import os
    from pathlib import Path

    x, nvtx = torch.ones(8, device="cuda"), torch.cuda.nvtx
    with pytest.warns(UserWarning, match="set ASCEND_WORK_PATH"), torch.cuda.profiler.profile():
        assert not torch.autograd._profiler_enabled()
    os.environ["ASCEND_WORK_PATH"] = "work"
    nvtx.mark("too early")
    torch.cuda.cudart().cudaProfilerStart()
    with torch.autograd.profiler.emit_nvtx(), nvtx.range("step {}", 3):
        assert nvtx.range_push("inner") == 1
        x.neg()
        assert nvtx.range_pop() == 1
    nvtx.range_end(nvtx.range_start("started"))
    nvtx.mark("marked")
    torch.cuda.profiler.stop()
    (trace,) = Path("work").rglob("trace_view.json")
    text = json.dumps(json.loads(trace.read_text()))
    for name in ("step 3", "inner", "started", "marked", "aten::neg", "aclnnNeg"):
        assert name in text, name
    assert "too early" not in text

    for options in ({"use_cuda": True}, {"use_device": "cuda"}):
        with torch.autograd.profiler.profile(**options) as profile:
            x.neg()
        assert profile.key_averages().total_average().device_time_total > 0
        for key in ("cuda_time_total", "self_cuda_time_total", "self_cuda_memory_usage"):
            assert "aclnnNeg" in profile.key_averages().table(sort_by=key)


def compiled_code_keeps_its_ranges_and_settings():
    def step(x):
        torch.cuda.nvtx.range_push("outer")
        with torch.cuda.nvtx.range("inner"):
            x = x.sin()
            depths.append(torch.cuda.nvtx.range_push("innermost"))
            torch.cuda.nvtx.range_pop()
        depths.append(torch.cuda.nvtx.range_pop())
        return x + 1

    def chooses(x):
        is_new = torch.cuda.get_device_capability() >= (7, 0) and torch.cuda.is_available()
        has_cores = torch.cuda.get_device_properties(0).multi_processor_count > 0
        return x + 1 if is_new and has_cores and x.is_cuda else x

    depths, x = [], torch.zeros(2, device="cuda")
    torch.npu.matmul.allow_hf32 = True
    compiled = torch.compile(step, backend="eager")
    assert [compiled(x).tolist() for _ in range(2)] == [[1, 1]] * 2 and depths == [2, 0] * 2
    assert torch.compile(chooses, backend="eager", fullgraph=True)(x).tolist() == [1, 1]
    assert torch.npu.matmul.allow_hf32


def checkpoints_are_saved():
    import torch.distributed.checkpoint as checkpoint

    checkpoint.save({"x": torch.ones(2, device="cuda")}, checkpoint_id="saved", no_dist=True)
    state = {"x": torch.zeros(2, device="cuda")}
    checkpoint.load(state, checkpoint_id="saved", no_dist=True)
    assert state["x"].tolist() == [1, 1]


@pytest.mark.emulator
def test_cudas_names(run_python):
    def script():
        import os

        # The transfer has not started CANN, so the script can still choose its devices.
        os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "1"
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        assert torch.cuda.device_count() == 1
        with pytest.warns(UserWarning, match="Set PYTORCH_NPU_ALLOC_CONF"):
            torch.cuda.init()
        with pytest.warns(UserWarning, match="use_deterministic_algorithms"):
            torch.backends.cudnn.deterministic = True
        every_name_is_handled()
        storages_and_legacy_types()
        tf32_sets_hf32()
        host_memory_is_registered()
        profilers_record_the_npu()
        compiled_code_keeps_its_ranges_and_settings()
        checkpoints_are_saved()

    run_python(script, TORCH_TRANSFER_TO_NPU=1, NPU_EMU_DEVICES=2)
