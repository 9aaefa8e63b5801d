"""What a Triton kernel may access, and the device fault that it gets for anything else."""

import inspect
import re

import pytest
import torch
import triton
import triton.language as tl

pytestmark = pytest.mark.emulator


@triton.jit(do_not_specialize=["read_at", "write_at"], do_not_specialize_on_alignment=["x", "out"])
def shifted(x, out, read_at, write_at):
    lanes = tl.program_id(1) * 8 + tl.arange(0, 8)
    values = tl.load(x + read_at + lanes)
    tl.store(out + write_at + lanes, values)


@triton.jit
def through_table(table, out):
    source = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.arange(0, 8), tl.load(source + tl.arange(0, 8)))


def numbers(count):
    return torch.arange(count, dtype=torch.float32, device="npu")


def fault_of(launch):
    with pytest.raises(torch.AcceleratorError, match="507035") as caught:
        launch()
        torch.npu.synchronize()
    return str(caught.value)


def site_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if text in line)}"


@pytest.mark.parametrize(
    ("read_at", "write_at", "verb", "program", "problem"),
    [
        (1, 0, "load", 2, "ends 4 bytes after the 96-byte storage of pointer argument 1"),
        (0, 3, "store", 2, "ends 4 bytes after the 96-byte storage of pointer argument 2"),
        (-2, 0, "load", 0, "starts 8 bytes before the 96-byte storage of pointer argument 1"),
        (0, -(1 << 50), "store", 0, f"starts {1 << 52} bytes before the 96-byte storage of "),
    ],
)
def test_a_fault_names_the_kernel_its_line_and_the_argument(
    read_at, write_at, verb, program, problem
):
    message = fault_of(lambda: shifted[1, 3](numbers(24), numbers(24), read_at, write_at))
    assert (
        f"Triton kernel shifted, program (0, {program}, 0), {site_of(shifted, f'tl.{verb}')}: "
        f"a {verb} of 4 bytes is out of bounds: it {problem}"
    ) in message


def test_the_bound_is_the_storage_and_not_the_view():
    x, out = numbers(24), numbers(8)
    shifted[(1,)](x[8:12], out, -8, 0)
    shifted[(1,)](x[8:12], x[8:9], 8, 0)
    assert out.tolist() == list(range(8))
    assert x.tolist() == [*range(8), *range(16, 24), *range(16, 24)]


def test_a_pointer_cannot_reach_another_argument():
    x, out = numbers(8), numbers(8) + 1
    distance = (out.data_ptr() - x.data_ptr()) // 4
    assert "pointer argument 1" in fault_of(lambda: shifted[(1,)](x, out, distance, 0))


def test_an_empty_tensor_has_no_elements_to_read():
    assert "the 0-byte storage" in fault_of(lambda: shifted[(1,)](numbers(0), numbers(8), 0, 0))


def test_an_address_from_a_table_must_be_device_memory():
    x, out, host = numbers(8) + 1, numbers(8), torch.ones(8).pin_memory()
    through_table[(1,)](torch.tensor([x.data_ptr()]).npu(), out)
    assert out.tolist() == list(range(1, 9))
    for address in (0, host.data_ptr()):
        table = torch.tensor([address]).npu()
        message = fault_of(lambda table=table: through_table[(1,)](table, out))
        assert f"at address {address:#x} is out of bounds: it lies in no allocation" in message


def test_a_misaligned_pointer_moves_tiles_and_faults_in_an_atomic():
    @triton.jit
    def count(x):
        tl.atomic_add(x, 1.0)

    raw, out = torch.zeros(40, dtype=torch.uint8, device="npu"), numbers(8)
    misaligned = triton.reinterpret(raw[1:], tl.float32)
    shifted[(1,)](out, misaligned, 0, 0)
    assert raw.cpu()[1:33].clone().view(torch.float32).tolist() == list(range(8))
    assert "has the misaligned address" in fault_of(lambda: count[(1,)](misaligned))


def test_a_fault_stops_the_programs_that_wait_and_those_not_started():
    @triton.jit
    def wait_for_second(flag):
        if tl.program_id(0) == 1:
            tl.store(flag + 1, 1)
        while tl.atomic_add(flag, 0) == 0:
            pass

    flag = torch.zeros(1, dtype=torch.int32, device="npu")
    assert "program (1, 0, 0)" in fault_of(lambda: wait_for_second[(40,)](flag))
    endless = 1, (1 << 31) - 1, 1000
    assert "out of bounds" in fault_of(lambda: shifted[endless](numbers(8), numbers(8), 0, 0))


def test_a_replay_faults_as_a_launch_does():
    x, out, graph = numbers(8), numbers(8), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        shifted[(1,)](x, out, 1, 0)
    assert "Triton kernel shifted" in fault_of(graph.replay)


def test_a_kernel_commits_only_the_pages_that_it_touches():
    def committed_kib():
        with open("/proc/self/status") as status:
            return int(re.search(r"RssShmem:\s*(\d+)", status.read())[1])

    cache, out = torch.empty(1 << 33, device="npu"), numbers(8)
    before = committed_kib()
    shifted[(1,)](out + 1, cache, 0, (1 << 33) - 8)
    shifted[(1,)](cache, out, (1 << 33) - 8, 0)
    assert out.tolist() == list(range(1, 9))
    assert committed_kib() - before < 10_000
    del cache
    torch.npu.empty_cache()


def test_a_fault_leads_back_to_its_launch_and_an_endless_kernel_can_be_stopped(run_python):
    def script():
        @triton.jit
        def overrun(x):
            tl.store(x + 1, 1)

        @triton.jit
        def endless(x):
            while tl.atomic_add(x, 0) == 0:
                pass

        x = torch.zeros(1, dtype=torch.int32, device="npu")
        line = inspect.currentframe().f_lineno + 2
        with pytest.raises(RuntimeError, match=rf"overrun was queued by \S*script.py:{line}\."):
            overrun[(1,)](x)
            x.neg().cpu()

        endless[(2,)](x)
        assert not torch.npu.current_stream().query()
        torch.npu.stop_device(0)
        torch.npu.restart_device(0)
        assert (x + 1).item() == 1

    run_python(script, TORCH_NPU_TRACK_LAUNCHES=1, TASK_QUEUE_ENABLE=1)
