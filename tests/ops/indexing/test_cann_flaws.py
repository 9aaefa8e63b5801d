"""Indexing gives PyTorch's results where CANN's entries, called plainly, would not."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from tests.support import check_against_cpu


def test_scatter_takes_a_scalar_for_a_vector():
    for shapes in [((3,), (), ()), ((), (1,), (1,)), ((3,), (1,), ())]:
        x, source = torch.randn(shapes[0]), torch.randn(shapes[2])
        index = torch.zeros(shapes[1], dtype=torch.long)
        check_against_cpu(torch.scatter, x, 0, index, source)
        check_against_cpu(torch.scatter, x, -1, index, 5)
        check_against_cpu(torch.scatter_add, x, 0, index, source)


def test_a_table_without_rows_has_no_embeddings():
    with pytest.raises(IndexError, match="out of range"):
        F.embedding(torch.tensor([0]).npu(), torch.ones(0, 3).npu())


def test_put_accumulates_bfloat16():
    x, index = torch.ones(4, dtype=torch.bfloat16), torch.tensor([1, 1, -1])
    check_against_cpu(lambda x, i: x.put(i, x[:3] * 2, accumulate=True), x, index)


@pytest.mark.emulator
def test_the_310p_keeps_the_input_of_scatter(run_python):
    def script():
        x, index, source = torch.zeros(3, 4), torch.tensor([[1], [0], [3]]), torch.ones(3, 1)
        for update in (source, 2.0):
            on_device = x.npu()
            value = update.npu() if update is source else update
            got = on_device.scatter(1, index.npu(), value)
            assert torch.equal(got.cpu(), x.scatter(1, index, update))
            assert torch.equal(on_device.cpu(), x)

    run_python(script, NPU_EMU_CHIP="Ascend310P3")


@pytest.mark.emulator
def test_the_950(run_python):
    def script():
        def put_into_columns(device):
            x = torch.zeros(4, 6, device=device)
            x[:, :3][torch.tensor([0, 2], device=device)] = torch.tensor([1.0, 2, 3], device=device)
            return x.cpu()

        assert torch.equal(put_into_columns("npu"), put_into_columns("cpu"))

        weight, index = torch.randn(5, 4).half() * 3, torch.tensor([0, 3, 3])
        got = torch.embedding_renorm_(weight.npu(), index.npu(), 1.0, 2.0)
        want = torch.embedding_renorm_(weight.float(), index, 1.0, 2.0).half()
        torch.testing.assert_close(got.cpu(), want)
        assert "aclnnEmbeddingRenorm" not in Path("calls.jsonl").read_text()

        counts = torch.tensor([1, -3, 12])
        codes = counts.npu().to(torch.float8_e4m3fn)
        assert torch.equal(codes.to(torch.int32).cpu(), counts.int())

    run_python(
        script,
        NPU_EMU_CHIP="Ascend950DT",
        NPU_EMU_TRACE="calls.jsonl",
        TORCH_NPU_FALLBACK_CPU_DISABLE=1,
    )
