"""What `torch-npu check` predicts of the vendor's wheel.

A trailing comment gives the kind and the severity that a line must get. No other line may get one.
`make vendor-table` tests the same predictions against the wheel itself.
"""

import itertools
import re
from pathlib import Path

import pytest

from tests.scripts import script_source
from tests.tools.check.support import check
from torch_npu._debug.check.wheel import table
from torch_npu._debug.check.wheel.table import Behaviour
from vendor_check.table.learning import FINE, Example, learn

pytestmark = pytest.mark.emulator


def operators():
    import contextlib

    import torch
    import torch.nn.functional as F

    import torch_npu

    x, image = torch.rand(8, 8, device="npu"), torch.rand(2, 4, 8, 8, device="npu")
    torch.lgamma(x)  # vendor slow
    x.int() @ x.int()  # dtype fails
    narrowed = x.double()  # float64 changes-results
    narrowed.exp() @ narrowed
    double = torch.ones(8, 8, dtype=torch.float64).npu()  # float64 advice
    double @ double  # dtype fails
    image.contiguous(memory_format=torch.channels_last)  # unsupported fails
    image.view([2] * 9).transpose(0, 8).flatten()  # unsupported fails
    F.layer_norm(x, [8], x[0].bfloat16(), x[1].bfloat16())  # dtype fails
    F.max_pool2d(image, 2, return_indices=True)  # dtype changes-results
    F.logsigmoid(x)  # vendor advice
    torch.arange(256, device="npu").argsort(stable=True)  # ai-cpu advice
    torch.arange(1 << 14, device="npu").argsort(stable=True)  # ai-cpu slow
    query = torch.ones(2, 32, 4, 128, device="npu", dtype=torch.bfloat16)
    torch_npu.npu_rotary_mul(query, query[:1, :1], query[:1, :1])  # unsupported fails

    F.dropout(F.max_pool2d(image.requires_grad_(), 2)).sum().backward()
    torch.arange(8, device="npu").argsort(stable=True)
    with torch.autocast("npu", torch.bfloat16):
        F.linear(x.bfloat16(), x, x[0])
        F.scaled_dot_product_attention(image.bfloat16(), image, image)
    with contextlib.suppress(RuntimeError):
        x @ x[:3]
    print(x)


def test_each_marked_call_gets_its_verdict_and_advice(tmp_path):
    _, report = check(tmp_path, operators, status=1)
    lines = enumerate(script_source(operators).splitlines(), 1)
    marks = {
        (number, *mark.groups())
        for number, line in lines
        if (mark := re.search(r"  # ([\w-]+) ([\w-]+)$", line))
    }
    findings = report["findings"]
    assert {(row["line"], row["kind"], row["severity"]) for row in findings} == marks
    advice = {row["source"].partition("(")[0]: row["advice"] for row in findings}
    assert "contiguous memory format" in advice["image.contiguous"]
    assert "at most 8" in advice["image.view"]
    assert "int64" in advice["torch.arange"]


def stock_models():
    import torch

    from vendor_check import models

    for name, (factory, settings) in models.MODELS.items():
        model = factory.from_config(models.hf.AutoConfig.for_model(name, **settings)).npu()
        batch = {key: tensor.npu() for key, tensor in models.batch(name).items()}
        optimizer = torch.optim.AdamW(model.parameters())
        for dtype in (torch.float16, torch.bfloat16):
            with torch.autocast("npu", dtype, enabled=name != "gpt2"):
                loss = model(**batch).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    layer = model.resnet.encoder.stages[1].layers[0]
    layer.activation = torch.nn.Sequential(torch.nn.FractionalMaxPool2d(1, output_size=2))
    model(**batch).loss.backward()


def test_stock_models_pass_and_a_finding_names_the_module_and_the_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    _, report = check(tmp_path, stock_models, "--no-transfer", status=1)
    problems = [row for row in report["findings"] if row["severity"] != "advice"]
    assert any("backward" in row["name"] for row in problems)
    for row in problems:
        assert row["source"] == "model(**batch).loss.backward()"
        path = "resnet.encoder.stages.1.layers.0.activation.0"
        assert row["module"] == f"{path} (FractionalMaxPool2d)"
        assert row["library"]["file"].endswith("modeling_resnet.py")
        assert "self.activation(" in row["library"]["source"]


@pytest.mark.parametrize("chip", table.CHIPS.values())
def test_each_chip_has_a_table_that_tells_integers_from_floats(chip):
    matmul = table.behaviour(chip, "aten::mm")
    usual = {"self.dtype": "float16", "mat2.dtype": "float16", "result.dtype": "float16"}
    usual |= {"self.elements": "many", "mat2.elements": "many"}
    assert matmul.first_rule(usual) is None
    refused = {name: value.replace("float16", "int64") for name, value in usual.items()}
    assert matmul.first_rule(refused | {"aclnnMm.refuses": "True"}).outcome == "raises"


def test_learning_finds_the_cause_and_ignores_a_coincidence():
    def outcome(dtype, layout):
        return ("cpu", "") if dtype == "bool" else ("raises", "") if layout == "strided" else FINE

    def features(dtype, layout, rank):
        return {"self.dtype": dtype, "self.layout": layout, "self.rank": rank}

    kinds = list(itertools.product(("float32", "int64", "bool"), ("contiguous", "strided")))
    examples = [Example(features(*kind, rank), outcome(*kind)) for kind in kinds for rank in "123"]
    examples.append(Example(features("float32", "contiguous", "4"), ("crashes", "")))
    learned = Behaviour(tuple(learn(examples, is_fused=False)))
    for kind in kinds:
        rule = learned.first_rule(features(*kind, "4"))
        assert (rule[:2] if rule else FINE) == outcome(*kind)
