"""DTensor's results and gradients, against those of whole tensors on the CPU."""

import itertools

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.experimental import context_parallel
from torch.distributed.tensor.experimental._attention import context_parallel_unshard

import torch_npu
from tests.distributed.ranks.support import RANK, SIZE, backend_of, close

MESH = dist.init_device_mesh("npu", (SIZE,))
HCOM = backend_of(MESH.get_group()).get_hccl_comm_name(RANK)


@pytest.fixture(autouse=True)
def same_values_on_all_ranks():
    torch.manual_seed(0)


def placed(tensor, placement):
    if placement.is_partial():  # The ranks hold unequal parts.
        share = (RANK + 1) / sum(range(SIZE + 1))
        return DTensor.from_local((tensor * share).npu(), MESH, [placement])
    return distribute_tensor(tensor.detach(), MESH, [placement], src_data_rank=None)


def placements_of(tensor):
    return [Replicate(), Partial(), *map(Shard, range(tensor.ndim))]


def check_with_gradients(function, reference, tensors, placements):
    """Return the function's result on DTensors, once it and the gradients have been checked."""
    wholes = [tensor.double().requires_grad_() for tensor in tensors]
    parts = [placed(*pair).requires_grad_() for pair in zip(tensors, placements, strict=True)]
    want, got = reference(*wholes), function(*parts)
    close(got.full_tensor(), want.detach())
    want.sin().sum().backward()
    got.full_tensor().sin().sum().backward()
    for part, whole in zip(parts, wholes, strict=True):
        close(part.grad.full_tensor(), whole.grad)
    return got


@pytest.mark.parametrize("shapes", [((3,), (2, 3, 5)), ((3, 1, 2, 5), (2, 5, 3)), ((2, 3), (3,))])
def test_matmul_and_its_backward_from_any_placements(shapes):
    a, b = (torch.randn(shape, requires_grad=True) for shape in shapes)
    grad = torch.randn_like(want := a @ b)
    gradients = torch.autograd.grad(want, (a, b), grad)
    masks = itertools.cycle([(True, True), (True, False), (False, True)])
    grad_placements = itertools.cycle(placements_of(grad))
    for left, right in itertools.product(placements_of(a), placements_of(b)):
        with torch.inference_mode():
            x, y = placed(a, left), placed(b, right)
            close((x @ y).full_tensor(), want.detach())
            mask = next(masks)
            got = torch.ops.aten.matmul_backward(placed(grad, next(grad_placements)), x, y, mask)
            assert tuple(part is not None for part in got) == mask
            for part, whole in itertools.compress(zip(got, gradients, strict=True), mask):
                close(part.full_tensor(), whole)


@torch.inference_mode()
def test_matmul_keeps_tensor_parallel_operands_where_they_are():
    x, weight = torch.randn(2, 4, 6), torch.randn(6, 8)
    assert (placed(x, Replicate()) @ placed(weight, Shard(1))).placements == (Shard(2),)
    assert (placed(x, Shard(2)) @ placed(weight, Shard(0))).placements == (Partial(),)
    assert (placed(x, Shard(1)) @ placed(weight, Replicate())).placements == (Shard(1),)


def fast_gelu(x):
    return x * (1.702 * x).sigmoid()


def kl_div(reduction):
    return lambda x: F.kl_div(x, x.cos(), reduction=reduction, log_target=True)


def repeat(dim):
    return lambda x: x.repeat_interleave(3, dim)


# The vendor has a rule for each of these. Here they are composites of operators that have one.
COMPOSITES = {
    "fast_gelu": (torch_npu.fast_gelu, fast_gelu),
    "npu_fast_gelu": (torch_npu.npu_fast_gelu, fast_gelu),
    "npu_dtype_cast": (lambda x: torch_npu.npu_dtype_cast(x, torch.float32), torch.clone),
    "npu_transpose": (
        lambda x: torch_npu.npu_transpose(x, (2, 0, 1)),
        lambda x: x.permute(2, 0, 1),
    ),
    "npu_bmmV2": (lambda x: torch_npu.npu_bmmV2(x, x.mT, []), lambda x: x @ x.mT),
    "isclose": (lambda x: x * x.isclose(x.round(), atol=0.2),) * 2,
    "isfinite": (lambda x: x * x.log().isfinite(),) * 2,
    "kl_div": (kl_div("none"),) * 2,
    "kl_div, summed": (kl_div("sum"),) * 2,
    "kl_div, batchmean": (kl_div("batchmean"),) * 2,
    "repeat_interleave": (repeat(1),) * 2,
    "repeat_interleave, flattened": (repeat(None),) * 2,
}


@pytest.mark.parametrize("name", COMPOSITES)
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_composites(name, dim):
    # Dimension 1 is sharded unevenly, except where torch would refuse to flatten it.
    x = torch.randn(2 * SIZE, SIZE + ("repeat" not in name), SIZE)
    got = check_with_gradients(*COMPOSITES[name], [x], [Shard(dim)])
    assert dim != 0 or got.placements != (Replicate(),)
    with torch.inference_mode():
        close(COMPOSITES[name][0](placed(x, Shard(dim))).full_tensor(), COMPOSITES[name][1](x))


@pytest.mark.parametrize("dim", [0, 1])
def test_dropout_and_its_gradient_use_the_same_mask(dim):
    x = placed(torch.ones(2 * SIZE + 1, 64), Shard(dim)).requires_grad_()
    y, _ = torch.native_dropout(x, 0.5, True)
    y.sum().backward()
    assert y.placements == (Shard(dim),)
    assert y.full_tensor().unique().tolist() == [0, 2]
    close(x.grad.full_tensor(), y.full_tensor().detach().cpu())


def test_adam_w_updates_sharded_state():
    weight, grad = torch.randn(2, 2 * SIZE + 1, 3)
    state = [placed(t, Shard(0)) for t in (weight, torch.zeros_like(grad), torch.zeros_like(grad))]
    options = (1.0, 1.0, 0.1, 0.01, 0.9, 0.999, 1e-8)
    torch_npu.npu_apply_adam_w(*options, placed(grad, Partial()), None, False, False, out=state)
    weight = weight.clone()
    weight.grad = grad
    torch.optim.AdamW([weight], lr=0.1).step()
    close(state[0].full_tensor(), weight)
    assert all(tensor.placements == (Shard(0),) for tensor in state)


def test_unpermuting_tokens_that_are_sharded_by_column():
    order = torch.randperm(8, dtype=torch.int32)
    got = check_with_gradients(
        lambda x, p: torch_npu.npu_moe_token_unpermute(x, placed(order, Replicate()), p),
        lambda x, p: (x[order].view(4, 2, -1) * p[..., None]).sum(1),
        [torch.randn(8, 4 * SIZE), torch.rand(4, 2)],
        [Shard(1), Replicate()],
    )
    assert got.placements == (Shard(1),)


@pytest.mark.parametrize("left", [Shard(0), Shard(1), Replicate()])
@pytest.mark.parametrize("right", [Shard(0), Shard(1), Replicate()])
def test_collective_matmuls_give_the_whole_product(left, right):
    x, weight = (
        torch.randn(2 * SIZE, 256 * SIZE).half(),
        torch.randn(256 * SIZE, 4 * SIZE).half() / 16,
    )
    want = x.double() @ weight.double()
    operands = placed(x, left), placed(weight, right), HCOM, SIZE
    product, gathered = torch_npu.npu_all_gather_base_mm(*operands)
    assert product.placements == (right if right == Shard(1) else Replicate(),)
    close(product.full_tensor(), want)
    close(gathered.full_tensor(), x, 0)
    assert torch_npu.npu_all_gather_base_mm(*operands, gather_output=False)[1].numel() == 0
    product = torch_npu.npu_mm_reduce_scatter_base(*operands)
    assert product.placements == (Shard(0),)
    close(product.full_tensor(), want)


def test_quantized_collective_matmuls():
    x = torch.randint(-3, 4, (2 * SIZE, 256 * SIZE), dtype=torch.int8)
    weight = torch.randint(-3, 4, (256 * SIZE, 4 * SIZE), dtype=torch.int8)
    rows, columns = torch.rand(2 * SIZE, SIZE), torch.rand(SIZE, 4 * SIZE)

    def call(operator, x1_scale, x2_scale):
        scales = {"x1_scale": placed(x1_scale, Replicate()), "x2_scale": placed(x2_scale, Shard(1))}
        operands = placed(x, Shard(0)), placed(weight, Shard(1)), HCOM, SIZE
        return operator(*operands, **scales, comm_mode="aiv", output_dtype=torch.float16)

    got = call(torch_npu.npu_all_gather_base_mm, rows[:, :1], columns[:1])[0]
    close(got.full_tensor(), x.double() @ weight.double() * rows[:, :1] * columns[:1])
    blocks = zip(x.chunk(SIZE, 1), weight.chunk(SIZE), rows.T, columns, strict=True)
    want = sum(a.double() @ b.double() * r.outer(c) for a, b, r, c in blocks)
    close(call(torch_npu.npu_mm_reduce_scatter_base, rows, columns).full_tensor(), want)


def test_collective_matmuls_name_what_is_wrong():
    x, weight = (placed(torch.ones(n, 256).half(), Replicate()) for n in (SIZE + 1, 256))
    with pytest.raises(ValueError, match="cannot divide dimension 0"):
        torch_npu.npu_all_gather_base_mm(x, weight, HCOM, SIZE)
    with pytest.raises(ValueError, match="'other' is not the communicator"):
        torch_npu.npu_mm_reduce_scatter_base(weight, weight, "other", SIZE)


def causal_attention(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)


def draw_qkv():
    return [torch.randn(SIZE, heads * SIZE, 4 * SIZE, 8) for heads in (2, 1, 1)]


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_attention_of_sharded_tensors(dim):
    qkv = draw_qkv()
    got = check_with_gradients(causal_attention, causal_attention, qkv, [Shard(dim)] * 3)
    assert dim == 2 or got.placements == (Shard(dim),)
    with torch.inference_mode():
        got = causal_attention(*(placed(tensor, Shard(dim)) for tensor in qkv))
        close(got.full_tensor(), causal_attention(*qkv))


def test_attention_of_sharded_heads_compiles_with_dynamic_shapes():
    def attend(*parts):
        return causal_attention(
            *(DTensor.from_local(x, MESH, [Shard(1)]) for x in parts)
        ).to_local()

    qkv = [torch.randn(3, 2, 5, 8) + RANK for _ in range(3)]
    compiled = torch.compile(attend, backend="eager", dynamic=True, fullgraph=True)
    close(compiled(*(tensor.npu() for tensor in qkv)), causal_attention(*qkv))


@pytest.mark.parametrize(
    ("sequence_major", "compiled"), [(False, False), (True, False), (True, True)]
)
def test_context_parallel_attention(sequence_major, compiled):
    wholes = [tensor.requires_grad_() for tensor in draw_qkv()]
    (want := causal_attention(*wholes)).sin().sum().backward()
    parts = [tensor.detach().npu() for tensor in wholes]
    attend = torch.compile(causal_attention, backend="aot_eager") if compiled else causal_attention
    with context_parallel(
        MESH, buffers=parts, buffer_seq_dims=[2] * 3, no_restore_buffers=set(parts)
    ):
        if sequence_major:
            parts = [part.transpose(1, 2).contiguous().transpose(1, 2) for part in parts]
        got = attend(*(part.requires_grad_() for part in parts))
        got.sin().sum().backward()
        results = [got.detach(), *(part.grad for part in parts)]
        results = context_parallel_unshard(MESH, results, [2] * 4)
    for result, whole in zip(results, [want.detach(), *(t.grad for t in wholes)], strict=True):
        close(result, whole)


def test_context_parallel_attention_refuses_what_the_ring_cannot_do():
    x = placed(draw_qkv()[1], Shard(2))
    mask = torch.eye(4 * SIZE, dtype=torch.bool, device="npu")
    with (
        context_parallel(MESH, buffers=[torch.ones(2 * SIZE, device="npu")], buffer_seq_dims=[0]),
        pytest.raises(NotImplementedError, match="dropout, a mask"),
    ):
        torch_npu.npu_fusion_attention(x, x, x, SIZE, "BNSD", atten_mask=mask, keep_prob=0.5)
