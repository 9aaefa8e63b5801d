"""PyTorch functions that read memory on the host must work or raise, and never crash."""

import pytest
import torch

from tests.support import assert_matches


def test_swapping_the_bytes_of_a_storage():
    values = torch.tensor([0x0102, 0x0304], dtype=torch.int16, device="npu")
    values.untyped_storage().byteswap(torch.int16)
    assert values.tolist() == [0x0201, 0x0403]


def test_writing_a_storage_to_an_archive(tmp_path):
    path = str(tmp_path / "archive.zip")
    storage = torch.tensor([1, 2, 3], dtype=torch.uint8, device="npu").untyped_storage()
    writer = torch._C.PyTorchFileWriter(path)
    writer.write_record("bytes", storage, 3)
    writer.write_end_of_file()
    assert torch._C.PyTorchFileReader(path).get_record("bytes") == bytes([1, 2, 3])


def test_the_last_owner_of_a_lazy_clone_can_write():
    clone = torch._lazy_clone(torch.arange(4, device="npu")[1::2])
    assert clone.add_(1).tolist() == [2, 4]
    assert (clone.storage_offset(), clone.stride()) == (1, (2,))


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn_tanh", "rnn_relu"])
def test_the_batch_sizes_of_a_packed_sequence_may_be_on_the_device(kind):
    rows = {"lstm": 8, "gru": 6}.get(kind, 2)
    tensors = [torch.randn(3, 4), torch.randn(1, 2, 2), torch.randn(rows, 4), torch.randn(rows, 2)]

    def run(device):
        data, state, *weights = (t.to(device, copy=True).requires_grad_() for t in tensors)
        states = (state, state) if kind == "lstm" else state
        sizes = torch.tensor([2, 1], device=device)
        out = getattr(torch, kind)(data, sizes, states, weights, False, 1, 0.0, True, False)[0]
        return out, torch.autograd.grad(out.sum(), weights)

    assert_matches(run("npu"), run("cpu"))


def test_shapes_and_ranges():
    out = torch.empty(4, device="npu")
    assert torch.ops.aten.range.out_(1, 4, out=out).tolist() == [1, 2, 3, 4]
    assert torch._reshape_from_tensor(out, torch.tensor([2, 2], device="npu")).shape == (2, 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda t: torch.choose_qparams_optimized(t[0], 2, 2, 0.1, 4),
        lambda t: torch._rowwise_prune(t, t[0] > 0, torch.int),
        lambda t: torch._saturate_weight_to_fp16(t),
        lambda t: torch.fbgemm_linear_quantize_weight(t),
        lambda t: torch.fbgemm_pack_gemm_matrix_fp16(t),
        lambda t: torch._sobol_engine_initialize_state_(t.new_zeros(2, 30).long(), 2),
        lambda t: torch._grid_sampler_2d_cpu_fallback(t[None, None], t[None, None], 0, 0, False),
    ],
)
def test_an_operator_that_computes_on_the_host_says_so(call):
    with pytest.raises(NotImplementedError, match="runs only on the CPU"):
        call(torch.ones(2, 2, device="npu"))
