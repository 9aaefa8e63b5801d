import os
import subprocess
import sys

import pytest
import torch

import torch_npu
from tests.scripts import script_source

os.environ.setdefault("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")

# What a test does not set itself must not leak in from the caller's shell.
_SETTINGS = (
    "NPU_EMU_",
    "TASK_QUEUE_ENABLE",
    "ASCEND_LAUNCH_BLOCKING",
    "ASCEND_RT_VISIBLE_DEVICES",
    "PYTORCH_NPU_ALLOC_CONF",
    "PYTORCH_ALLOC_CONF",
)

# Collecting torch's objects would take a quarter of a short script's time.
_IMPORTS = "import gc; gc.disable(); import pytest, torch; gc.freeze(); gc.enable()\n"

# A test has started this run of pytest, and sees only its status.
_IS_INNER_RUN = "PYTEST_CURRENT_TEST" in os.environ


def _without_hidden_skip(report):
    if _IS_INNER_RUN and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = (
            f"The outer test would hide this skip, so it must decide: {report.longrepr}"
        )
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _without_hidden_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_hidden_skip((yield))


def pytest_collection_modifyitems(items):
    if not torch_npu.npu.is_emulated():
        for item in items:
            if item.get_closest_marker("emulator"):
                item.add_marker(pytest.mark.skip(reason="needs the emulator"))


@pytest.fixture(autouse=True)
def _seeded_and_clean(request, monkeypatch):
    if request.node.get_closest_marker("falls_back"):
        monkeypatch.setenv("TORCH_NPU_FALLBACK_CPU_DISABLE", "0")
    torch.manual_seed(0)
    yield
    if torch.npu.is_initialized():
        torch.npu.synchronize()  # a failure belongs to the test that queued it


@pytest.fixture
def run_python(tmp_path):
    """Run a script in a new process that has imported torch and pytest, with these settings."""

    def run(script, *, status=0, prefix=(), head=_IMPORTS, **settings):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(_SETTINGS)}
        path = tmp_path / "script.py"
        path.write_text(head + script_source(script))
        done = subprocess.run(
            [*prefix, sys.executable, str(path)],
            env=kept | {name: str(value) for name, value in settings.items()},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
