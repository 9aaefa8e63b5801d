"""The fused sampling operators that are random."""

import pytest
import torch

import torch_npu


def seeded(seed):
    return torch.Generator("npu").manual_seed(seed)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_sim_exponential_has_the_distribution(dtype):
    drawn = torch.empty(20000, dtype=dtype, device="npu")
    assert torch_npu.npu_sim_exponential_(drawn, 4.0, generator=seeded(1)) is drawn
    levels = torch.linspace(0.1, 0.9, 9)
    found = (drawn.cpu()[:, None] < -(1 - levels).log() / 4).float().mean(0)
    torch.testing.assert_close(found, levels, atol=0.02, rtol=0)


def test_sim_exponential_follows_its_generator():
    def draw(generator):
        return torch_npu.npu_sim_exponential_(torch.empty(64, device="npu"), generator=generator)

    generator = seeded(1)
    first = draw(generator)
    assert torch.equal(first, draw(seeded(1)))
    assert not torch.equal(first, draw(generator))


def test_sim_exponential_differs_between_replays():
    drawn = torch.empty(64, device="npu")
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        torch_npu.npu_sim_exponential_(drawn)
    graph.replay()
    first = drawn.cpu()
    graph.replay()
    assert not torch.equal(first, drawn.cpu())


def test_multinomial_sampling_follows_the_probabilities_of_the_kept_tokens():
    rows = 4000
    logits = torch.tensor([0.1, 0.4, 0.05, 0.25, 0.2]).log().repeat(rows, 1).npu()
    top_k = torch.full((rows,), 3, dtype=torch.int32, device="npu")

    def draw():
        return torch_npu.npu_top_k_top_p_sample(
            logits, top_k, torch.ones(rows).npu(), post_sample="multiNomial", generator=seeded(1)
        )[0].cpu()

    drawn = draw()
    assert torch.equal(drawn, draw())
    assert set(drawn.tolist()) == {1, 3, 4}
    wanted = torch.tensor([0, 0.4, 0, 0.25, 0.2]) / 0.85
    torch.testing.assert_close(drawn.bincount() / rows, wanted, atol=0.03, rtol=0)
