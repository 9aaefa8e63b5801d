"""`torch-npu check` on compiled programs. A trailing comment marks each expected finding."""

import json
import re
import subprocess
import sys

import pytest

from tests.tools.check.support import check, marked_problems

pytestmark = pytest.mark.emulator


def compiled_script():

    import torch
    from torch import nn
    from torch._dynamo.utils import counters
    from torch.nn.attention.flex_attention import flex_attention

    import torch_npu  # noqa: F401

    class Cast(nn.Module):
        def forward(self, x):
            x = x.exp().double()  # float64
            # Only the backward pass of the next line makes a float64 tensor.
            return x.float()  # float64

    def replayed(x):
        y = x.sin()
        return y.double()  # float64

    def other_backend(x):
        y = x.cos()
        return y.double()  # float64

    def rewritten(x, gamma, cache, position):
        y = gamma * (x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt())
        cache.index_copy_(1, position, y[:, :1])
        return (y + gamma).relu()

    def too_large(x):
        y = x + 1
        return y.repeat(1 << 40, 1)  # memory

    def attend(q):
        return flex_attention(q, q, q)  # compile

    x = torch.ones(2, 8, device="npu")
    model = nn.Sequential(nn.Linear(8, 8), Cast()).npu()
    optimizer = torch.optim.SGD(model.parameters())
    compiled, step = torch.compile(model), torch.compile(optimizer.step, backend="eager")
    replay = torch.compile(replayed, mode="reduce-overhead")
    fused = torch.compile(rewritten, backend="npugraph_ex")
    cache, position = torch.zeros(2, 4, device="npu"), torch.tensor([2], device="npu")
    for _ in range(4):
        compiled(x).sum().backward()  # compile
        step()
        replay(x)
        fused(x, x[0], cache, position)
    torch.compile(other_backend, backend="aot_eager")(x)
    torch.testing.assert_close(cache.cpu(), torch.tensor([[0.0, 0, 1, 0]] * 2))
    torch.compile(attend)(torch.ones(1, 2, 32, 8, device="npu"))
    q = torch.ones(2, 4, 64, 16, device="npu", dtype=torch.bfloat16)
    flex_attention(q, q, q)  # compile
    print("counters:", json.dumps([counters["stats"], sum(counters["graph_break"].values())]))
    torch.compile(too_large, backend="npugraphs")(x)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    settings = {"TORCH_NPU_LAZY_FUSION": "1", "NPU_EMU_TRACE": str(folder / "trace.jsonl")}
    return folder, *check(folder, compiled_script, status=3, **settings)


def test_findings_name_the_lines_inside_compiled_functions(compiled):
    folder, _, report = compiled
    findings = report["findings"]
    assert {(row["kind"], row["line"]) for row in findings} == marked_problems(compiled_script)
    assert {row["file"] for row in findings} == {str(folder / "train.py")}
    assert [row["module"] for row in findings if row["module"]] == ["1 (Cast)"] * 2
    assert [row["severity"] for row in findings if row["name"] == "torch.compile"] == ["advice"]


def test_only_the_programs_own_operators_run(compiled):
    trace = (compiled[0] / "trace.jsonl").read_text()
    assert "IndexCopy" in trace and "aclmdlRIExecuteAsync" in trace
    assert not re.findall("npuEmuRun|RmsNorm|AddRelu", trace)


def test_flex_attention_gets_the_size_of_its_scores(compiled):
    narrow, eager = (row for row in compiled[2]["findings"] if row["name"] == "flex_attention")
    assert "[1, 2, 32, 32] score matrix, of 8 KiB" in narrow["detail"]
    assert "[2, 4, 64, 64] score matrix, of 128 KiB" in eager["detail"]
    assert (narrow["severity"], eager["severity"]) == ("fails", "slow")


def test_dynamo_compiles_what_it_would_without_the_check(compiled, monkeypatch):
    folder, done, report = compiled
    monkeypatch.setenv("TORCH_NPU_GENERATED_KERNELS", "0")
    plain = subprocess.run(
        [sys.executable, "train.py"], cwd=folder, capture_output=True, text=True
    ).stdout
    assert re.search("counters:.*", done.stdout)[0] == re.search("counters:.*", plain)[0]
    assert report["steps"] == 4
