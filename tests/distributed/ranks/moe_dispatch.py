"""MoE dispatch and combine across ranks, against formulas in float64."""

import time
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

import torch_npu
from tests.distributed.ranks.support import (
    RANK,
    RANKS,
    SIZE,
    WORLD,
    call,
    close,
    each_rank,
    new_communicator,
    on,
)
from tests.ops.harness import integers, randn, shuffled, uniform
from tests.ops.narrow_dtypes import Coded, decode

TOKENS, TOP, EXPERTS, H = 5, 2, 4, 1024
DISPATCH, COMBINE = "npu_moe_distribute_dispatch_v2", "npu_moe_distribute_combine_v2"


def job(
    tokens=(TOKENS, TOKENS),
    width=H,
    choices=EXPERTS,
    dtype=torch.float16,
    masks=(None, None),
    **settings,
):
    """Generate each rank's tokens. Expert e multiplies by e + 2; the shared expert is e = -1."""
    common = {
        "group_ep": WORLD,
        "ep_world_size": SIZE,
        "ep_rank_id": RANK,
        "moe_expert_num": EXPERTS,
    }
    j = SimpleNamespace(
        x=[randn(n, width, dtype=dtype) for n in tokens],
        ids=[torch.stack([shuffled(choices)[:TOP] for _ in range(n)]) for n in tokens],
        weights=[uniform(0.5, 1, n, TOP) for n in tokens],
        active=[
            torch.ones(n, TOP, dtype=torch.bool)
            if mask is None
            else mask.view(n, -1).expand(n, TOP)
            for n, mask in zip(tokens, masks, strict=True)
        ],
        common=common | {"x_active_mask": masks[RANK]} | settings,
        has_shared="shared_expert_rank_num" in settings,
    )
    experts_by_rank = (
        [[-1], range(EXPERTS)] if j.has_shared else torch.arange(EXPERTS).view(SIZE, -1).tolist()
    )
    j.experts = experts_by_rank[RANK]
    # The expert, sender, token and slot of each row that this rank receives.
    j.rows = [
        (e, r, t, k)
        for e in j.experts
        for r in RANKS
        for t, ids in enumerate(j.ids[r].tolist())
        for k in range(TOP)
        if (k == 0 and j.active[r][t].any() if e < 0 else ids[k] == e and j.active[r][t, k])
    ]
    j.received = pick(j, j.x)
    return j


def pick(j, by_rank):
    return torch.cat([by_rank[0][:0], *(by_rank[r][t, None] for _, r, t, _ in j.rows)])


def dispatch(j, operator=DISPATCH, **named):
    return call(operator, j.x[RANK], j.ids[RANK], **j.common, **named)


def round_trip(j, first=DISPATCH, second=COMBINE, more=(), **named):
    rows, _, indices, tokens, counts, tp_counts, _ = dispatch(j, first)
    close(rows[: len(j.rows)], j.received, 0)
    assert tokens.tolist() == [sum(row[0] == e for row in j.rows) for e in j.experts]
    by_sender = [sum(row[:2] == (e, r) for row in j.rows) for e in j.experts for r in RANKS]
    assert counts.tolist() == torch.tensor(by_sender).cumsum(0).tolist()
    rows[: len(j.rows)] *= torch.tensor([e + 2 for e, *_ in j.rows]).to(rows)[:, None]
    return call(
        second,
        rows,
        j.ids[RANK],
        indices,
        counts,
        j.weights[RANK],
        *more,
        tp_send_counts=tp_counts,
        **j.common,
        **named,
    )


def combined(j, special=None):
    x, ids, active = j.x[RANK].double(), j.ids[RANK], j.active[RANK]
    total = x * active.any(1, keepdim=True) * j.has_shared
    for t, k in active.nonzero().tolist():
        e = ids[t, k].item()
        total[t] += j.weights[RANK][t, k] * (x[t] * (e + 2) if e < EXPERTS else special(e, x[t]))
    return total


FIRST_FEW = [torch.arange(TOKENS) < n for n in (3, 4)]
SCATTERED = [torch.arange(TOKENS * TOP).view(-1, TOP) % n > 1 for n in (3, 4)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dtype": torch.bfloat16, "tp_world_size": 1, "group_tp": WORLD},
        {"tokens": (3, 7), "global_bs": 14},
        {"masks": FIRST_FEW},
        {"masks": SCATTERED},
        pytest.param({"shared_expert_rank_num": 1, "masks": SCATTERED}, marks=on("A3", "950")),
    ],
)
def test_round_trip(settings):
    j = job(**settings)
    close(round_trip(j), combined(j))


@on("950")
@pytest.mark.parametrize("settings", [{}, {"shared_expert_rank_num": 1}])
def test_first_version(settings):
    j = job(width=7168, **settings)
    close(round_trip(j, "npu_moe_distribute_dispatch", "npu_moe_distribute_combine"), combined(j))


def test_outputs_are_sized_for_the_worst_case():
    j = job()
    results = dispatch(j, expert_scales=j.weights[RANK], expert_token_nums_type=0)
    max_rows = TOKENS * SIZE * TOP
    assert [tuple(r.shape) for r in results] == [
        (max_rows, H),
        (max_rows,),
        (max_rows * 128,),
        (2,),
        (4,),
        (0,),
        (max_rows,),
    ]
    assert results[3].tolist() == [sum(row[0] <= e for row in j.rows) for e in j.experts]
    close(results[6][: len(j.rows)], torch.stack([j.weights[r][t, k] for _, r, t, k in j.rows]))


def test_zero_and_copy_experts():
    j = job(choices=EXPERTS + 3, zero_expert_num=1, copy_expert_num=2)
    close(round_trip(j, ori_x=j.x[RANK]), combined(j, lambda e, x: x * (e > EXPERTS)))


@on("A3", "950")
@pytest.mark.parametrize("shape", [(2,), (2, H)])
def test_constant_and_shared_experts(shape):
    j = job(choices=EXPERTS + 3, masks=SCATTERED, copy_expert_num=1, const_expert_num=2)
    a, b, v, shared = randn(*shape), randn(*shape), randn(2, H), randn(1, TOKENS, H)

    def special(e, x):
        c = e - EXPERTS - 1
        return x if c < 0 else a[c] * x + b[c].double() * v[c]

    got = round_trip(
        j,
        ori_x=j.x[RANK],
        const_expert_alpha_1=a,
        const_expert_alpha_2=b,
        const_expert_v=v,
        shared_expert_x=shared,
    )
    close(got, combined(j, special) + shared[0])


@pytest.mark.parametrize(
    ("mode", "tolerance"),
    [
        pytest.param(2, 0.02, marks=on("A3", "950")),
        pytest.param(3, 0.3, marks=on("950")),
        pytest.param(4, 0.15, marks=on("950")),
    ],
)
def test_combine_with_8_bit_communication(mode, tolerance):
    j = job()
    got = round_trip(j, comm_quant_mode=mode)
    close(got, combined(j), tolerance)
    assert not got.equal(round_trip(j))


@on("A3", "950")
@pytest.mark.parametrize("zeros", [0, 1])
def test_combine_add_rms_norm(zeros):
    j = job(dtype=torch.bfloat16, choices=EXPERTS + zeros, zero_expert_num=zeros)
    residual, gamma = randn(TOKENS, 1, H, dtype=torch.bfloat16), randn(H, dtype=torch.bfloat16)
    y, rstd, x = round_trip(
        j, second="npu_moe_distribute_combine_add_rms_norm", more=(residual, gamma), norm_eps=4.0
    )
    total = combined(j, lambda e, x: 0).unsqueeze(1) + residual
    inverse = (total.square().mean(-1, keepdim=True) + 4).rsqrt()
    close(x, total)
    close(rstd, inverse, 3e-3)
    close(y, total * inverse * gamma)


@pytest.mark.parametrize("shared", [0, pytest.param(1, marks=on("A3", "950"))])
def test_per_token_quantization(shared):
    j = job(**{"shared_expert_rank_num": 1} if shared else {})
    smooth = uniform(0.5, 2, shared + EXPERTS, H)
    rows, scales, *_ = dispatch(j, quant_mode=2, scales=smooth)
    values = j.received.double() * smooth[[shared + e for e, *_ in j.rows]]
    want = values.abs().amax(1) / 127
    assert rows.dtype == torch.int8
    close(scales[: len(want)], want)
    close(rows[: len(want)], values / want[:, None])


@on("950")
def test_quantization_of_the_950():
    j = job()
    values, count = j.received.double(), len(j.rows)
    static = uniform(5, 20, H)
    close(dispatch(j, quant_mode=1, scales=static)[0][:count], values * static)

    rows, scales, *_ = dispatch(j, quant_mode=3, y_dtype=torch.float8_e4m3fn)
    want = values.view(count, -1, 128).abs().amax(2) / 448
    close(scales[:count], want)
    close(rows[:count], values / want.repeat_interleave(128, 1))

    rows, scales, *_ = dispatch(j, quant_mode=4, y_dtype=torch_npu.float4_e2m1fn_x2)
    want = 2 ** (values.view(count, -1, 32).abs().amax(2).log2().floor() - 2)
    assert decode(scales[:count].cpu(), "e8m0").equal(want)
    close(rows[:count], Coded((values / want.repeat_interleave(32, 1)).clamp(-6, 6), "float4_e2m1"))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        pytest.param(torch.int32, (), marks=on("A2")),
        pytest.param(torch.float8_e5m2, (8,), marks=on("950")),
    ],
)
def test_quantized_tokens_are_dispatched_with_their_scales(dtype, shape):
    j = job()
    values, given = each_rank(integers, -4, 4, TOKENS, H), each_rank(uniform, 1, 2, TOKENS, *shape)
    j.x = [x.to(dtype) for x in values]
    rows, scales, *_ = dispatch(j, scales=given[RANK])
    close(rows[: len(j.rows)], pick(j, values))
    close(scales[: len(j.rows)], pick(j, given), 0)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("this is rank", {"ep_rank_id": 1 - RANK}),
        ("communicator has 2 ranks", {"ep_world_size": 4}),
        ("moeExpertNum %", {"moe_expert_num": 5}),
        ("tp_world_size", {"tp_world_size": 2}),
        ("HCCL_BUFFSIZE", {"global_bs": 100000}),
        ("elasticInfo", {"elastic_info": torch.zeros(8, dtype=torch.int32)}),
        ("performance_info", {"performance_info": torch.zeros(2, dtype=torch.int64)}),
    ],
)
def test_refusals(message, changes):
    with pytest.raises(RuntimeError, match=message):
        dispatch(job(**changes))


@pytest.mark.emulator
def test_a_fault_on_one_rank_reaches_the_other():
    with new_communicator() as backend:
        j = job(group_ep=backend.get_hccl_comm_name(RANK))
        j.ids[1][0, 0] = EXPERTS
        rows = torch.ops.npu.npu_moe_distribute_dispatch_v2(
            j.x[RANK].npu(), j.ids[RANK].npu(), **j.common
        )[0]
        with pytest.raises(RuntimeError, match=r"on rank 1: expertIds must lie in \[0, 4\)"):
            rows.cpu()


def open_window(backend, size):
    backend._window_register_and_exchange(size, [1 - RANK])
    return backend._get_window_mem()


def to_ffn(backend, x, ids, quantized=False, **named):
    """Send the second of two micro-batches from rank 0. Expert e has id 10 + e on rank 1."""
    table = torch.tensor([[[1, 1, 10 + e] for e in range(EXPERTS + 1)]], dtype=torch.int32)
    zero, slots = torch.zeros(1, dtype=torch.int32), [TOKENS, TOP + 1]
    tensors = [t.npu() for t in (x[None], zero, zero + 1, zero, ids[None], table)]
    shapes = [1, 2, 2 + TOKENS * (TOP + 1)], [1, 2, *slots, H + 128 * quantized], [2, *slots]
    args = (*tensors, backend.get_hccl_comm_name(RANK), SIZE, *shapes, EXPERTS)
    named |= {"quant_mode": 2 * quantized, "ffn_start_rank_id": 1}
    torch_npu.npu_attention_to_ffn(*args, **named)
    return args, named


def table_in(window):
    return window[:512].view(torch.int32)[: 2 * (2 + TOKENS * (TOP + 1))].view(2, -1)[1]


@on("A3")
@pytest.mark.parametrize("quantized", [False, True])
def test_attention_to_ffn(quantized):
    j, smooth = job(), uniform(0.5, 2, 1, EXPERTS + 1, H)
    experts = torch.cat([j.ids[0], torch.full((TOKENS, 1), EXPERTS)], 1)[:3]
    row_bytes = H + 128 if quantized else 2 * H
    with new_communicator() as backend:
        window = open_window(backend, 512 + 2 * TOKENS * (TOP + 1) * row_bytes)
        if RANK == 0:
            to_ffn(
                backend,
                j.x[0],
                j.ids[0],
                quantized,
                active_mask=FIRST_FEW[0][None].npu(),
                scales=smooth.npu() if quantized else None,
            )
            assert window[:120].view(torch.int32).tolist() == [0] * 24 + [1] * 6
        dist.barrier()
        if RANK == 0:
            return
        assert table_in(window).tolist() == [1, 0, *(10 + experts).flatten().tolist(), *[0] * 6]
        other, rows = window[512:].view(2, TOKENS, TOP + 1, row_bytes).cpu()
    assert not other.any()
    assert not rows[3:].any()
    values = j.x[0][:3, None].double().expand(-1, TOP + 1, -1)
    if quantized:
        values = values * smooth[0][experts]
        scales = values.abs().amax(2, keepdim=True) / 127
        close(rows[:3, :, H : H + 4].view(torch.float32), scales)
        close(rows[:3, :, :H], values / scales)
    else:
        close(rows[:3].view(torch.float16), values, 0)


@on("A3")
@pytest.mark.emulator
def test_the_ffn_ranks_flag():
    j = job()
    with new_communicator() as backend:
        window = open_window(backend, 1 << 17)
        # With no token to send, only the synchronous mode sets the flag.
        for sync_flag in (1, 0):
            if RANK == 0:
                none_active = torch.zeros(1, TOKENS, dtype=torch.bool, device="npu")
                args, named = to_ffn(
                    backend, j.x[0], j.ids[0], active_mask=none_active, sync_flag=sync_flag
                )
                checks = ("test_schema", "test_faketensor", "test_aot_dispatch_dynamic")
                torch.library.opcheck(
                    torch.ops.npu.npu_attention_to_ffn.default, args, named, test_utils=checks
                )
            dist.barrier()
            assert RANK == 0 or table_in(window)[0].item() == 1 - sync_flag
            dist.barrier()
        # While the flag is set, the next batch waits.
        if RANK == 0:
            to_ffn(backend, j.x[0], j.ids[0])
        else:
            time.sleep(0.2)
            assert not window[512:].any()
            table_in(window)[:1].copy_(torch.zeros(1, dtype=torch.int32))
        dist.barrier()
        assert RANK == 0 or table_in(window)[2].item() == 10 + j.ids[0][0, 0]


@on("A3")
@pytest.mark.emulator
def test_a_window_that_is_too_small():
    j = job()
    with new_communicator() as backend:
        window = open_window(backend, 1024)
        if RANK == 0:
            to_ffn(backend, j.x[0], j.ids[0])
            with pytest.raises(RuntimeError, match="on rank 1, a window of 1024 bytes has no room"):
                torch.npu.synchronize()
    assert not window.any()
