"""When CANN refuses a call, in either phase, the adapter falls back to a decomposition."""

import json

import pytest
import torch
import torch.nn.functional as F

from tests.support import check_against_cpu


def test_a_convolution_that_has_no_kernel_is_decomposed():
    x, weight = torch.randn(1, 2, 3, 3), torch.randn(2, 2, 1, 3)
    check_against_cpu(F.conv2d, x.requires_grad_(), weight.requires_grad_(), padding=(0, 256))


@pytest.mark.emulator
@pytest.mark.parametrize("queue", [0, 1, 2])
def test_attention_that_fails_in_the_second_phase_is_decomposed(run_python, queue):
    def script():
        import torch_npu

        attention = torch.nn.functional.scaled_dot_product_attention
        query = torch.randn(1, 1, 1, 4)
        for length in (16, 16, 2**20 + 1, 2**20 + 1):
            keys = torch.randn(1, 1, length, 4)
            got = attention(query.npu(), keys.npu(), keys.npu()).cpu()
            torch.testing.assert_close(got, attention(query, keys, keys), rtol=1e-3, atol=1e-3)

        # With no decomposition to fall back to, the error is raised by the call that caused it.
        x = torch.ones(1, 1, 4, 16, device="npu")
        with pytest.raises(RuntimeError, match="attenMask is"):
            torch_npu.npu_fusion_attention(x, x, x, 1, "BNSD", atten_mask=x[0, 0] > 0)
        assert x.sum().item() == 64

    # Later releases report these failures in the first phase.
    run_python(script, TASK_QUEUE_ENABLE=queue, NPU_EMU_CANN="8.5.0")


@pytest.fixture
def first_phases(run_python, tmp_path):
    """Run a script, and return the entry and the status of each of its first phases."""

    def run(script):
        run_python(script, NPU_EMU_TRACE=tmp_path / "trace")
        records = map(json.loads, (tmp_path / "trace").read_text().splitlines())
        return [
            (
                record["call"].removeprefix("aclnn").removesuffix("GetWorkspaceSize"),
                record["result"],
            )
            for record in records
            if record["call"].endswith("GetWorkspaceSize")
        ]

    return run


@pytest.mark.emulator
def test_a_refused_call_is_not_tried_again(first_phases):
    def script():
        for size in (2, 2, 2, 3):
            x = torch.ones(size, dtype=torch.uint8)
            assert torch.equal(x.npu().neg().cpu(), -x)

    calls = first_phases(script)
    assert calls.count(("Neg", 161002)) == 2
    assert calls.count(("Neg", 0)) == 4


@pytest.mark.emulator
def test_calls_that_cann_does_not_guarantee_are_avoided(first_phases):
    def script():
        F = torch.nn.functional
        for dtype, width in [
            (torch.float, 6),
            (torch.half, 528),
            (torch.half, 6),
            (torch.float, 512),
        ]:
            x = torch.randn(1, 2, 3, width).to(dtype)
            got = F.scaled_dot_product_attention(*[x.npu()] * 3).cpu()
            torch.testing.assert_close(
                got, F.scaled_dot_product_attention(x, x, x), rtol=1e-2, atol=1e-2
            )
        F.logsigmoid(x.npu())
        torch.ones(2, dtype=torch.long).npu() + (2**24 + 1)

    calls = first_phases(script)
    entries = [entry for entry, _ in calls]
    assert sum(entry.startswith("FlashAttentionScore") for entry in entries) == 2
    assert "LogSigmoidForward" in entries and "Adds" not in entries


@pytest.mark.emulator
def test_a_scalar_that_float16_holds_costs_one_launch(first_phases):
    def script():
        x = torch.ones(2, dtype=torch.half).npu()
        (
            x * 0.1,
            x * 0,
            x * float("inf"),
            x / 65504,
            x.bfloat16() * 1e-8,
            torch._foreach_mul([x], 1e-4),
        )

    calls = first_phases(script)
    assert [entry for entry, _ in calls] == [
        *["Muls"] * 3,
        "Divs",
        "InplaceCopy",
        "Muls",
        "ForeachMulScalarV2",
    ]
