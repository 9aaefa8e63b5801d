"""Elementwise operators on permuted tensors: their values, strides and peak memory."""

import pytest
import torch

from tests.support import assert_matches


def channels_last(*sizes):
    return torch.rand(sizes).contiguous(memory_format=torch.channels_last)


OPERATORS = {
    "unary": lambda x, bias: x.neg(),
    "same layout": lambda x, bias: x * x,
    "broadcast": lambda x, bias: x + bias,
    "number": lambda x, bias: x / 4,
    "comparison": lambda x, bias: x > 0.5,
    "cast": lambda x, bias: x.double(),
    "in place": lambda x, bias: x.addcmul_(x, bias),
    "clamp": lambda x, bias: x.clamp(0.2, 0.8),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_a_channels_last_operator_allocates_only_its_output(name):
    x, bias = channels_last(2, 8, 16, 32), torch.rand(8, 1, 1)
    arguments = x.npu(), bias.npu()
    torch.npu.reset_peak_memory_stats()
    got = OPERATORS[name](*arguments)
    assert torch.npu.max_memory_allocated() - torch.npu.memory_allocated() < x.nbytes // 2
    want = OPERATORS[name](x, bias)
    assert got.stride() == want.stride()
    assert_matches(got, want)


@pytest.mark.emulator
def test_the_peak_of_a_training_step_is_near_a_cards(run_python):
    """Liger-Kernel's pull request 1210 reports 1104.102 MiB for this step on a 910B4.

    That is with the vendor's wheel, whose elementwise outputs are always contiguous. Ours keep
    PyTorch's strides, so one product has operands of two layouts, and CANN copies one of 128 MiB.
    """

    def script():
        blocks = torch.empty(
            8, 1, 1024, 4096, dtype=torch.bfloat16, device="npu", requires_grad=True
        )
        query, gain = (blocks.new_empty(4096) for _ in range(2))

        def mix_blocks():
            wide = blocks.float()
            scale = (wide.pow(2).mean(-1, keepdim=True) + 1e-6).sqrt()
            keys = (wide / scale).bfloat16() * gain
            weights = torch.einsum("d,nbtd->nbt", query.float(), keys.float()).softmax(0)
            return torch.einsum("nbt,nbtd->btd", weights, blocks.float()).bfloat16()

        def step():
            mixed = mix_blocks()
            mixed.backward(torch.empty_like(mixed), retain_graph=True)

        step()
        step()
        peak = torch.npu.max_memory_allocated() / 2**20
        assert 1000 < peak < 1104.11 + 128, peak

    run_python(script, NPU_EMU_KERNELS="off")
