"""Device activity in torch.profiler, and the vendor's profiler on top of it."""

import csv
import json
import os
import sqlite3
import threading
import warnings
from contextlib import closing

import pytest
import torch

from torch_npu import profiler
from torch_npu.npu import mstx
from torch_npu.profiler import dynamic_profile
from torch_npu.profiler.profiler import analyse

TIMED_ON = "emulator" if torch.npu.is_emulated() else "card"
SPECIAL_CHARACTERS = '=cmd|"/c calc"!A1,\\<b>'


def work():
    x = torch.ones(64, 32).npu()
    return torch.mm(x, x.T).exp().cpu()


def table(output, name):
    with (output / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def outputs(folder):
    return sorted(folder.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT"))


def timeline(recorder, folder):
    recorder.export_chrome_trace(str(folder / "trace.json"))
    return json.loads((folder / "trace.json").read_text())


def test_torchs_profiler_links_operators_to_their_kernels(tmp_path):
    with torch.profiler.profile() as recorder:
        work()
    (matmul,) = [event for event in recorder.events() if event.name == "aten::mm"]
    assert [kernel.name for kernel in matmul.kernels] == ["aclnnMm"]
    assert matmul.device_time_total > 0
    events = timeline(recorder, tmp_path)["traceEvents"]
    kernels = [event for event in events if event.get("cat") in ("kernel", "gpu_memcpy")]
    kernels.sort(key=lambda event: event["ts"])
    assert [k["name"] for k in kernels] == ["Memcpy HtoD", "aclnnMm", "aclnnExp", "Memcpy DtoH"]
    assert {kernel["args"]["timed on"] for kernel in kernels} == {TIMED_ON}
    for kernel in kernels:
        link = {e["ph"]: e for e in events if e.get("id") == kernel["args"]["correlation"]}
        assert link["s"]["ts"] <= link["f"]["ts"] == kernel["ts"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Record two profiles of two steps each, and return their output folders."""
    folder = tmp_path_factory.mktemp("profiles")
    with profiler.profile(
        schedule=profiler.schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(folder), "worker"),
        record_shapes=True,
        profile_memory=True,
        with_stack=True,
    ) as recorder:
        recorder.add_metadata("note", SPECIAL_CHARACTERS)
        for _ in range(11):
            with torch.profiler.record_function("=SUM(A1), <b>"):
                work()
            recorder.step()
    return outputs(folder)


def test_kernel_details_has_the_scheduled_steps(recorded):
    for output, steps in zip(recorded, ["3344", "7788"], strict=True):
        rows = table(output, "kernel_details")
        assert [row["Step Id"] for row in rows] == list(steps)
        assert [row["Name"] for row in rows] == ["aclnnMm", "aclnnExp"] * 2
        assert (rows[0]["Input Shapes"], rows[0]["Output Shapes"]) == ("64,32;32,64", "64,64")
        assert rows[0]["Operator"] == "aten::mm"


def test_the_tables_agree_with_each_other(recorded):
    output = recorded[0]

    def total(name, column):
        return sum(float(row[column]) for row in table(output, name))

    kernels = total("kernel_details", "Duration(us)")
    assert total("op_statistic", "Total Time(us)") == pytest.approx(kernels)
    assert total("step_trace_time", "Computing") == pytest.approx(kernels, abs=4)
    assert total("operator_details", "Device Self Duration(us)") == pytest.approx(
        total("task_time", "task_time(us)")
    )
    with closing(sqlite3.connect(output / "ascend_pytorch_profiler.db")) as database:
        query = "SELECT sum(endNs - startNs) FROM TASK JOIN COMPUTE_TASK_INFO USING (globalTaskId)"
        assert database.execute(query).fetchone()[0] == pytest.approx(1000 * kernels)
    for file in output.glob("*.csv"):
        assert {row["Timed On"] for row in table(output, file.stem)} == {TIMED_ON}


def test_memory_and_stacks(recorded):
    blocks = [row for row in table(recorded[0], "operator_memory") if row["Name"] == "aten::mm"]
    assert [float(row["Size(KB)"]) for row in blocks] == pytest.approx([16, 16], abs=0.5)
    assert all(float(row["Duration(us)"]) > 0 for row in blocks)
    row = next(row for row in table(recorded[0], "operator_details") if row["Name"] == "aten::mm")
    assert "test_profiler.py" in row["Call Stack"]
    assert row["Input Shapes"] == "64,32;32,64"


def test_the_scripts_names_stay_text(recorded):
    names = [row["Name"] for row in table(recorded[0], "operator_details")]
    assert names.count("'=SUM(A1), <b>") == 2
    metadata = json.loads((recorded[0].parent / "profiler_metadata.json").read_text())
    assert metadata["note"] == SPECIAL_CHARACTERS


def test_the_timeline_links_calls_to_kernels(recorded):
    events = json.loads((recorded[0] / "trace_view.json").read_text())
    links = [event["ph"] for event in events if event.get("cat") == "async_npu"]
    assert links.count("s") == links.count("f") == 8


@pytest.mark.parametrize("skip_first_wait", [0, 1])
def test_the_schedule_matches_torchs(skip_first_wait):
    options = {"wait": 2, "warmup": 1, "active": 3, "repeat": 2, "skip_first": 3}
    ours = profiler.schedule(**options, skip_first_wait=skip_first_wait)
    theirs = torch.profiler.schedule(**options, skip_first_wait=skip_first_wait)
    assert list(map(ours, range(20))) == list(map(theirs, range(20)))


def test_analysing_later_and_a_damaged_recording(tmp_path):
    handler = profiler.tensorboard_trace_handler(str(tmp_path), analyse_flag=False)
    for _ in range(2):
        with profiler.profile(on_trace_ready=handler):
            work()
    assert not outputs(tmp_path)
    damaged, _ = sorted(tmp_path.iterdir())
    (damaged / "FRAMEWORK/kineto.json").write_text("{")
    with pytest.raises(ValueError, match=f"{damaged.name} is damaged"):
        analyse(tmp_path, max_process_number=1)
    (output,) = outputs(tmp_path)
    assert len(table(output, "kernel_details")) == 2


def test_no_hardware_counter_is_fabricated(tmp_path):
    config = profiler._ExperimentalConfig(profiler.ProfilerLevel.Level1, l2_cache=True)
    handler = profiler.tensorboard_trace_handler(str(tmp_path))
    with pytest.warns(UserWarning, match="will lack aic_metrics, l2_cache"):
        recorder = profiler.profile(experimental_config=config, on_trace_ready=handler)
    with recorder:
        work()
    (output,) = outputs(tmp_path)
    assert not [
        key
        for key in table(output, "kernel_details")[0]
        if "aic" in key or "ratio" in key.split("_")
    ]


def test_ranges_show_on_the_host_and_on_their_stream(tmp_path):
    config = profiler._ExperimentalConfig(mstx=True, mstx_domain_exclude=["hidden"])
    with profiler.profile(experimental_config=config) as recorder:
        outer = mstx.range_start(SPECIAL_CHARACTERS, torch.npu.current_stream())
        mstx.mark("unseen", domain="hidden")
        with mstx.mstx_range("host only"):
            work()
        mstx.range_end(outer)
    events = timeline(recorder, tmp_path)
    ranges = [event for event in events if "domain" in event.get("args", {})]
    assert sorted((event["name"][:4], event["cat"]) for event in ranges) == [
        ("=cmd", "gpu_user_annotation"),
        ("=cmd", "user_annotation"),
        ("host", "user_annotation"),
    ]
    on_device = next(event for event in ranges if event["cat"] == "gpu_user_annotation")
    assert on_device["dur"] >= sum(event["dur"] for event in events if event.get("cat") == "kernel")
    with pytest.warns(UserWarning, match="message must be text"):
        assert mstx.range_start("") == 0


def test_a_replay_is_one_kernel_and_a_capture_is_none(tmp_path):
    x, graph = torch.ones(4, device="npu"), torch.npu.NPUGraph()
    with profiler.profile() as recorder:
        with torch.npu.graph(graph):
            y = x.exp().neg()
        graph.replay()
    names = [e["name"] for e in timeline(recorder, tmp_path) if e.get("cat") == "kernel"]
    assert names.count("NPUGraph.replay") == 1 and "aclnnExp" not in names
    torch.testing.assert_close(y.cpu(), -torch.ones(4).exp())


def test_a_child_thread_can_be_profiled(tmp_path):
    def child():
        profiler.profile.enable_profiler_in_child_thread()
        work()
        profiler.profile.disable_profiler_in_child_thread()

    with profiler.profile() as recorder:
        thread = threading.Thread(target=child)
        thread.start()
        thread.join()
    threads = [
        event["tid"] for event in timeline(recorder, tmp_path) if event["name"] == "aten::mm"
    ]
    assert threads == [thread.native_id]
    with torch.profiler.profile() as later:
        work()
    assert [event.name for event in later.events()].count("aten::mm") == 1


def test_stacks_and_the_memory_timeline(tmp_path):
    with profiler.profile(with_stack=True, profile_memory=True, record_shapes=True) as recorder:
        work()
    recorder.export_stacks(str(tmp_path / "stacks"), "self_npu_time_total")
    assert f"timed_on_{TIMED_ON};" in (tmp_path / "stacks").read_text()
    recorder.export_memory_timeline(str(tmp_path / "memory.html"))
    assert "The peak is 0.04 MiB" in (tmp_path / "memory.html").read_text()


def test_misuse_is_named(tmp_path):
    with profiler.profile() as recorder:
        with pytest.raises(RuntimeError, match="Another profiler is running"):
            profiler.profile().start()
        with pytest.raises(RuntimeError, match="no finished recording"):
            recorder.export_chrome_trace(str(tmp_path / "trace.json"))
    with pytest.raises(ValueError, match="profiler_level cannot be 'Level9'"):
        profiler._ExperimentalConfig("Level9")
    with pytest.raises(FileNotFoundError, match="no \\*_ascend_pt folder"):
        analyse(tmp_path)


def test_a_running_job_is_profiled_when_its_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(dynamic_profile, "_job", dynamic_profile._Job())
    dynamic_profile.init(tmp_path)
    file = tmp_path / "profiler_config.json"

    def run(steps):
        for _ in range(steps):
            work()
            dynamic_profile.step()

    run(2)
    file.write_text('{"start_stp": 3}')
    with pytest.warns(UserWarning, match="Did you mean 'start_step'"):
        run(1)
    request = {"Start_Step": "5", "active": 2, "analyse": "TRUE", "prof_dir": str(tmp_path)}
    file.write_text(json.dumps(request, indent=1), encoding="utf-8-sig", newline="\r\n")
    run(8)
    (output,) = outputs(tmp_path)
    assert [row["Step Id"] for row in table(output, "kernel_details")] == list("5566")


def test_a_job_is_profiled_without_a_change_to_its_code(run_python, tmp_path):
    request = {"start_step": 2, "analyse": True, "async_mode": True}
    (tmp_path / "profiler_config.json").write_text(json.dumps(request))

    def script():
        weight = torch.ones(3, device="npu", requires_grad=True)
        optimizer = torch.optim.SGD([weight])
        for _ in range(5):
            weight.exp().sum().backward()
            optimizer.step()

    run_python(script, PROF_CONFIG_PATH=tmp_path, TASK_QUEUE_ENABLE=1)
    (output,) = outputs(tmp_path)
    rows = table(output, "kernel_details")
    assert [row["Step Id"] for row in rows if row["Name"] == "aclnnExp"] == ["2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[" * 5000, "nested too deeply"),
        (" " * (2 << 20), "larger than"),
        (None, "not a regular file"),
        ({"prof_dir": "a\0b"}, "prof_dir must be a path"),
        ({"prof_dir": "\ud800"}, "nothing is recorded"),
        ({"experimental_config": {"gc_detect_threshold": 10**400}}, "is ignored"),
        ({"analyse": True, "metadata": {"note": "\ud800"}}, "could not be saved"),
    ],
    ids=["deep", "huge", "pipe", "nul", "surrogate", "overflow", "metadata"],
)
def test_a_bad_config_never_ends_the_job(content, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(dynamic_profile, "_job", dynamic_profile._Job())
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "profiler_config.json"
    if content is None:
        os.mkfifo(file)
    else:
        is_text = isinstance(content, str)
        file.write_text(content if is_text else json.dumps({"start_step": -1} | content))
    dynamic_profile.init(tmp_path)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "dynamic_profile")
        for _ in range(4):
            dynamic_profile.step()
    assert cause in capsys.readouterr().err
    assert not torch.autograd._profiler_enabled()
