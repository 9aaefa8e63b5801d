"""The pytest plugin, run on a small project."""

import os
import subprocess
import sys

import pytest
import torch

from tests.scripts import script_source

pytestmark = [pytest.mark.emulator]


def project_tests():
    def test_chip():
        assert (torch.npu.get_device_name(), torch.npu.device_count()) == ("Ascend910_9382", 3)

    def test_falls_back():
        torch.linalg.eigvals(torch.eye(2, device="npu"))

    @pytest.mark.npu_fallback
    def test_may_fall_back():
        test_falls_back()

    def test_queues_a_fault():
        torch.ones(2, device="npu").index_select(0, torch.tensor([7], device="npu"))

    def test_after_the_fault():
        assert torch.ones(2, device="npu").sum() == 2


def run_pytest(folder, *options):
    (folder / "test_project.py").write_text(script_source(project_tests))
    (folder / "conftest.py").write_text("import torch\ntorch.npu.init()\n")
    (folder / "pytest.ini").write_text("[pytest]\nnpu_devices = 3\nnpu_chip = Ascend310P3\n")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NPU_EMU_", "TORCH_NPU_"))}
    command = [sys.executable, "-m", "pytest", "-v", "--strict-markers", *options]
    return subprocess.run(command, cwd=folder, env=kept, capture_output=True, text=True)


def test_the_plugin_picks_the_chip_and_fails_the_right_tests(tmp_path):
    options = ["--npu-chip=Ascend910_9382", "--npu-jitter=0", "--npu-no-fallback"]
    output = run_pytest(tmp_path, *options).stdout
    assert "npu: 3 x Ascend910_9382, emulated, jitter seed 0, no CPU fallback" in output
    assert "test_falls_back FAILED" in output
    assert "test_queues_a_fault FAILED" in output
    assert "2 failed, 3 passed" in output


def test_an_unknown_chip_stops_the_run(tmp_path):
    done = run_pytest(tmp_path, "--npu-chip=A100", "--noconftest")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "NPU_EMU_CHIP" in done.stderr
