"""One process that uses several devices."""

import pytest
import torch

pytestmark = pytest.mark.emulator


@pytest.mark.parametrize("queue", [0, 1])
def test_copies_and_waits_order_two_devices(run_python, queue):
    def script():
        import time

        first, second = torch.npu.current_stream(0), torch.npu.current_stream(1)
        x, y = torch.zeros(4, device="npu:0"), torch.zeros(4, device="npu:1")

        def delay(stream):
            with torch.npu.device(stream.device):
                torch.npu._launch_host_func(stream, time.sleep, 0.1)

        delay(first)
        assert (x.fill_(1).to("npu:1") + 1).tolist() == [2] * 4

        delay(second)
        before = y.clone()
        y.copy_(x)
        assert (before.tolist(), y.tolist()) == ([0] * 4, [1] * 4)

        host = torch.zeros(4).pin_memory()
        delay(first)
        host.copy_(x.fill_(3), non_blocking=True)
        second.wait_stream(first)
        assert y.copy_(host, non_blocking=True).tolist() == [3] * 4

        weight = torch.ones(4, device="npu:0", requires_grad=True)
        loss = (weight.to("npu:1") * y).sum()
        delay(second)
        loss.backward()
        assert weight.grad.tolist() == [3] * 4

        with pytest.raises(torch.AcceleratorError, match="out of range"):
            x.index_select(0, torch.tensor([9], device="npu:0")).to("npu:1").cpu()
        gate = torch.npu.ExternalEvent()
        gate.record(first)
        with pytest.raises(RuntimeError, match="npu:1 cannot wait for an ExternalEvent of npu:0"):
            gate.wait(second)

    run_python(script, NPU_EMU_DEVICES=2, TASK_QUEUE_ENABLE=queue)


def test_a_device_copies_to_more_devices_than_it_can_have_as_peers(run_python):
    def script():
        want = torch.arange(6.0).view(2, 3)
        x = want.npu()
        for index in range(1, 11):
            there = x.T.to(f"npu:{index}", torch.half)
            assert torch.equal(there.to("npu:0", torch.float).cpu(), want.T)

    run_python(script, NPU_EMU_DEVICES=11)


@pytest.mark.parametrize("devices", ["1,0", "0,0", "0,2,1"])
def test_a_list_of_devices_that_cann_rejects_gives_none(run_python, devices):
    def script():
        with pytest.warns(
            UserWarning, match=r"ASCEND_RT_VISIBLE_DEVICES.*ascending order, each once"
        ):
            assert torch.npu.device_count() == 0
        with pytest.raises(RuntimeError, match="ascending order"):
            torch.ones(1, device="npu")

    run_python(script, NPU_EMU_DEVICES=4, ASCEND_RT_VISIBLE_DEVICES=devices)


@pytest.mark.parametrize(("devices", "count"), [(" 0, 2\r", 2), ("1,9,2", 1), ("", 0), ("-1", 0)])
def test_the_count_is_the_same_before_and_after_cann_has_started(run_python, devices, count):
    def script():
        assert torch.npu.device_count() == count
        if count:
            assert torch.ones(1, device=f"npu:{count - 1}").item() == 1
        else:
            with pytest.raises(RuntimeError, match="this process sees 0 NPUs"):
                torch.ones(1, device="npu")
        assert torch.npu.device_count() == count

    run_python(script, NPU_EMU_DEVICES=4, ASCEND_RT_VISIBLE_DEVICES=devices)
