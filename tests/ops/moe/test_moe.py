"""MoE operator behaviour that the cases in this folder cannot describe."""

import pytest
import torch

import torch_npu


def test_unpermute_without_probs_does_not_save_the_rows_for_backward():
    rows = torch.randn(6, 4, device="npu", requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.dtype), lambda _: None):
        torch_npu.npu_moe_token_unpermute(rows, torch.randperm(6).int().npu())
    assert saved == [torch.int32]


@pytest.mark.parametrize("used", [0, 1])
def test_permute_with_routing_map_differentiates_either_result_alone(used):
    chosen = torch.tensor([[1, 0, 1], [0, 1, 1]], dtype=torch.bool)
    tokens, probs = (torch.randn(2, n, device="npu", requires_grad=True) for n in (4, 3))
    results = torch_npu.npu_moe_token_permute_with_routing_map(
        tokens, chosen.npu(), probs=probs, num_out_tokens=4
    )
    results[used].sum().backward()
    assert torch.equal(tokens.grad.cpu(), torch.full((2, 4), 2.0 * (1 - used)))
    assert torch.equal(probs.grad.cpu(), chosen.float() * used)


@pytest.mark.emulator
def test_an_index_beyond_the_rows_is_a_fault(run_python):
    def script():
        import torch_npu

        rows, indices = torch.ones(2, 4).npu(), torch.tensor([0, 7]).int().npu()
        with pytest.raises(RuntimeError, match="index 1 is 7"):
            torch_npu.npu_moe_token_unpermute(rows, indices).cpu()

    run_python(script)


@pytest.mark.parametrize("padded", [False, True])
def test_a_routing_map_without_rows_gives_zeros(padded):
    rows, indices = torch.ones(0, 8).npu(), torch.ones(0, dtype=torch.int32).npu()
    routing_map = torch.zeros(6, 4, dtype=torch.bool).npu()
    torch.ones(6, 8, device="npu")  # The next output reuses this block.
    out = torch_npu.npu_moe_token_unpermute_with_routing_map(
        rows, indices, [6, 8], drop_and_pad=padded
    )
    assert torch.equal(out.cpu(), torch.zeros(6, 8))
    torch.ones(6, 8, device="npu")
    grad, _ = torch_npu.npu_moe_token_permute_with_routing_map_grad(
        rows, None, indices, routing_map, 4, 6, padded
    )
    assert torch.equal(grad.cpu(), torch.zeros(6, 8))
