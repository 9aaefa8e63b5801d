"""A Triton kernel's launch: its arguments, grid and stream, and the tools that observe it."""

import csv
import json

import pytest
import torch
import triton
import triton.language as tl

import torch_npu
from tests.support import keep_busy
from torch_npu import _C, profiler
from torch_npu.npu._sanitizer import NPUSanitizerErrors, enable_npu_sanitizer, npu_sanitizer

pytestmark = pytest.mark.emulator


@triton.jit(do_not_specialize=["count"], do_not_specialize_on_alignment=["source", "target"])
def copy_kernel(source, target, count):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(target + at, tl.load(source + at, at < count), at < count)


def copy(source, target, count):
    copy_kernel[(triton.cdiv(count, 64),)](source, target, count)
    return target


def copy_bytes(source, target, count):
    return copy(triton.reinterpret(source, tl.int8), triton.reinterpret(target, tl.int8), count)


def numbers(count):
    return torch.arange(count, dtype=torch.float32, device="npu")


def empty(count):
    return torch.full((count,), -1.0, device="npu")


@pytest.mark.parametrize(
    "dtype",
    [
        *(torch.bool, torch.uint16, torch.uint32, torch.uint64, torch.float64, torch.complex64),
        *(torch.float8_e4m3fn, torch.float8_e5m2fnuz, torch.float4_e2m1fn_x2, torch.bits4x2),
    ],
    ids=str,
)
def test_a_tensor_may_have_any_dtype(dtype):
    source = torch.randint(2, (128,), dtype=torch.uint8)
    target = torch.zeros_like(source, device="npu")
    copy_bytes(source.npu().view(dtype)[2:], target.view(dtype)[2:], 128 - 2 * dtype.itemsize)
    source[: 2 * dtype.itemsize] = 0
    assert torch.equal(target.cpu(), source)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.view([2] * 10),
        lambda x: x.view([2] * 10).permute(*range(9, -1, -1)),
        lambda x: x[:1].expand(1024),
        lambda x: x[::2],
        lambda x: x[0],
        torch._neg_view,
    ],
    ids=["rank 10", "permuted", "overlapping", "strided", "scalar", "negated"],
)
def test_a_kernel_works_on_the_storage_whatever_the_view(view):
    source, target = numbers(1030), empty(1030)
    copy(view(source[3:1027]), view(target[5:1029]), 1024)
    assert target.tolist() == [-1] * 5 + list(range(3, 1027)) + [-1]


def test_one_storage_may_be_passed_twice():
    x = numbers(128)
    copy(x, x, 128)
    copy(x[64:], x, 64)
    assert x.tolist() == list(range(64, 128)) * 2


def test_writing_to_a_lazy_clone_leaves_the_original():
    original = numbers(8)
    clone = original._lazy_clone()
    copy(clone[4:], clone, 4)
    assert (original.tolist(), clone.tolist()) == (list(range(8)), [4, 5, 6, 7] * 2)


def test_empty_tensors_and_grids_do_nothing():
    target = empty(4)
    for placeholder in (empty(0), torch.empty(0)):  # Both have a null address.
        copy_kernel[(1,)](placeholder, target, 0)
        copy_kernel[(1,)](placeholder, placeholder, 0)
    for grid in ((0,), (1, 0), (1, 1, 0)):
        copy_kernel[grid](numbers(4), target, 4)
    assert target.tolist() == [-1] * 4


@pytest.mark.parametrize("grid", [(1, 1, 1), (7, 1, 3), (3, 5, 2), (131, 17, 31)], ids=str)
def test_each_program_runs_once(grid):
    @triton.jit
    def mark(out):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        place = (x * tl.num_programs(1) + y) * tl.num_programs(2) + z
        tl.atomic_add(out + place, place + 1)

    out = torch.zeros(grid, dtype=torch.int32, device="npu")
    mark[grid](out)
    assert torch.equal(out.cpu().flatten(), torch.arange(1, out.numel() + 1, dtype=torch.int32))


def test_as_many_programs_as_the_chip_has_cores_can_meet_at_a_barrier():
    @triton.jit
    def meet(arrived, seen):
        count = tl.atomic_add(arrived, 1) + 1
        while count < tl.num_programs(0):
            count = tl.atomic_add(arrived, 0)
        tl.store(seen + tl.program_id(0), count)

    cores = torch.npu.get_device_properties().vector_core_num
    arrived, seen = (torch.zeros(n, dtype=torch.int32, device="npu") for n in (1, cores))
    meet[(cores,)](arrived, seen)
    assert seen.tolist() == [cores] * cores


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: torch.ones(4), "it is a cpu tensor"),
        (lambda: torch.tensor(1.0), "it is a cpu tensor"),
        (lambda: torch.ones(4).pin_memory(), "it is a cpu tensor"),
        (lambda: torch.ones(4, device="meta"), "it is a meta tensor"),
    ],
)
def test_host_memory_is_refused(make, reason):
    with pytest.raises(ValueError, match=f"argument 2 .* of copy_kernel cannot .*: {reason}"):
        copy(numbers(4), make(), 1)


def test_a_private_format_and_a_freed_storage_are_refused(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    with pytest.raises(ValueError, match="private format FRACTAL_NZ"):
        copy(torch_npu.npu_format_cast(numbers(1024).view(32, 32), 29), empty(4), 4)
    freed = numbers(4)
    freed.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="it has no memory"):
        copy(freed, empty(4), 4)


@pytest.mark.parametrize("grid", [(-1,), (1 << 31,), (1 << 30, 1 << 30, 1 << 30)], ids=str)
def test_an_impossible_grid_is_refused(grid):
    with pytest.raises(ValueError, match=r"copy_kernel cannot have the grid .* (negative|large)"):
        _C.launch_triton(1, "copy_kernel", "", *(*grid, 1, 1)[:3])


def test_a_kernel_runs_in_order_on_the_current_stream():
    side, source, target = torch.npu.Stream(), empty(64), empty(64)
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        keep_busy()
        source.fill_(3)
        result = copy(source, target, 64) * 2
    side.synchronize()
    assert result.tolist() == [6] * 64


def test_a_graph_replays_a_kernel():
    source, target, graph = numbers(100), empty(100), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = copy(source + 1, target, 100) * 2
    assert target.tolist() == [-1] * 100
    for value in (3, 4):
        source.fill_(value)
        graph.replay()
        assert result.tolist() == [2 * value + 2] * 100


def test_the_profiler_shows_the_kernel_by_its_name(tmp_path):
    source, target = numbers(128).view(2, 64), empty(128)
    handler = profiler.tensorboard_trace_handler(str(tmp_path))
    with profiler.profile(on_trace_ready=handler, record_shapes=True):
        copy(source, target, 128)
    (details,) = tmp_path.rglob("kernel_details.csv")
    (row,) = csv.DictReader(details.read_text().splitlines())
    assert (row["Name"], row["Operator"]) == ("copy_kernel", "copy_kernel")
    assert (row["Input Shapes"], row["Output Shapes"]) == ("2,64;128", "128")
    trace = json.loads(details.with_name("trace_view.json").read_text())
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    assert {"cpu_op", "kernel"} <= {e["cat"] for e in events if e.get("name") == "copy_kernel"}


@pytest.fixture
def side_stream():
    """Return a second stream, with the sanitizer on."""
    enable_npu_sanitizer()
    yield torch.npu.Stream()
    npu_sanitizer.disable()


def test_the_sanitizer_sees_what_a_kernel_reads_and_writes(side_stream):
    source, target = numbers(64), empty(64)
    side_stream.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side_stream):
        copy(source, target, 64)
    source.sum()
    with pytest.raises(NPUSanitizerErrors, match="kernel copy_kernel writes pointer argument 2"):
        target.sum()
    with pytest.raises(NPUSanitizerErrors, match="kernel copy_kernel reads pointer argument 1"):
        source.zero_()
    with pytest.raises(NPUSanitizerErrors, match="Then Triton kernel copy_kernel reads"):
        copy(target, empty(64), 64)
    torch.npu.current_stream().wait_stream(side_stream)
    assert copy(target, empty(64), 64).tolist() == list(range(64))


@pytest.mark.parametrize(
    "settings",
    [
        {"TASK_QUEUE_ENABLE": 1, "TORCH_NPU_LAZY_FUSION": "True"},
        {"TASK_QUEUE_ENABLE": 2, "TORCH_NPU_GENERATED_KERNELS": 0},
    ],
    ids=str,
)
def test_queues_lazy_fusion_devices_the_log_and_the_trace(run_python, tmp_path, settings):
    def script():
        @triton.jit
        def increment(x):
            tl.store(x + tl.arange(0, 4), tl.load(x + tl.arange(0, 4)) + 1)

        x = torch.zeros(4, device="npu")
        for _ in range(10):
            x = x * 2
            increment[(1,)](x)
        assert x.tolist() == [1023] * 4
        other = x.to("npu:1")
        with pytest.raises(ValueError, match="it is on npu:1, but the current device is npu:0"):
            increment[(1,)](other)
        with torch.npu.device(1):
            increment[(1,)](other)
        assert other.tolist() == [1024] * 4

    trace = tmp_path / "trace"
    done = run_python(
        script, NPU_EMU_DEVICES=2, NPU_EMU_TRACE=trace, TORCH_NPU_LOGS="op_plugin", **settings
    )
    assert done.stderr.count("increment(results=float32[4])") == 11
    assert trace.read_text().count('"increment"') == 11


def test_a_chip_without_triton_is_refused(run_python):
    def script():
        with pytest.raises(RuntimeError, match="add cannot run on Ascend310P3"):
            _C.launch_triton(1, "add", "", 1, 1, 1)

    run_python(script, NPU_EMU_CHIP="Ascend310P3")


def test_with_kernels_off_small_integers_are_computed_and_zeros_do_no_harm(run_python):
    def script():
        import resource

        @triton.jit
        def double(x, out):
            at = tl.program_id(0).to(tl.int64) * 4 + tl.arange(0, 4)
            tl.store(out + at, tl.load(x + at) * 2)

        @triton.jit
        def walk(steps, out):
            place = 0
            while place < 10:
                place += tl.load(steps)
            tl.store(out, place)

        @triton.jit
        def last(lengths, out):
            tl.store(out, tl.load(lengths + tl.load(lengths) - 1))

        out = torch.ones(4, dtype=torch.int32, device="npu")
        double[(1,)](torch.arange(4, dtype=torch.int32, device="npu"), out)
        assert out.tolist() == [0, 2, 4, 6]

        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        big = torch.ones(1 << 30, dtype=torch.int32, device="npu")
        double[(1 << 28,)](big, big)
        assert big[-2:].tolist() == [0, 0]
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200_000

        for kernel in (walk, last):
            kernel[(1,)](big[:4].clone(), out.fill_(1))
            assert out.tolist() == [0] * 4

    run_python(script, NPU_EMU_KERNELS="off")
