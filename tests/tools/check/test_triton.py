"""`torch-npu check` on Triton kernels. A trailing comment marks each expected finding."""

import json
from importlib.util import find_spec

import pytest

from tests.scripts import script_source
from tests.tools.check.support import check, marked_problems
from tests.triton.support import TRITON_ASCEND, under_triton_ascend
from torch_npu_tools.check import page, sarif, summary
from torch_npu_tools.in_script import UNJUDGED, vendor_messages

pytestmark = [
    pytest.mark.emulator,
    pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed"),
]
needs_compiler = pytest.mark.skipif(
    not (TRITON_ASCEND.is_dir() and find_spec("ascendnpuir")),
    reason="Huawei's compiler has no wheels for this Python",
)


def kernels_script():
    import torch
    import triton  # package
    import triton.language as tl

    import torch_npu  # noqa: F401

    @triton.jit
    def add(x, out, n, BLOCK: tl.constexpr, TAG: tl.constexpr):  # triton
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(out + i, mask=i < n), mask=i < n)

    @triton.autotune([triton.Config({"BLOCK": size}) for size in (65536, 64)], key=[])
    @triton.jit
    def tuned(x, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(x + i, tl.load(x + i, mask=i < 64) + 1, mask=i < 64)

    @triton.autotune([triton.Config({"BLOCK": size}) for size in (65536, 131072)], key=[])
    @triton.jit
    def untunable(x, BLOCK: tl.constexpr):  # triton
        i = tl.arange(0, BLOCK)
        tl.store(x + i, tl.load(x + i, mask=i < 64) + 1, mask=i < 64)

    @triton.jit
    def gather(x, index):
        i = tl.arange(0, 64)
        value = tl.load(x + tl.load(index + i))  # triton
        tl.store(x + i, value)

    x, out = torch.ones(64, device="npu"), torch.ones(64, device="npu")
    for _ in range(3):
        add[(1,)](x, out, 64, 32768, "<b>")
    tuned[(1,)](x)
    untunable[(1,)](x)
    gather[(1,)](x, torch.arange(64, device="npu", dtype=torch.int32))
    print("sum:", out.sum().item(), "block:", tuned.best_config.kwargs["BLOCK"])


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture(scope="module")
def judged(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("judged")
    settings = cache | {"TORCH_NPU_TRITON_ASCEND": str(TRITON_ASCEND)}
    return folder, *check(folder, kernels_script, status=1, **settings)


def places(report):
    return {(row["kind"], row["line"]) for row in report["findings"]}


def named(report):
    return {row["name"]: row for row in report["findings"]}


@needs_compiler
def test_each_problem_is_at_the_kernels_line_with_its_launch_and_a_block_that_fits(judged):
    _, done, report = judged
    assert places(report) == marked_problems(kernels_script)
    assert "sum: 256.0 block: 64" in done.stdout
    rows = named(report)
    overflow = rows["add (overflow)"]
    assert (overflow["severity"], overflow["count"]) == ("fails", 3)
    assert "262,144 bytes" in overflow["detail"] and "BLOCK=16384" in overflow["advice"]
    assert overflow["launch"]["source"].startswith("add[(1,)]")
    assert overflow["launch"]["constants"] == {"BLOCK": "32768", "TAG": "<b>"}
    assert rows["untunable (overflow)"]["severity"] == "fails"
    assert rows["gather (single elements)"]["severity"] == "advice"
    assert not any("Triton" in note for note in report["unknown"])


@needs_compiler
def test_every_report_shows_the_launch(judged):
    folder, done, report = judged
    line = named(report)["add (overflow)"]["launch"]["line"]
    assert f"launched at train.py:{line} with BLOCK=32768, TAG=<b>" in done.stdout
    html = (folder / "npu-check/report.html").read_text()
    assert f"train.py:{line} with BLOCK=32768, TAG=&lt;b&gt;" in html
    result = json.loads((folder / "npu-check/report.sarif").read_text())["runs"][0]["results"][0]
    assert "BLOCK=32768" in result["message"]["text"]
    assert result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == line


@needs_compiler
def test_a_stored_report_without_launches_still_renders(judged):
    folder, _, report = judged
    rows = [{k: v for k, v in row.items() if k != "launch"} for row in report["findings"]]
    stored = report | {"findings": rows}
    for text in (summary.render(stored, folder), page.render(stored), str(sarif.render(stored))):
        assert "add (overflow)" in text and "TAG=" not in text


@needs_compiler
def test_triton_ascend_gives_the_same_findings_with_kernels_off(judged, tmp_path, cache):
    settings = cache | under_triton_ascend()
    _, report = check(tmp_path, kernels_script, "--sizes-only", status=1, **settings)
    ours, theirs = (
        {name: (row["line"], row["detail"], row["advice"]) for name, row in named(each).items()}
        for each in (judged[2], report)
    )
    assert ours == theirs


def test_a_launch_under_the_vendors_wheel_is_not_judged(monkeypatch):
    """There, Triton finds no driver that works without a card."""
    from triton.backends import backends
    from triton.runtime.driver import _create_driver

    monkeypatch.delitem(backends, "npu")
    with pytest.raises(RuntimeError, match="0 active drivers") as raised:
        _create_driver()
    assert vendor_messages.of_exception(raised.value).name == UNJUDGED


def faults_script():
    import contextlib

    import torch
    import triton  # package
    import triton.language as tl

    import torch_npu  # noqa: F401

    @triton.jit
    def copy(x, out, n):  # triton
        i = tl.program_id(0) * 16 + tl.arange(0, 16)
        value = tl.load(x + i, mask=i < n)  # error
        tl.store(out + i, value, mask=i < n)

    @triton.jit
    def widen(x):
        i = tl.arange(0, 16)
        value = tl.load(x + i).to(tl.float64)  # triton
        tl.store(x + i, value / 3)

    x, y, z = (torch.ones(1024, device="npu") for _ in range(3))
    copy[(65536,)](x, y, 1024)
    torch.compile(lambda x: widen[(1,)](x), backend="aot_eager", fullgraph=True)(z)
    torch.npu.synchronize()

    side = torch.npu.Stream()
    with torch.npu.stream(side):
        copy[(64,)](x, y, 1024)
    copy[(64,)](x, z, 1024)
    y.neg()  # race
    with torch.npu.stream(side):
        copy[(64,)](z, y, 1024)  # race
    torch.npu.synchronize()

    copy[(65,)](x, y, 1040)
    with contextlib.suppress(RuntimeError):
        torch.npu.synchronize()


def test_faults_races_and_rules_need_no_compiler(tmp_path, cache):
    settings = cache | {"TORCH_NPU_TRITON_ASCEND": "", "TRITON_ALL_BLOCKS_PARALLEL": "0"}
    done, report = check(tmp_path, faults_script, status=3, **settings)
    assert places(report) == marked_problems(faults_script)
    rows, lines = named(report), script_source(faults_script).splitlines()
    assert "program (64, 0, 0)" in rows["copy"]["detail"]
    assert "out of bounds" in rows["copy"]["detail"]
    assert lines[rows["copy"]["launch"]["line"] - 1] == "copy[(65,)](x, y, 1040)"
    assert "65,536 programs" in rows["copy (grid)"]["detail"]
    assert "torch.compile" in rows["widen (dtype)"]["launch"]["source"]
    assert "1 Triton kernel (copy) could not be checked for overflows" in done.stdout
    assert "Triton kernel copy" in {row["name"] for row in report["operators"]}
