"""Sparse gradients, quantized tensors and DLPack."""

import copy

import pytest
import torch

from tests.support import assert_matches, check_against_cpu


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize("kind", [torch.nn.Embedding, torch.nn.EmbeddingBag])
@pytest.mark.parametrize(
    "optimizer",
    [
        torch.optim.SparseAdam,
        torch.optim.Adagrad,
        lambda p, lr: torch.optim.SGD(p, lr, momentum=0.9),
    ],
)
def test_embeddings_train_with_sparse_gradients(kind, optimizer):
    table, batches = kind(10, 3, sparse=True, padding_idx=2), torch.randint(10, (3, 2, 4, 5))
    on_device = copy.deepcopy(table).npu()
    for model in (table, on_device):
        steps = optimizer(model.parameters(), lr=0.1)
        for halves in batches.to(model.weight.device):
            steps.zero_grad()
            for half in halves:
                model(half).square().sum().backward()
            steps.step()
    assert on_device.weight.grad.is_sparse
    assert_matches(
        [on_device.weight, on_device.weight.grad.to_dense()],
        [table.weight, table.weight.grad.to_dense()],
    )


def test_sparse_tensors_move_and_coalesce():
    sparse = torch.sparse_coo_tensor(
        [[2, 0, 2], [1, 3, 1]], [1.0, 2, 3], (3, 4), check_invariants=True
    )
    got, want = sparse.npu().coalesce(), sparse.coalesce()
    assert_matches([got.indices(), got.values()], [want.indices(), want.values()])
    assert torch.equal(got.to_dense().to_sparse().cpu().to_dense(), sparse.to_dense())


def test_dlpack_shares_the_memory():
    original = torch.zeros(3, 4, device="npu")
    shared = torch.from_dlpack(original[1:, ::2])
    assert original.__dlpack_device__() == (12, original.device.index)
    shared.fill_(1)
    assert original.sum().item() == 4 and shared.stride() == (4, 2)
    del original
    torch.full((3, 4), 7.0, device="npu")  # would reuse the block if it had been freed
    assert shared.sum().item() == 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.qint8, torch.quint8, torch.qint32])
def test_quantized_tensors(dtype):
    def round_trips(x, scales, zero_points):
        both = [
            torch.quantize_per_tensor(x, 0.01, 10, dtype),
            torch.quantize_per_channel(x, scales, zero_points, 1, dtype),
        ]
        return [(quantized.int_repr(), quantized.dequantize()) for quantized in both]

    check_against_cpu(
        round_trips, torch.randn(4, 3), torch.tensor([0.1, 0.01, 0.2]), torch.tensor([0, 5, 9])
    )
