"""NPU_EMU_TRACE, the emulator's log of C API calls."""

import json

import pytest
import torch

pytestmark = pytest.mark.emulator


def test_the_trace_holds_each_call_with_its_arguments(run_python, tmp_path):
    trace = tmp_path / "calls.jsonl"
    trace.write_text('{"call": "earlier"}\n')

    def script():
        x = torch.ones(2, 3, 4, dtype=torch.float16, device="npu")
        torch.add(x[..., :2], float("inf"), alpha=2).cpu()
        -torch.ones(1, dtype=torch.uint8, device="npu")

    run_python(script, NPU_EMU_TRACE=trace, TASK_QUEUE_ENABLE=1)
    earlier, *records = map(json.loads, trace.read_text().splitlines())
    assert earlier == {"call": "earlier"} and {record["version"] for record in records} == {1}

    def calls(name):
        return [record for record in records if record["call"] == name]

    (plan,), (run,) = calls("aclnnAddsGetWorkspaceSize"), calls("aclnnAdds")
    arguments = plan["args"]
    assert list(arguments) == ["self", "other", "alpha", "out", "workspaceSize", "executor"]
    segment = calls("aclrtMallocAlign32")[0]["args"]
    assert arguments["self"] == {
        "dtype": "float16",
        "shape": [2, 3, 2],
        "strides": [12, 4, 1],
        "format": 47,
        "address": segment["devPtr"],
    }
    assert arguments["other"] == {"dtype": "float64", "value": "inf"}
    assert arguments["alpha"] == {"dtype": "int64", "value": 2}
    assert run["args"]["executor"] == arguments["executor"] and run["thread"] != plan["thread"]
    assert [record["result"] for record in calls("aclnnNegGetWorkspaceSize")] == [161002, 0]
    assert len(calls("aclCreateTensor")) == len(calls("aclDestroyTensor"))


def test_a_trace_that_cannot_be_written_is_an_error(run_python):
    def script():
        with pytest.raises(RuntimeError, match=r"NPU_EMU_TRACE=.*No such file"):
            torch.ones(1, device="npu")

    run_python(script, NPU_EMU_TRACE="missing/calls.jsonl")


def test_the_trace_marks_work_on_the_ai_cpu(run_python, tmp_path):
    def script():
        for dtype in (torch.float32, torch.float64):
            x = torch.ones(2, dtype=dtype).npu()
            x + x

    run_python(script, NPU_EMU_TRACE=tmp_path / "trace")
    records = map(json.loads, (tmp_path / "trace").read_text().splitlines())
    cores = [each.get("core") for each in records if each["call"] == "aclnnAddGetWorkspaceSize"]
    assert cores == [None, "AI_CPU"]
