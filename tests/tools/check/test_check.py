"""`torch-npu check` on scripts with deliberate problems, each marked by a trailing comment."""

import html
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from tests.scripts import script_source
from tests.tools.check.support import check, marked_problems

pytestmark = pytest.mark.emulator


def faulty_training():
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    side = torch.cuda.Stream()
    for _ in range(4):
        torch.cuda.nvtx.range_push("<img src=x onerror=document.write(6*7)>")  # cuda
        x = torch.randn(16, 16).to("cuda")
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(loss.item())  # sync
    _wide = x.double()  # float64
    torch.linalg.eigvals(x)  # fallback
    torch.lgamma(x)  # vendor
    torch.bmm(x[None].int(), x[None].int())  # dtype
    x.view(2, 2, 8, 8).contiguous(memory_format=torch.channels_last)  # unsupported
    y = x + 1
    with torch.cuda.stream(side):
        _z = y * 2  # race
    torch.cuda.synchronize()


def corrected_training():
    import torch
    from torch import nn

    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    side = torch.cuda.Stream()
    total = torch.zeros((), device="cuda")
    for step in range(8):
        x, labels = torch.randn(4, 3, 8, 8).to("cuda"), torch.arange(4).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        total += loss.detach()
        if step % 4 == 3:
            print(total.item())
    y = x + 1
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        z = y * 2
    y.record_stream(side)
    del y
    torch.cuda.current_stream().wait_stream(side)
    print(z)
    torch.save(model.state_dict(), "weights.pt")


def sized_training():

    import torch
    from torch import nn

    import torch_npu  # noqa: F401

    width = int(sys.argv[1])
    with torch.device("npu"):
        model = nn.Sequential(
            nn.Embedding(99, width), nn.RMSNorm(width), nn.Linear(width, width), nn.SiLU()
        )
        tokens = torch.randint(99, (8, 64))
    optimizer = torch.optim.AdamW(model.parameters())
    model(tokens).mean().backward()
    optimizer.step()  # memory
    print("allocator:", torch.npu.max_memory_allocated())


def reported_problems(report):
    return {(finding["kind"], finding["line"]) for finding in report["findings"]}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    return folder, *check(
        folder, faulty_training, "--chip", "ascend950dt", name="<b>&amp;.py", status=1
    )


def test_each_marked_problem_is_found_at_its_line(faulty):
    folder, done, report = faulty
    assert reported_problems(report) == marked_problems(faulty_training)
    assert {finding["file"] for finding in report["findings"]} == {str(folder / "<b>&amp;.py")}
    assert all(
        f"<b>&amp;.py:{line}: " in done.stdout for _, line in marked_problems(faulty_training)
    )
    assert (report["version"], report["steps"], report["capacity"]) == (2, 4, 144 << 30)
    linear = next(row for row in report["operators"] if row["name"] == "aten::linear")
    assert (linear["calls"], linear["flops"]) == (8, 8 * 2 * 16 * 16 * 32)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_scripts_names_as_text(faulty):
    folder, _, report = faulty
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={folder}/browser"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    page = (folder / "npu-check/report.html").as_uri()
    dom = subprocess.check_output([*command, "--dump-dom", page], text=True, timeout=120)
    tags, text = set(re.findall(r"<(\w+)", dom)), html.unescape(re.sub("<[^>]*>", "", dom))
    assert {"svg", "path", "table"} <= tags
    assert tags.isdisjoint({"img", "script", "link"})
    for finding in report["findings"]:
        assert f"<b>&amp;.py:{finding['line']}" in text
        assert " ".join(finding["source"].split()) in text


def test_the_corrected_script_has_no_problem(tmp_path):
    done, report = check(tmp_path, corrected_training, status=0)
    assert report["findings"] == []
    assert "No problems" in done.stdout


def test_sizing_gives_the_real_peak_and_the_excess_of_a_model_that_is_too_large(tmp_path):
    done, real = check(tmp_path, sized_training, arguments=["256"], status=0)
    _, sized = check(tmp_path, sized_training, "--sizes-only", arguments=["256"], status=0)
    peak = int(re.search(r"allocator: (\d+)", done.stdout)[1])
    assert real["memory"][0]["peak_allocated"] == max(real["memory"][0]["allocated"]) == peak
    assert sized["memory"][0]["peak_allocated"] == pytest.approx(peak, rel=0.02)

    options = ["--sizes-only", "--allow", "memory"]
    done, large = check(tmp_path, sized_training, *options, arguments=["131072"], status=0)
    (use,) = large["memory"]
    assert use["excess"] == use["peak_allocated"] - (64 << 30)
    assert use["peak_allocated"] > 4 * 4 * 131072**2  # weights, gradients and two moments
    assert reported_problems(large) == marked_problems(sized_training)
    assert "Values read as zero" in done.stdout


def test_an_npu_script_with_children_a_backward_pass_and_an_error(tmp_path):
    def script():
        import multiprocessing

        import torch

        import torch_npu  # noqa: F401

        def child():
            x = torch.ones(4, device="npu:1", requires_grad=True)
            for _ in range(3):
                x.sum().item()  # sync
            _wide = x.double()  # float64
            torch.cuda.empty_cache()  # cuda

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        x = torch.rand(4, device="npu", requires_grad=True)
        y = x.mvlgamma(1)  # vendor
        scaler = torch.amp.GradScaler("npu")
        scaler.scale(y.sum()).backward()
        scaler.unscale_(torch.optim.SGD([x]))
        x.cuda()  # cuda

    _, report = check(tmp_path, script, "--devices", "2", status=3)
    assert reported_problems(report) == marked_problems(script)
    assert "aten::digamma_" in {finding["name"] for finding in report["findings"]}
    assert [use["device"] for use in report["memory"]] == [0, 1]


def test_a_run_that_never_uses_the_npu_does_not_pass(tmp_path):
    done, report = check(tmp_path, "", "--chip", "A100", status=2)
    assert "NPU_EMU_CHIP" in done.stderr
    assert report is None
    done, _ = check(tmp_path, "print(1)", status=3)
    assert "used the NPU" in done.stdout


def test_sizing_changes_no_file_and_the_script_reads_what_it_wrote(tmp_path):
    def script():
        import shutil
        import subprocess

        import numpy
        import torch
        from safetensors.torch import load_file, save_file

        import torch_npu  # noqa: F401

        weight = (torch.load("run/step-1/model.pt").npu() + 1).cpu()
        os.mkdir("run/partial")
        torch.save(weight, "run/partial/model.pt")
        os.replace("run/partial", "run/step-2")
        shutil.rmtree("run/step-1")
        save_file({"weight": weight}, "run/model.safetensors")
        numpy.save("run/model.npy", weight.numpy())
        subprocess.run("cp run/step-2/model.pt run/best.pt", shell=True, check=True)

        assert sorted(os.listdir("run")) == ["best.pt", "model.npy", "model.safetensors", "step-2"]
        assert torch.load("run/best.pt").equal(load_file("run/model.safetensors")["weight"])
        (batch,) = torch.utils.data.DataLoader([numpy.load("run/model.npy")], num_workers=1)
        assert batch.tolist() == [[0, 0]]

    run = tmp_path / "run"
    (run / "step-1").mkdir(parents=True)
    torch.save(torch.ones(2), run / "step-1/model.pt")
    for name in ("best.pt", "model.npy", "model.safetensors"):
        (run / name).write_text("trained")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in run.rglob("*")}

    before = files()
    done, _ = check(tmp_path, script, "--sizes-only", status=0)
    assert files() == before
    assert "discarded" in done.stdout


ENDINGS = {
    "return": "pass",
    "SIGTERM": "os.kill(os.getpid(), signal.SIGTERM)",
    "SIGKILL": "os.kill(os.getpid(), signal.SIGKILL)",
    "_exit": "os._exit(0)",
    "exec": "os.execv('/bin/true', ['true'])",
    "crash": "ctypes.string_at(0)  # error",
    "exception": "raise KeyError(1)  # error",
}


def run_a_worker():
    import multiprocessing

    import torch

    def worker():
        x, wrong = torch.ones(4, 2, device="npu"), torch.tensor([9], device="npu")
        torch.histogram(x, 2)  # fallback
        for _ in range(3):
            x.sum().item()  # sync
        torch.embedding(x, wrong)  # error
        print("ending")

    process = multiprocessing.get_context("fork").Process(target=worker)
    process.start()
    process.join()


def test_nothing_is_lost_however_a_worker_ends(tmp_path):
    script = "import ctypes, multiprocessing, os, signal, threading, torch, torch_npu\n"
    for ending in ENDINGS.values():
        script += script_source(run_a_worker).replace('print("ending")', ending)
    script += "threading.Thread(target=lambda: 1 / 0).start()  # error\n"
    _, report = check(tmp_path, script, status=3)
    assert reported_problems(report) == marked_problems(script)
    assert report["script_status"] == 0 and len(report["memory"]) == len(ENDINGS)


def test_a_killed_script_keeps_its_peak_and_a_withdrawn_finding_stays_so(tmp_path):
    def script():
        import signal

        import torch

        import torch_npu  # noqa: F401

        x = torch.ones(2, device="npu", requires_grad=True)
        optimizer = torch.optim.SGD([x])
        for step in range(8):
            if step < 3:
                x.sum().item()
            optimizer.step()
        torch.empty(100 << 30, dtype=torch.uint8, device="npu")  # memory
        os.kill(os.getpid(), signal.SIGKILL)

    _, report = check(tmp_path, script, "--sizes-only", status=3)
    assert reported_problems(report) == marked_problems(script) | {("error", 0)}
    assert (report["script_status"], report["steps"]) == (-9, 8)


def test_findings_that_cannot_be_written_fail_the_check(tmp_path):
    def script():
        import resource

        import torch

        import torch_npu  # noqa: F401

        x = torch.ones(2, device="npu")
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
        x.double()

    _, report = check(tmp_path, script, status=3)
    assert [finding["name"] for finding in report["findings"]] == ["findings lost"]


def logs_any_error():
    import torch

    import torch_npu  # noqa: F401

    try:
        torch.ones(2, device="npu").neg()
        torch.zeros(100 << 30, dtype=torch.uint8, device="npu")  # memory
    except Exception as error:
        print(error)


def test_a_handler_that_only_logs_does_not_hide_a_lack_of_memory(tmp_path):
    _, report = check(tmp_path, logs_any_error, "--sizes-only", status=1)
    assert reported_problems(report) == marked_problems(logs_any_error)


def test_an_operator_on_a_thread_of_cpp_is_judged(tmp_path):
    def script():
        import torch

        import torch_npu  # noqa: F401

        # No tensor passes through Python: torch's pool may abort if it frees one during the exit.
        @torch.jit.script
        def spectrum(size: int):
            return float(torch.linalg.eigvals(torch.eye(size, device="npu")).real.sum())

        @torch.jit.script
        def forked(size: int):
            return torch.jit.wait(torch.jit.fork(spectrum, size))

        assert forked(2) == 2

    _, report = check(tmp_path, script, status=1)
    assert any("eig" in finding["name"] for finding in report["findings"])
