"""Fixtures and hooks for the whole suite."""

import os
import subprocess
import sys

import pytest
import torch

import torch_npu
from tests.scripts import script_source

os.environ.setdefault("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime would report to its makers.

# run_python drops the variables with these prefixes, so they cannot leak in from the shell.
_SETTINGS = (
    "NPU_EMU_",
    "TASK_QUEUE_ENABLE",
    "ASCEND_LAUNCH_BLOCKING",
    "ASCEND_RT_VISIBLE_DEVICES",
    "PYTORCH_NPU_ALLOC_CONF",
    "PYTORCH_ALLOC_CONF",
)

# Garbage collection of torch's objects would take a quarter of a short script's run time.
_IMPORTS = "import gc; gc.disable(); import pytest, torch; gc.freeze(); gc.enable()\n"

# True if another test started this pytest run. That test sees only the exit status, not skips.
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
    # The longest files start first, so that no worker is left running one alone at the end.
    items.sort(key=lambda item: item.path.parent.name not in ("distributed", "tools", "compile"))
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
    """Run a script (see scripts.py) in a new process, and check its exit status.

    `head` is the code that runs first, and `prefix` a command that wraps the interpreter. Other
    keyword arguments become environment variables.
    """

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
