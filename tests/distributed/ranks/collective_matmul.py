"""Matmuls that are fused with a collective, against formulas in float64."""

import time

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
from tests.ops.harness import integers, randn, uniform
from tests.ops.narrow_dtypes import decode, encode

M, K, N = 6, 256, 8
ALL_REDUCE = "npu_mm_all_reduce_base"


def packed(scale):
    """Pack scales that need no rounding, as npu_trans_quant_param does."""
    return scale.float().view(torch.int32).long() | 1 << 46


def all_reduce(x1, x2, **named):
    """Call the fused all-reduce. An argument that is a list holds one value per rank."""
    own = {name: value[RANK] if isinstance(value, list) else value for name, value in named.items()}
    return call(ALL_REDUCE, x1[RANK], x2[RANK], WORLD, **own)


@on("A2", "950")
@pytest.mark.parametrize("rows", [(M,), (1,), (2, 3)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_all_reduce(rows, dtype):
    x, w = each_rank(randn, *rows, 32, dtype=dtype), each_rank(randn, N, 32, dtype=dtype)
    bias, x3 = each_rank(randn, N, dtype=dtype), randn(*rows, N, dtype=dtype)
    w = [weight.t() for weight in w]
    want = sum(x[r].double() @ w[r].double() for r in RANKS)
    close(all_reduce(x, w), want)
    # Only one rank adds the residual, and so the ranks call different entries.
    got = all_reduce(x, w, bias=bias, x3=[x3, None], comm_mode="ai_cpu")
    close(got, want + sum(bias).double() + x3)


@on("A2", "950")
def test_all_reduce_of_strided_operands():
    x, w, bias = randn(M, 32), randn(32, 2 * N), randn(2 * N)
    got = torch_npu.npu_mm_all_reduce_base(x.npu(), w.npu()[:, :N], WORLD, bias=bias.npu()[::2])
    close(got, SIZE * (x.double() @ w[:, :N].double() + bias[::2]))


@on("A2", "950")
def test_all_reduce_with_a_transposed_weight_in_groups():
    x, w, scale = randn(M, 64), integers(-9, 9, N, 64).t(), randn(2, N)
    got = call(ALL_REDUCE, x, w, WORLD, antiquant_scale=scale, antiquant_group_size=32)
    close(got, SIZE * x.double() @ (w * scale.double().repeat_interleave(32, 0)))


@on("A2", "950")
@pytest.mark.parametrize(("shape", "group"), [((1,), 0), ((N,), 0), ((3, N), 32)])
def test_all_reduce_with_quantized_weights(shape, group):
    x, w = each_rank(randn, M, 80), each_rank(integers, -9, 9, 80, N)
    scale, offset, bias, x3 = randn(*shape), randn(*shape), randn(N), randn(M, N)
    spread = [
        t.double().repeat_interleave(group, 0)[:80] if group else t.double()
        for t in (scale, offset)
    ]
    want = sum(x[r].double() @ ((w[r] + spread[1]) * spread[0]) + bias + x3 for r in RANKS)
    got = all_reduce(
        x,
        w,
        antiquant_scale=scale,
        antiquant_offset=offset,
        antiquant_group_size=group,
        bias=bias,
        x3=x3,
    )
    close(got, want)


@on("A2", "950")
@pytest.mark.parametrize("kind", ["packed", "bfloat16", "per token"])
def test_quantized_all_reduce(kind):
    x, w = each_rank(integers, -9, 9, 2, 3, 32), each_rank(integers, -9, 9, 32, N)
    dtype = torch.bfloat16 if kind == "bfloat16" else torch.float16
    scale, bias = (
        uniform(0.01, 0.1, N, dtype=torch.bfloat16),
        integers(-99, 99, N, dtype=torch.int32),
    )
    tokens = uniform(1, 2, 6) if kind == "per token" else None
    x3 = randn(2, 3, N, dtype=dtype)
    factor = scale.double() * (1 if tokens is None else tokens.view(2, 3, 1))
    want = sum((x[r].double() @ w[r].double() + bias) * factor + x3 for r in RANKS)
    given = {"packed": packed(scale), "bfloat16": scale, "per token": scale.float()}[kind]
    got = all_reduce(x, w, dequant_scale=given, pertoken_scale=tokens, bias=bias, x3=x3)
    assert got.dtype == dtype
    close(got, want)


@on("A2", "950")
def test_all_reduce_with_int8_communication():
    x, w = each_rank(integers, -9, 9, M, 32), each_rank(integers, -9, 9, 32, N)
    first, second = 2.0 ** integers(1, 5, N).half(), 2.0 ** integers(4, 7, N).half()
    sent = [(x[r].double() @ w[r].double() / first).round().clamp(-128, 127) for r in RANKS]
    want = (sum(sent) * first / second).round() * second
    got = all_reduce(
        x,
        w,
        dequant_scale=packed(torch.ones(1)),
        comm_quant_scale_1=first,
        comm_quant_scale_2=second,
    )
    close(got, want, 0)


@on("950")
def test_all_reduce_of_float8():
    x, w = (each_rank(randn, *shape, dtype=torch.float8_e4m3fn) for shape in ((130, 160), (160, N)))

    def want(left, right):
        return sum((x[r].double() * left) @ (w[r].double() * right) for r in RANKS)

    def spread(scale, rows, columns, like):
        wide = scale.double().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
        return wide[: like.shape[0], : like.shape[1]]

    def got(left, right, **named):
        return all_reduce(
            x, w, pertoken_scale=left, dequant_scale=right, y_dtype=torch.float32, **named
        )

    left, right = uniform(1, 2, 130), uniform(1, 2, N)
    close(got(left, right), want(left[:, None], right))
    left, right = uniform(1, 2, 2, 2), uniform(1, 2, 2, 1)
    close(
        got(left, right, group_sizes=(128, 128, 128)),
        want(spread(left, 128, 128, x[0]), spread(right, 128, 128, w[0])),
    )
    left, right = (integers(125, 130, *s, 2, dtype=torch.uint8) for s in ((130, 3), (3, N)))
    e8m0 = torch_npu.float8_e8m0fnu
    close(
        got(left, right, pertoken_scale_dtype=e8m0, dequant_scale_dtype=e8m0),
        want(
            spread(decode(left, "e8m0").flatten(1), 1, 32, x[0]),
            spread(decode(right, "e8m0").mT.flatten(0, 1), 32, 1, w[0]),
        ),
    )


@on("950")
def test_all_reduce_of_float4():
    x, w = ([encode(randn(rows, 64), "float4_e2m1") for _ in RANKS] for rows in (M, N))
    ones = [torch.full((*shape, 2), 127, dtype=torch.uint8) for shape in ((M, 1), (1, N))]
    fp4, e8m0 = torch_npu.float4_e2m1fn_x2, torch_npu.float8_e8m0fnu
    got = all_reduce(
        x,
        [weight.t() for weight in w],
        x1_dtype=fp4,
        x2_dtype=fp4,
        y_dtype=torch.float32,
        pertoken_scale=ones[0],
        dequant_scale=ones[1],
        pertoken_scale_dtype=e8m0,
        dequant_scale_dtype=e8m0,
    )
    close(got, sum(decode(x[r], "float4_e2m1") @ decode(w[r], "float4_e2m1").t() for r in RANKS))


@pytest.mark.parametrize("mode", [None, "aiv"])
@pytest.mark.parametrize("biased", [False, True])
def test_gather_and_scatter(mode, biased):
    x, w, bias = each_rank(randn, M, K), each_rank(randn, K, N), each_rank(randn, N)
    own = (x[RANK], w[RANK], WORLD, SIZE)
    named = {"bias": bias[RANK] if biased else None, "comm_mode": mode}
    y, gathered = call("npu_all_gather_base_mm", *own, **named)
    close(y, torch.cat(x).double() @ w[RANK].double() + biased * bias[RANK])
    close(gathered, torch.cat(x), 0)
    alone, nothing = call("npu_all_gather_base_mm", *own, gather_output=False, **named)
    assert alone.equal(y)
    assert nothing.shape == (0,)
    want = sum(x[r].double() @ w[r].double() + biased * bias[r] for r in RANKS)
    close(call("npu_mm_reduce_scatter_base", *own, **named), want.chunk(SIZE)[RANK])


@pytest.mark.parametrize(
    ("pack", "asked", "dtype"),
    [
        (packed, None, torch.float16),
        (torch.Tensor.float, None, torch.bfloat16),
        (torch.Tensor.float, torch.float16, torch.float16),
    ],
)
def test_quantized_gather_and_scatter(pack, asked, dtype):
    x, w = each_rank(integers, -9, 9, M, K), each_rank(integers, -9, 9, K, N)
    left, right = each_rank(uniform, 1, 2, M, 1), uniform(0.1, 1, 1, N, dtype=torch.bfloat16)
    own = (x[RANK], w[RANK], WORLD, SIZE)
    named = {
        "x1_scale": left[RANK],
        "x2_scale": pack(right),
        "output_dtype": asked,
        "comm_mode": "aiv",
    }
    y, gathered = call("npu_all_gather_base_mm", *own, **named)
    close(y, torch.cat(x).double() @ w[RANK].double() * torch.cat(left) * right)
    close(gathered, torch.cat(x))
    scattered = call("npu_mm_reduce_scatter_base", *own, **named)
    close(
        scattered,
        sum(x[r].double() @ w[r].double() * left[r] * right for r in RANKS).chunk(SIZE)[RANK],
    )
    assert y.dtype == scattered.dtype == dtype


def test_matmuls_with_an_all_to_all():
    x, w = (each_rank(randn, *shape, dtype=torch.bfloat16) for shape in ((M, 16), (16, N)))
    bias = randn(N, dtype=torch.float32)
    got = call("npu_matmul_all_to_all", x[RANK], w[RANK], WORLD, SIZE, bias, [-1, -2])
    close(
        got, torch.cat([x[r].double() @ w[r].double() + bias for r in RANKS]).chunk(SIZE, 1)[RANK]
    )

    moved, tall = torch.cat(x, 1).chunk(SIZE)[RANK], torch.cat(w)
    got, kept = call("npu_all_to_all_matmul", x[RANK], tall, WORLD, SIZE, bias)
    close(got, moved.double() @ tall.double() + bias)
    close(kept, moved, 0)
    got, kept = call("npu_all_to_all_matmul", x[RANK], tall, WORLD, SIZE, all2all_out_flag=False)
    close(got, moved.double() @ tall.double())
    assert kept is None


# Counts are indexed by sender, receiver and expert. In the second case one rank receives nothing.
@on("950")
@pytest.mark.parametrize(
    "counts", [[[[2, 0, 1], [3, 1, 2]], [[1, 0, 4], [0, 2, 2]]], [[[2], [0]], [[4], [0]]]]
)
@pytest.mark.parametrize("extras", [False, True])
def test_experts_with_an_all_to_all(counts, extras):
    counts = torch.tensor(counts)
    experts = counts.shape[2]
    pieces = [[[randn(n, 16) for n in row] for row in sent] for sent in counts.tolist()]
    # Each token of the shared expert must also be routed to at least two experts.
    shared_x = each_rank(randn, 9, 4)[RANK][: counts[RANK].sum() // 2]
    w, shared_w = each_rank(randn, experts, 16, N), randn(4, 5)
    own = [(pieces[r][RANK][e], e) for e in range(experts) for r in RANKS]
    permuted = torch.cat([piece for piece, _ in own])
    sent, received = counts[RANK].flatten().tolist(), counts[:, RANK].flatten().tolist()
    named = (
        {
            "mm_x": shared_x,
            "mm_weight": shared_w.t().contiguous(),
            "trans_gmm_weight": True,
            "trans_mm_weight": True,
        }
        if extras
        else {}
    )
    common = (w[RANK].mT.contiguous() if extras else w[RANK], WORLD, SIZE)

    x = torch.cat([piece for row in pieces[RANK] for piece in row])
    y, *others = call(
        "npu_alltoallv_gmm", x, *common, sent, received, permute_out_flag=extras, **named
    )
    close(y, torch.cat([piece.double() @ w[RANK][e].double() for piece, e in own]))
    back, shared_y = call("npu_gmm_alltoallv", permuted, *common, received, sent, **named)
    close(
        back,
        torch.cat(
            [pieces[RANK][r][e].double() @ w[r][e].double() for r in RANKS for e in range(experts)]
        ),
    )
    if extras:
        close(others[0], shared_x.double() @ shared_w.double())
        close(shared_y, shared_x.double() @ shared_w.double())
        close(others[1], permuted, 0)
    else:
        assert [*others, shared_y] == [None] * 3


@on("950")
@pytest.mark.parametrize("mx", [False, True])
def test_quantized_experts_after_an_all_to_all(mx):
    counts = torch.tensor([[[2, 0, 1], [3, 1, 2]], [[1, 0, 4], [0, 2, 2]]])

    def operand(*shape, k_dim):
        """Return a quantized operand, its scale, and its dequantized values."""
        if not mx:
            codes = encode(randn(*shape), "hifloat8")
            return codes, torch.tensor([0.75]), decode(codes, "hifloat8") * 0.75
        codes = randn(*shape, dtype=torch.float8_e4m3fn)
        scale = integers(125, 130, *codes.narrow(k_dim, 0, 1).shape, 2, dtype=torch.uint8)
        groups = decode(scale, "e8m0").movedim(-1, k_dim).flatten(k_dim - 1, k_dim)
        return codes, scale, codes.double() * groups.repeat_interleave(32, k_dim)

    x = [operand(counts[r].sum(), 64, k_dim=-1) for r in RANKS]
    w, mm_x, mm_w = operand(3, 64, N, k_dim=-2), operand(3, 64, k_dim=-1), operand(64, N, k_dim=-2)
    named = {
        "mm_x": mm_x[0],
        "mm_x_scale": mm_x[1],
        "mm_weight": mm_w[0],
        "mm_weight_scale": mm_w[1],
    }
    for name in ("gmm_x", "gmm_weight", "mm_x", "mm_weight"):
        named[f"{name}_quant_mode"] = 6 if mx else 1
        named |= (
            {f"{name}_scale_dtype": torch_npu.float8_e8m0fnu}
            if mx
            else {f"{name}_dtype": torch_npu.hifloat8}
        )
    lists = counts[RANK].flatten().tolist(), counts[:, RANK].flatten().tolist()
    y, mm_y, permuted = call(
        "npu_alltoallv_quant_gmm",
        x[RANK][0],
        w[0],
        x[RANK][1],
        w[1],
        WORLD,
        SIZE,
        *lists,
        torch.float16,
        mm_y_dtype=torch.float16,
        permute_out_flag=True,
        **named,
    )

    def rows_for(expert, which):
        return torch.cat(
            [
                x[r][which].double().split(counts[r].flatten().tolist())[3 * RANK + expert]
                for r in RANKS
            ]
        )

    close(y, torch.cat([rows_for(e, 2) @ w[2][e] for e in range(3)]))
    close(mm_y, mm_x[2] @ mm_w[2])
    close(permuted, torch.cat([rows_for(e, 0) for e in range(3)]), 0)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("no communicator named 'nobody'", {"hcom": "nobody"}),
        ("no communicator named 'nobody'", {"hcom": "nobody", "comm_mode": "aiv"}),
        ("communicator has 2 ranks", {"world_size": 4}),
        ("has 2 ranks", {"world_size": 4, "comm_mode": "aiv"}),
        ("reduceOp", {"reduce_op": "max"}),
        ("reduce_op", {"reduce_op": "max", "comm_mode": "aiv"}),
        ("256 <= K", {"self": randn(4, 8), "x2": randn(8, N)}),
        ("x1_scale", {"x1_scale": uniform(1, 2, 4, 1)}),
    ],
)
def test_refusals(message, changes):
    named = {"self": randn(4, K), "x2": randn(K, N), "hcom": WORLD, "world_size": SIZE} | changes
    with pytest.raises(RuntimeError, match=message):
        call("npu_mm_reduce_scatter_base", named.pop("self"), **named)


@pytest.mark.emulator
def test_a_pending_collective_may_run_before_or_after():
    x, w = each_rank(randn, M, K), randn(K, N)
    on_device, total = (x[RANK].npu(), w.npu()), torch.ones(4, device="npu")
    torch.npu.synchronize()
    if RANK == 0:
        work = dist.all_reduce(total, async_op=True)
        time.sleep(0.1)
    _, gathered = torch_npu.npu_all_gather_base_mm(*on_device, WORLD, SIZE)
    close(gathered, torch.cat(x), 0)
    if RANK != 0:
        work = dist.all_reduce(total, async_op=True)
    work.wait()
    assert total.tolist() == [SIZE] * 4


@pytest.mark.emulator
def test_mismatched_shapes_across_ranks_are_an_error():
    with new_communicator() as backend:
        name = backend.get_hccl_comm_name(RANK)
        y, _ = torch_npu.npu_all_gather_base_mm(
            randn(2, K)[: 1 + RANK].npu(), randn(K, N).npu(), name, SIZE
        )
        with pytest.raises(RuntimeError, match=r"all-gather of \d rows.*but rank \d began"):
            y.cpu()
