"""Random operators: their distributions, seeds and generator state."""

import math

import pytest
import scipy.stats
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

COUNT = 200_000


def empty(dtype=torch.float32):
    return torch.empty(COUNT, dtype=dtype, device="npu")


@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda: empty().uniform_(-1, 3), lambda x: (x + 1) / 4),
        (lambda: empty(torch.float64).uniform_(), lambda x: x),
        (lambda: empty().normal_(2, 3), lambda x: torch.special.ndtr((x - 2) / 3)),
        (lambda: torch.normal(empty().fill_(1), 2.0), lambda x: torch.special.ndtr((x - 1) / 2)),
        (lambda: empty().exponential_(4), lambda x: 1 - (-4 * x).exp()),
        (lambda: empty().cauchy_(1, 2), scipy.stats.cauchy(1, 2).cdf),
        (lambda: empty().log_normal_(0, 0.5), scipy.stats.lognorm(0.5).cdf),
        (lambda: torch._standard_gamma(empty().fill_(0.3)), scipy.stats.gamma(0.3).cdf),
        (lambda: torch._standard_gamma(empty().fill_(40)), scipy.stats.gamma(40).cdf),
        (
            lambda: torch.distributions.Beta(empty().fill_(2), 0.7).sample(),
            scipy.stats.beta(2, 0.7).cdf,
        ),
        (lambda: F.rrelu(empty().fill_(-1), 0.1, 0.3, training=True), lambda x: (x + 0.3) / 0.2),
    ],
)
def test_continuous_distributions_pass_kolmogorov_smirnov(draw, cdf):
    ordered = draw().cpu().double().sort().values
    distance = (torch.as_tensor(cdf(ordered)) - torch.arange(COUNT) / COUNT).abs().max()
    assert distance < 2 / math.sqrt(COUNT)


@pytest.mark.parametrize(
    ("draw", "probabilities"),
    [
        (lambda: torch.randint(1, 4, (COUNT,), device="npu"), [0, 1 / 3, 1 / 3, 1 / 3]),
        (lambda: empty().bernoulli_(0.2), [0.8, 0.2]),
        (lambda: torch.bernoulli(empty().fill_(0.7)), [0.3, 0.7]),
        (lambda: F.dropout(empty().fill_(1.5), 0.25), [0.25, 0, 0.75]),
        (lambda: torch.tensor([1.0, 0, 3]).npu().multinomial(COUNT, True), [0.25, 0, 0.75]),
        (lambda: torch.tensor([1.0, 0, 3]).npu().expand(COUNT, 3).multinomial(1), [0.25, 0, 0.75]),
    ],
)
def test_discrete_distributions(draw, probabilities):
    frequencies = draw().cpu().flatten().round().long().bincount() / COUNT
    assert frequencies.tolist() == pytest.approx(probabilities, abs=0.006)
    assert [frequency == 0 for frequency in frequencies] == [
        probability == 0 for probability in probabilities
    ]


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda t: t.geometric_(0.3), scipy.stats.geom(0.3)),
        (lambda t: torch.poisson(t.fill_(0.6)), scipy.stats.poisson(0.6)),
        (lambda t: torch.poisson(t.fill_(700)), scipy.stats.poisson(700)),
        (lambda t: torch.binomial(t.fill_(9), t / 30), scipy.stats.binom(9, 0.3)),
        (lambda t: torch.binomial(t.fill_(5000), t / 6250), scipy.stats.binom(5000, 0.8)),
    ],
)
def test_count_distributions(draw, distribution):
    count = 20_000
    below = draw(empty()[:count]).cpu().long().bincount().cumsum(0).numpy() / count
    assert abs(below - distribution.cdf(range(len(below)))).max() < 2 / math.sqrt(count)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_uniform_never_rounds_up_to_its_open_end(dtype):
    assert empty(dtype).uniform_().max().item() < 1


def assert_uniform(values, count):
    """Assert that the values are uniformly distributed over 0 to count - 1."""
    frequencies = values.long().bincount(minlength=count) / len(values)
    assert frequencies.tolist() == pytest.approx([1 / count] * count, abs=0.015)


@pytest.mark.parametrize(
    ("low", "high"),
    [(0, 2**31 - 1), (0, 2**62), (2**40, 2**40 + 8), (-(10**15), 10**15), (-(2**63), 2**63 - 1)],
)
def test_large_integers_are_random_in_their_lowest_and_highest_bits(low, high):
    values = torch.randint(low, high, (20_000,), device="npu").tolist()
    assert low <= min(values) and max(values) < high
    assert_uniform(torch.tensor([value % 8 for value in values]), 8)
    assert_uniform(torch.tensor([(value - low) * 4 // (high - low) for value in values]), 4)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64, torch.float16], ids=str)
def test_a_negative_lower_bound_does_not_favour_zero(dtype):
    assert_uniform(empty(dtype).random_(-3, 3).cpu() + 3, 6)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.int64], ids=str)
def test_integers_without_bounds_are_as_often_odd_as_even(dtype):
    values = empty(dtype).random_().cpu().long()
    assert values.min() >= 0
    assert_uniform(values % 2, 2)


def test_float64_has_more_random_bits_than_float32():
    assert empty(torch.float64).uniform_().cpu().unique().numel() == COUNT
    assert_uniform((empty(torch.float64).uniform_(1e9, 1e9 + 1).cpu() - 1e9) * 3.9999, 4)


def test_a_float64_normal_has_more_bits_than_float32():
    values = empty(torch.float64).normal_().cpu()
    assert values.unique().numel() == COUNT and (values != values.float()).all()


def test_rows_are_sampled_independently_with_replacement():
    drawn = torch.ones(4000, 4, device="npu").multinomial(2, replacement=True).cpu()
    assert_uniform(drawn[:, 0] * 4 + drawn[:, 1], 16)


def test_many_bfloat16_categories_are_equally_likely():
    drawn = torch.ones(6000, dtype=torch.bfloat16, device="npu").multinomial(20_000, True).cpu()
    assert drawn.max() < 6000 and drawn.unique().numel() > 5500
    assert_uniform(drawn % 4, 4)


def test_samples_without_replacement_are_distinct_and_in_the_order_drawn():
    drawn = torch.tensor([1.0, 0, 3]).npu().expand(20_000, 3).multinomial(2).cpu()
    assert drawn.sum(1).eq(2).all() and drawn.ne(1).all()
    assert drawn[:, 0].eq(2).float().mean() == pytest.approx(0.75, abs=0.015)


@pytest.mark.parametrize("invalid", [-1, math.nan, math.inf])
@pytest.mark.parametrize("categories", [20, 6000])
def test_an_invalid_probability_is_an_error(invalid, categories):
    weights = torch.ones(categories)
    weights[17] = invalid
    with pytest.raises(RuntimeError, match="probabilities contain"):
        weights.npu().multinomial(1).cpu()


def test_captured_keys_for_a_permutation_do_not_tie():
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        keys = torch.randint(2**62, (COUNT,), device="npu")
        order = torch.randperm(1000, device="npu")
    graph.replay()
    assert keys.cpu().unique().numel() == COUNT
    assert sorted(order.tolist()) == list(range(1000)) != order.tolist()


def test_permutations():
    order = torch.randperm(1000, device="npu").tolist()
    assert sorted(order) == list(range(1000)) != order


def draws():
    return torch.cat([torch.rand(5, device="npu"), torch.randn(5, device="npu")]).tolist()


def test_a_seed_or_a_saved_state_repeats_the_numbers():
    torch.manual_seed(3)
    first, state, second = draws(), torch.npu.get_rng_state(), draws()
    torch.npu.set_rng_state(state)
    assert draws() == second != first
    torch.npu.manual_seed(3)
    assert draws() == first
    assert torch.npu.initial_seed() == 3


def test_the_state_is_a_seed_and_an_offset():
    generator = torch.Generator("npu").manual_seed(7).set_offset(24)
    assert generator.get_state().view(torch.int64).tolist() == [7, 24]
    with pytest.raises(RuntimeError, match="wrong size"):
        generator.set_state(torch.get_rng_state())


def test_generators_are_independent():
    host_state, device_state = torch.get_rng_state(), torch.npu.get_rng_state()
    torch.randn(100, device="npu", generator=torch.Generator("npu")).cpu()
    assert torch.equal(torch.get_rng_state(), host_state)
    assert torch.equal(torch.npu.get_rng_state(), device_state)
    with pytest.raises(RuntimeError, match="Expected a 'npu' device type for generator"):
        torch.rand(1, device="npu", generator=torch.Generator())


@pytest.mark.parametrize("reentrant", [False, True])
def test_recomputation_repeats_the_dropout(reentrant):
    x = torch.ones(1000, device="npu", requires_grad=True)
    out = checkpoint(lambda t: F.dropout(t * t, 0.5), x, use_reentrant=reentrant)
    out.sum().backward()
    assert torch.equal(x.grad, 2 * out)
