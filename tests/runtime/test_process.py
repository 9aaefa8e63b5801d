"""Start-up, settings, fork and exit. Each test needs a new process."""

from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.emulator


def test_autoload_starts_nothing_until_first_use(run_python):
    def script():
        import os
        import sys

        def mapped(name):
            return name in Path("/proc/self/maps").read_text()

        torch.manual_seed(1)
        assert not mapped("libascendcl")
        threads = len(os.listdir("/proc/self/task"))
        assert torch.npu.device_count() == 1 and torch.accelerator.is_available()
        properties = torch.npu.get_device_properties(0)
        assert (properties.name, properties.total_memory) == ("Ascend910B3", 64 << 30)
        assert torch.npu.memory_allocated() == 0 and torch.npu.is_emulated()
        assert not torch.npu.is_initialized() and not mapped("npu-emu-device")
        assert len(os.listdir("/proc/self/task")) == threads
        print("first use", file=sys.stderr, flush=True)
        torch.ones(1, device="npu"), torch.ones(1, device="npu")
        assert torch.npu.is_initialized() and mapped("npu-emu-device")
        assert torch.accelerator.current_accelerator().type == "npu"

    done = run_python(script, TORCH_NPU_RUNTIME="auto")
    before, announcement = done.stderr.splitlines()
    assert before == "first use" and "emulator" in announcement


def test_importing_replaces_nothing_in_torch(run_python):
    def script():
        owners = [
            torch,
            torch.Tensor,
            torch.nn.Module,
            torch.cuda,
            torch.serialization,
            torch.nn.functional,
        ]
        before = [dict(vars(owner)) for owner in owners]
        import torch_npu

        for owner, old in zip(owners, before, strict=True):
            assert [name for name, value in old.items() if vars(owner)[name] is not value] == []
        assert torch_npu.__version__.startswith(torch.__version__.partition("+")[0] + "+open.")

    run_python(script, TORCH_DEVICE_BACKEND_AUTOLOAD=0)


def test_off_registers_nothing(run_python):
    def script():
        import torch_npu

        assert not hasattr(torch, "npu") and torch.accelerator.current_accelerator() is None
        with pytest.raises(AttributeError, match="TORCH_NPU_RUNTIME=off"):
            _ = torch_npu.npu

    run_python(script, TORCH_NPU_RUNTIME=" Off ")


def test_autoload_leaves_a_working_gpu_alone(run_python):
    def script():
        import torch_npu_autoload

        torch.cuda.device_count = lambda: 1
        torch_npu_autoload.autoload()
        assert not hasattr(torch, "npu")

    run_python(script, TORCH_DEVICE_BACKEND_AUTOLOAD=0, TORCH_NPU_RUNTIME="auto")


def test_a_bad_setting_is_named_and_can_be_fixed(run_python):
    def script():
        import os

        def refused(name, value, remedy):
            os.environ[name] = value
            with pytest.raises(RuntimeError, match=f"{name}={value}.*{remedy}"):
                torch.ones(1, device="npu")
            del os.environ[name]

        refused("TORCH_NPU_RUNTIME", "gpu", "auto, cann, emulator, off")
        refused("TORCH_NPU_RUNTIME", "cann", "source its set_env.sh")
        refused("NPU_EMU_CHIP", "H100", "Ascend910B3")
        refused("NPU_EMU_DEVICES", "0", "from 1 to 16")
        refused("NPU_EMU_MEMORY", "lots", "such as 512M")
        refused("NPU_EMU_KERNELS", "maybe", "on or off")
        refused("NPU_EMU_JITTER", "-1", "whole number")
        refused("TASK_QUEUE_ENABLE", "3", "0, 1, 2")
        assert torch.ones(2, device="npu").sum().item() == 2

    run_python(script, ASCEND_HOME_PATH="")


def test_a_runtime_that_cannot_load_warns_and_finds_no_device(run_python):
    def script():
        with pytest.warns(UserWarning, match="NPU_EMU_CHIP=H100"):
            assert not torch.npu.is_available()
        torch.ones(1, requires_grad=True).sum().backward()

    run_python(script, NPU_EMU_CHIP="H100")


def test_devices_are_numbered_selected_and_kept_apart(run_python):
    def script():
        assert torch.npu.device_count() == 2
        with torch.npu.device(1):
            second = torch.ones(3, device="npu")
        first = torch.ones(3, device="npu")
        assert (first.device.index, (second * 2).device.index) == (0, 1)
        assert torch.npu.can_device_access_peer(0, 1)
        assert (first + second.to(0, torch.float16)).tolist() == [2, 2, 2]
        with pytest.raises(RuntimeError, match="npu:0 and npu:1"):
            first + second
        for use in (
            torch.npu.set_device,
            torch.npu.get_device_name,
            lambda i: torch.ones(1, device=f"npu:{i}"),
        ):
            with pytest.raises(
                RuntimeError, match=r"index 2: this process sees 2.*NPU_EMU_DEVICES"
            ):
                use(2)
        with pytest.raises(RuntimeError, match="index 256"):
            torch.npu.set_device(256)
        assert torch.npu.current_device() == 0

    run_python(script, LOCAL_WORLD_SIZE=4, ASCEND_RT_VISIBLE_DEVICES="1, 3")


def test_the_310p_has_no_bfloat16_and_no_flash_attention(run_python):
    def script():
        assert torch.npu.get_device_name() == "Ascend310P3" and not torch.npu.is_bf16_supported()
        x = torch.randn(1, 2, 4, 8)
        with pytest.raises(RuntimeError, match="no bfloat16: use float16"):
            x.bfloat16().npu() + 1
        with pytest.raises(RuntimeError, match="no kernel for Ascend310P3"):
            torch.ops.npu.npu_fusion_attention(*[x.npu()] * 3, 2, "BNSD")
        attend = torch.nn.functional.scaled_dot_product_attention
        torch.testing.assert_close(attend(*[x.npu()] * 3).cpu(), attend(x, x, x), atol=5e-3, rtol=0)

    run_python(script, NPU_EMU_CHIP="ascend310p3")


def test_the_950_saves_other_batch_norm_statistics_and_rounds_to_hf32_on_request(run_python):
    def script():
        assert torch.npu.get_device_name().startswith("Ascend950DT")
        x = torch.randn(8, 3)

        def statistics(t):
            return torch.native_batch_norm(t, None, None, None, None, True, 0.1, 1e-5)[2].cpu()

        torch.testing.assert_close(statistics(x.npu()), statistics(x))

        fine, one = torch.tensor([[1 + 2**-20]], device="npu"), torch.ones(1, 1, device="npu")
        assert (fine @ one).item() > 1
        torch.npu.matmul.allow_hf32 = True
        assert (fine @ one).item() == 1

    run_python(script, NPU_EMU_CHIP="Ascend950DT", NPU_EMU_HF32=1)


def test_fork_works_before_first_use_and_is_refused_after(run_python):
    def script():
        import os

        def in_child(work):
            if (child := os.fork()) == 0:
                try:
                    work()
                    os._exit(0)
                finally:
                    os._exit(1)
            assert os.waitpid(child, 0)[1] == 0

        def refused():
            for use in (
                lambda: kept[0] + 1,
                lambda: torch.ones(1, device="npu"),
                torch.npu.synchronize,
            ):
                with pytest.raises(RuntimeError, match="spawn"):
                    use()
            kept.clear()
            torch.manual_seed(0)

        torch.npu.get_device_properties(0)
        in_child(lambda: torch.ones(2, device="npu").sum().item())
        kept = [torch.ones(4, device="npu")]
        in_child(refused)
        loader = torch.utils.data.DataLoader(range(4), num_workers=1, pin_memory=True)
        assert sum(batch.npu() + kept[0] for batch in loader).tolist() == [10] * 4

    run_python(script, TASK_QUEUE_ENABLE=1)


@pytest.mark.parametrize("level", [0, 2])
def test_exit_with_work_queued_is_clean_and_reports_unseen_failures(run_python, level):
    def script():
        weight = torch.ones(256, 256, device="npu", requires_grad=True)
        loss = (weight @ weight).sum()
        loss.backward(retain_graph=True)
        _event, pinned = torch.npu.current_stream().record_event(), torch.ones(4).pin_memory()
        rows = torch.tensor([999], device="npu")
        _pending = [
            pinned.to("npu", non_blocking=True),
            weight[rows],
            *(weight @ weight for _ in range(50)),
        ]

    done = run_python(script, TASK_QUEUE_ENABLE=level)
    assert "index 999 is out of bounds" in done.stderr


def test_exit_waits_for_the_thread_that_ran_a_backward_pass(run_python):
    """A branch that fails on the CPU ends backward() while the device's thread is in Python."""

    def script():
        import contextlib
        import threading
        import time

        entered = threading.Event()

        def linger(_):
            entered.set()
            time.sleep(1)
            print("the hook has finished")

        def fail(_):
            entered.wait()
            raise ZeroDivisionError

        on_host = torch.ones((), requires_grad=True)
        on_device = torch.ones((), device="npu", requires_grad=True)
        on_host.register_hook(fail)
        on_device.register_hook(linger)
        with contextlib.suppress(ZeroDivisionError):
            torch.autograd.backward([on_host, on_device])

    assert "the hook has finished" in run_python(script).stdout


@pytest.mark.emulator
def test_a_malformed_configuration_is_refused(run_python, tmp_path):
    (tmp_path / "acl.json").write_text('{"dump": {}')
    done = run_python("torch.npu.init()", status=1, TORCH_ACL_INIT_CONFIG_PATH="acl.json")
    assert "acl.json is not a JSON object" in done.stderr


def test_the_names_that_vllm_ascend_needs_to_start(run_python):
    def script():
        import torch_npu
        from torch_npu.op_plugin.atb._atb_ops import _register_atb_extensions

        _register_atb_extensions()
        assert vars(torch_npu)["_npu_paged_attention"] is torch.ops.atb._npu_paged_attention
        assert torch.version.cann == "8.5.0" and not hasattr(torch.version, "can")

    run_python(script, NPU_EMU_CANN="8.5.0")
