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


def test_filters_may_be_columns():
    logits = torch.randn(3, 10, device="npu")
    top_k = torch.full((3, 1), 4, dtype=torch.int32, device="npu")
    tokens, _ = torch_npu.npu_top_k_top_p_sample(logits, top_k, torch.ones(3, 1, device="npu"))
    assert torch.equal(tokens, logits.argmax(1))


def test_advance_step_reaches_more_sequences_than_the_chip_has_cores():
    queries, padding, block_size = 100, 60, 4
    lengths = torch.randint(1, 12, (queries + padding,))
    tables = torch.randint(50, (queries + padding, 3))
    sampled = torch.randint(1000, (queries, 1))
    tokens, positions, new_lengths, slots = (lengths.npu() for _ in range(4))
    torch_npu.npu_advance_step_flashattn(
        tokens, sampled.npu(), positions, new_lengths, slots, tables.npu(),
        queries + padding, queries, block_size,
    )  # fmt: skip
    real = lengths[:queries]
    blocks = tables[0, real // block_size] + 3 * torch.arange(queries)
    assert tokens.tolist() == sampled.flatten().tolist() + [0] * padding
    assert positions.tolist() == real.tolist() + [0] * padding
    assert new_lengths.tolist() == (real + 1).tolist() + lengths[queries:].tolist()
    assert slots.tolist() == (blocks * block_size + real % block_size).tolist() + [-1] * padding
