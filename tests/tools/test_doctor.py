"""`torch-npu doctor` on this installation and on simulated machines."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import torch_npu_autoload
from torch_npu import _C
from torch_npu._core import extension
from torch_npu_tools import doctor
from torch_npu_tools.doctor import probe as probing
from torch_npu_tools.doctor.findings import examine
from torch_npu_tools.doctor.machine import CONTROL_NODES, read_machine
from torch_npu_tools.doctor.probe import Probe

HEALTHY_CARD = {
    "built_for": "2.13.0",
    "torch": "2.13.1+cpu",
    "package_folder": "/site/torch_npu",
    "emulated": False,
    "cann": "9.1.0",
    "cann_home": "/usr/local/Ascend/cann",
    "chip": "Ascend910B3",
    "devices": 8,
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def card(tmp_path):
    """Create the files of a machine with a card."""
    files = {name[1:]: "" for name in ("/dev/davinci0", *CONTROL_NODES)}
    files["etc/ascend_install.info"] = "UserName=HwHiAiUser\r\nDriver_Install_Path_Param=/opt/a\r\n"
    files["opt/a/driver/version.info"] = "\ufeffVersion=25.5.0\nascendhal_version=7.35\n"
    files["sys/bus/pci/devices/0000:c1:00.0/vendor"] = "0x19e5\n"
    files["sys/bus/pci/devices/0000:c1:00.0/class"] = "0x120000\n"
    return write(tmp_path, files)


def warnings_and_problems(machine, probe=None, environment=None):
    machine.tritons = {}
    findings = examine(machine, probe or Probe(HEALTHY_CARD), environment or {})
    found = {f.subject: f for f in findings if f.status in ("warning", "problem")}
    assert all(finding.remedy for finding in found.values())
    return found


@pytest.mark.parametrize(
    ("tritons", "emulated", "warns"),
    [
        ({}, False, False),
        ({"triton": "3.7.1"}, True, False),
        ({"triton": "3.7.1"}, False, True),
        ({"triton-ascend": "3.2.0"}, False, False),
        ({"triton": "3.7.1", "triton-ascend": "3.2.0"}, True, True),
    ],
)
def test_a_card_needs_triton_ascend(tmp_path, tritons, emulated, warns):
    machine = read_machine(tmp_path)
    machine.tritons = tritons
    findings = examine(machine, Probe(HEALTHY_CARD | {"emulated": emulated}), {})
    (finding,) = [finding for finding in findings if finding.subject == "Triton"]
    assert finding.status == ("warning" if warns else "ok")
    assert all(f"{name} {version}" in finding.text for name, version in tritons.items())


def diagnose(capsys):
    status = doctor.run(as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert report["version"] == 1 and report["healthy"] == (status == 0)
    return report, [f for f in report["findings"] if f["status"] == "problem"]


def test_this_installation_is_healthy(capsys, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "private")
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "1")
    report, problems = diagnose(capsys)
    assert not problems and report["findings"][-1]["subject"] == "operator"
    facts = report["probe"]["facts"]
    assert facts["torch"] == torch.__version__ and facts["chip"] == torch.npu.get_device_name()
    assert report["settings"]["TASK_QUEUE_ENABLE"] == "1" and "private" not in json.dumps(report)


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("settings", "subject", "text", "remedy"),
    [
        ({"NPU_EMU_FAULT": "bitflip:1"}, "operator", "differs from the CPU", "unset NPU_EMU_FAULT"),
        (
            {"NPU_EMU_CHIP": "H100"},
            "device",
            "NPU_EMU_CHIP=H100 is not valid",
            "unset NPU_EMU_CHIP",
        ),
        ({"NPU_EMU_CANN": "8.0.0"}, "CANN", "is too old", "Ascend-cann-toolkit"),
    ],
)
def test_a_problem_is_attributed_to_the_right_component(
    capsys, monkeypatch, settings, subject, text, remedy
):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    _, [problem] = diagnose(capsys)
    assert problem["subject"] == subject and text in problem["text"] and remedy in problem["remedy"]


@pytest.mark.parametrize(
    ("torch_source", "text"),
    [
        ("import libgomp", "No module named 'libgomp'"),
        (
            "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()",
            "crashed: Aborted",
        ),
        ("import os; os._exit(0)", "ended early"),
        ("import time; time.sleep(1000)", "did not end within 1 seconds"),
    ],
)
def test_a_torch_that_fails_to_import(capsys, monkeypatch, tmp_path, torch_source, text):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path, {"torch.py": torch_source})))
    if "sleep" in torch_source:
        monkeypatch.setattr(probing, "TIME_LIMIT", 1)
    assert doctor.run(as_json=False) == 1
    printed = " ".join(capsys.readouterr().out.split())
    minor = ".".join(torch.__version__.split(".")[:2])
    assert "problem torch It cannot be imported" in printed and text in printed
    assert "sleep" in torch_source or f"install --force-reinstall 'torch=={minor}.*'" in printed


def test_the_doctor_itself_loads_no_torch():
    script = "import sys, torch_npu_tools.doctor; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_healthy_card(card):
    machine = read_machine(card)
    assert (machine.driver, machine.cards_on_bus) == ("25.5.0", 1) and not warnings_and_problems(
        machine
    )


def test_problems_with_a_card(card):
    closed = replace(read_machine(card), closed_nodes={"/dev/davinci0": "HwHiAiUser"})
    assert "usermod -aG HwHiAiUser" in warnings_and_problems(closed)["card"].remedy
    emulated = Probe(HEALTHY_CARD | {"emulated": True})
    assert (
        "although there is a card"
        in warnings_and_problems(read_machine(card), emulated)["CANN"].text
    )
    (card / "opt/a/driver/version.info").unlink()
    assert warnings_and_problems(read_machine(card))["driver"].status == "problem"
    (card / "dev/davinci0").unlink()
    (card / "dev/hisi_hdc").unlink()
    remedy = warnings_and_problems(read_machine(card), emulated)["card"].remedy
    assert "--device /dev/davinci0 --device /dev/hisi_hdc" in remedy


@pytest.mark.parametrize(
    ("version", "warns"),
    [
        ("8.1.RC1", True),
        ("8.3.RC1.alpha003", True),
        ("8.5.0", False),
        ("9.0.0-beta.2", False),
        ("10.0.0", True),
        ("unknown", True),
    ],
)
def test_versions_of_cann(card, version, warns):
    found = warnings_and_problems(read_machine(card), Probe(HEALTHY_CARD | {"cann": version}))
    assert [finding.status for finding in found.values()] == ["warning"] * warns


def test_versions_of_python_and_torch(card):
    machine = read_machine(card)
    assert "3.14 at most" in warnings_and_problems(replace(machine, python="3.15.0"))["Python"].text
    assert warnings_and_problems(replace(machine, system="Darwin"))["OS"].status == "problem"
    probe = Probe({"built_for": "2.13.0", "torch": "2.9.1"}, "torch_npu", "ImportError")
    assert warnings_and_problems(machine, probe)["torch_npu"].remedy.endswith(
        "install 'torch==2.13.*'"
    )


def test_a_settings_name_with_a_byte_order_mark(card):
    found = warnings_and_problems(
        read_machine(card), environment={"\ufeffNPU_EMU_CHIP": "Ascend310P3\r"}
    )
    assert found["settings"].remedy == "export NPU_EMU_CHIP=Ascend310P3"


def test_a_build_for_another_torch_explains_itself_and_leaves_torch_usable(run_python):
    def script():
        import sys
        import types

        sys.modules["torch_npu._built_for"] = types.SimpleNamespace(TORCH="2.1.0", DTYPE_CODES={})
        import torch

        assert torch.ones(2).sum() == 2 and not hasattr(torch, "npu")
        assert "libtorch_npu" not in Path("/proc/self/maps").read_text()
        import torch_npu  # noqa: F401

    done = run_python(script, head="", status=1, TORCH_NPU_RUNTIME="emulator")
    explanation = f"This torch_npu was built for torch 2.1, but torch {torch.__version__} is"
    assert f"torch_npu was not loaded: {explanation}" in done.stderr
    assert f"ImportError: {explanation}" in done.stderr


def test_another_patch_release_of_torch_is_accepted(monkeypatch):
    monkeypatch.setattr(torch, "__version__", ".".join([*torch.__version__.split(".")[:2], "99"]))
    extension.load()
    assert sys.modules["torch_npu._C"] is _C


@pytest.mark.filterwarnings("error")
def test_autoload_survives_any_error_even_if_warnings_are_errors(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "torch_npu")
    monkeypatch.setattr(torch_npu_autoload, "_is_wanted", lambda: os.stat("/no/such/file"))
    torch_npu_autoload.autoload()
    assert "torch_npu was not loaded: [Errno 2]" in capsys.readouterr().err
