"""Error codes, logging, the warning switches, and the source line of an asynchronous fault."""

import inspect
import re

import pytest
import torch

import torch_npu

CODE = r"\n\[ERROR\] [\d:-]+ \(PID:\d+, Device:-?\d+, RankID:-1\) "


@pytest.mark.parametrize(
    ("action", "explanation", "code"),
    [
        (lambda: torch.ones(1, device="npu:99"), "device_count", "ERR00003 PTA invalid value"),
        (lambda: torch.empty(1 << 46, device="npu"), "out of memory", "ERR00006 PTA memory error"),
        (lambda: torch.linalg.eigvals(torch.eye(2).npu()), "cannot run", "ERR01007 OPS feature"),
        (lambda: torch_npu.npu_swiglu(torch.ones(2, 3).npu()), "swiglu", "ERR0[01]"),
    ],
)
def test_the_vendors_code_follows_the_explanation(action, explanation, code, monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(RuntimeError, match=f"(?is){explanation}.*{CODE}{code}"):
        action()
    monkeypatch.setenv("TORCH_NPU_COMPACT_ERROR_OUTPUT", "1")
    with pytest.raises(RuntimeError, match=f"(?i){explanation}") as caught:
        action()
    assert "ERR0" not in str(caught.value)


@pytest.mark.parametrize(
    ("newer", "older", "wanted"),
    [("", "", True), ("1", "", False), ("", "1", False), ("0", "1", True)],
)
def test_the_newer_warning_switch_wins(newer, older, wanted, monkeypatch):
    monkeypatch.setenv("TORCH_NPU_WARNING_DISABLE", newer)
    monkeypatch.setenv("TORCH_NPU_DISABLED_WARNING", older)
    assert torch_npu._C.wants_warnings() is wanted


def test_the_log_is_filtered_by_topic_and_keyword(run_python):
    done = run_python(
        'torch.ones(3, device="npu").exp().neg().cpu()',
        TORCH_NPU_LOGS=" OP_Plugin, +memory\r",
        TORCH_NPU_LOGS_FILTER="-aclnnNeg, -freed",
    )
    assert "torch_npu.op_plugin: aclnnExp(self=float32[3], out=float32[3])" in done.stderr
    assert set(re.findall(r"\) torch_npu\.(\w+):", done.stderr)) == {"op_plugin", "memory"}
    assert "aclnnNeg" not in done.stderr
    assert "freed" not in done.stderr


def test_an_unknown_topic_is_named(run_python):
    done = run_python('torch.ones(3, device="npu")', status=1, TORCH_NPU_LOGS="memory,kernels")
    assert "no topic 'kernels'" in done.stderr


def names_the_next_line(work):
    """Expect a fault that says that `work` was queued by the line after the caller's."""
    line = inspect.currentframe().f_back.f_lineno + 1
    message = rf"{work} was queued by .*script.py:{line}\."
    return pytest.raises(torch.AcceleratorError, match=message)


@pytest.mark.emulator
@pytest.mark.parametrize("queue", [0, 1])
def test_an_asynchronous_fault_names_the_line_that_queued_it(run_python, queue):
    def script():
        x, index = torch.ones(4, device="npu"), torch.tensor([7], device="npu")
        x.index_select(0, index - 7)
        with names_the_next_line("aclnnIndexSelect"):
            x.index_select(0, index)
            x.exp().cpu()
        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            x.index_select(0, index)
        with names_the_next_line("replay"):
            graph.replay()
            torch.npu.synchronize()

    run_python(script, TORCH_NPU_TRACK_LAUNCHES=1, TASK_QUEUE_ENABLE=queue)
