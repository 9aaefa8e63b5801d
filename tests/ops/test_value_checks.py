"""Decompositions report bad values and overlap, and accept the scalars that the CPU accepts."""

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.support import check_against_cpu, keep_busy


def npu(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device="npu")


def ones(*shape, dtype=torch.half):
    return torch.ones(shape, dtype=dtype, device="npu")


def cross_entropy(probability, target):
    return F.binary_cross_entropy(npu([probability], torch.double), npu([target], torch.double))


def bags(offsets, dtype=torch.double, **options):
    return F.embedding_bag(npu([0, 1, 0]), ones(2, 2, dtype=dtype), npu(offsets), **options)


def convolve(bounds=(0, 2, 4), cache=None, **lists):
    return torch_npu.npu_fused_causal_conv1d(
        ones(4, 16),
        ones(3, 16),
        ones(4, 3, 16) if cache is None else cache,
        query_start_loc=npu(bounds, torch.int),
        **{name: npu(values, torch.int) for name, values in lists.items()},
    )


def index_keys(length, table=(0, 1)):
    return torch_npu.npu_quant_lightning_indexer(
        ones(1, 1, 2, 8, dtype=torch.int8),
        ones(2, 4, 1, 8, dtype=torch.int8),
        *(ones(1, 1, 2), ones(1, 1, 2), ones(2, 4, 1), 0, 0),
        actual_seq_lengths_key=npu([length], torch.int),
        block_table=npu([table], torch.int),
        layout_key="PA_BSND",
        sparse_count=4,
    )


def align(image):
    regions = npu([[image, 0.0, 0, 2, 2]])
    return torch_npu.npu_roi_align(ones(2, 1, 4, 4, dtype=torch.float), regions, 1, 2, 2, 2, 0)


BAD_VALUES = [
    ("between 0 and 1", lambda: cross_entropy(1.5, 1)),
    ("between 0 and 1", lambda: cross_entropy(torch.nan, 1)),
    ("between 0 and 1", lambda: cross_entropy(0.5, -1)),
    ("add up to output_size", lambda: ones(2).repeat_interleave(npu([2, 2]), output_size=3)),
    ("add up to output_size", lambda: ones(2).repeat_interleave(npu([2, 2]), output_size=5)),
    ("can not be negative", lambda: ones(2).repeat_interleave(npu([4, -1]), output_size=3)),
    ("add up to the number", lambda: torch_npu.npu_moe_re_routing(ones(4, 8), npu([[1, 2]]))),
    ("not be negative", lambda: torch_npu.npu_moe_re_routing(ones(4, 8), npu([[5, -1]]))),
    ("must not decrease", lambda: bags([0, 2, 1])),
    ("must not exceed", lambda: bags([0, 4])),
    ("must not exceed", lambda: bags([0, 4], torch.float, include_last_offset=True)),
    (
        "`zero_point` must be between",
        lambda: torch.fake_quantize_per_channel_affine(
            npu([1.0], torch.double), npu([1.0]), npu([8], torch.int), 0, -8, 7
        ),
    ),
    ("out of range", lambda: torch.quantize_per_tensor(npu([1.0]), 1, -1, torch.quint8)),
    (
        "out of range",
        lambda: torch.quantize_per_channel(npu([1.0]), npu([1.0]), npu([128]), 0, torch.qint8),
    ),
    ("first column of rois", lambda: align(2)),
    ("first column of rois", lambda: align(-1)),
    ("query_start_loc must rise", lambda: convolve((0, 3, 2))),
    ("query_start_loc must rise", lambda: convolve((0, 2, 5))),
    ("must fit conv_states", lambda: convolve(cache_indices=[0, -2])),
    ("must fit conv_states", lambda: convolve(num_accepted_tokens=[1, 3])),
    ("must not be negative", lambda: convolve(num_computed_tokens=[1, -1])),
    ("lengths of the sequences", lambda: index_keys(9)),
    ("lengths of the sequences", lambda: index_keys(-1)),
    ("my own words", lambda: torch._assert_async(npu(0.0), "my own words")),
]


@pytest.mark.parametrize(("message", "call"), BAD_VALUES)
def test_a_bad_value_is_reported_once_with_its_cause(message, call):
    with pytest.raises(RuntimeError, match=message):
        call()
        torch.npu.synchronize()
    torch.npu.synchronize()


@pytest.mark.emulator
def test_a_negative_page_is_not_counted_from_the_end():
    assert sorted(index_keys(3, (0, -1)).flatten().tolist()) == [-1, 0, 1, 2]  # it is unused
    with pytest.raises(RuntimeError, match="out of"):
        index_keys(8, (0, -1)).cpu()


def test_a_bad_convolution_leaves_its_cache_alone():
    cache = ones(4, 3, 16) * 5
    with pytest.raises(RuntimeError, match="cache_indices"):
        convolve(cache=cache, cache_indices=[0, -2]).cpu()
    assert (cache == 5).all()


def test_a_value_check_does_not_synchronize():
    values, repeats = ones(2), npu([1, 2])
    keep_busy()
    torch.npu.set_sync_debug_mode("error")
    try:
        repeated = values.repeat_interleave(repeats, output_size=3)
    finally:
        torch.npu.set_sync_debug_mode("default")
    assert repeated.tolist() == [1, 1, 1]


def test_each_replay_of_a_graph_checks_again():
    values, repeats, graph = npu([5, 7]), npu([1, 2]), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        repeated = values.repeat_interleave(repeats, output_size=3)
    repeats.fill_(2)
    with pytest.raises(RuntimeError, match="add up to output_size"):
        graph.replay()
        torch.npu.synchronize()
    repeats.copy_(torch.tensor([2, 1]))
    graph.replay()
    assert repeated.tolist() == [5, 5, 7]


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: torch.cumsum(a, 0, out=b),
        lambda a, b: torch.cumprod(a, 0, out=b),
        lambda a, b: torch.addmm(a, a.clone(), a.clone(), out=b),
        lambda a, b: torch.linalg.cross(a, a.clone(), out=b),
        lambda a, b: torch.renorm(a, 2, 0, 1, out=b),
        lambda a, b: torch.msort(a, out=b),
        lambda a, b: torch.heaviside(a, a.clone(), out=b),
        lambda a, b: torch.special.entr(a, out=b),
        lambda a, b: (lambda index: index.index_put_([index], index + 1))(a[0].long()),
    ],
)
def test_a_result_may_not_overlap_an_operand(call, device):
    memory = torch.ones(4, 3, device=device)
    with pytest.raises(RuntimeError, match="single memory location"):
        call(memory[:3], memory[1:])


@pytest.mark.parametrize(
    ("dtype", "scalar"), [(torch.half, -1e9), (torch.half, 10**9), (torch.bfloat16, 1e300)]
)
@pytest.mark.parametrize(
    "call",
    [
        lambda t, n: t.__setitem__(t > 1, n),
        lambda t, n: t.__setitem__(slice(1, 3), n),
        lambda t, n: t.__setitem__([0, 2], n),
        lambda t, n: t.__setitem__(0, n),
        lambda t, n: t.fill_(torch.tensor(n, dtype=torch.double)),
        lambda t, n: torch.where(t > 1, t, n),
        lambda t, n: t.new_full((), n),
        lambda t, n: torch.searchsorted(t, n),
    ],
)
def test_a_scalar_beyond_the_dtype_is_cast_where_the_cpu_casts_it(call, dtype, scalar):
    def result_and_operand(tensor):
        return call(tensor, scalar), tensor

    check_against_cpu(result_and_operand, torch.arange(4, dtype=dtype))


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_a_scalar_beyond_the_dtype_is_refused_where_the_cpu_refuses_it(device):
    for count, dtype, scalar in [
        (2, torch.half, 1e9),
        (1, torch.int8, 300),
        (1, torch.float, 1e99),
    ]:
        with pytest.raises(RuntimeError, match="without overflow"):
            torch.zeros(count, dtype=dtype, device=device).fill_(scalar)
