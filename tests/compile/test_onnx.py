"""torch_npu.onnx: exported models give the NPU's results under onnxruntime."""

import collections

import onnx
import onnxruntime
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_npu
import torch_npu.onnx
from tests.ops.harness import as_results, assert_close, load_cases
from torch_npu.onnx._formulas import FORMULAS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
EXPORTERS = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
HEADS, SIZE, WIDTH, EXPERTS = 4, 16, 64, 8


def as_operators_receive(dtype):
    """Return PyTorch's code for a dtype."""
    return torch.ops.aten.add.int(dtype, 0)


def test_each_formula_matches_the_operators_cases_or_names_what_it_lacks(monkeypatch):
    def topk_as_in_onnx(x, k):
        return [part[..., :k] for part in x.sort(descending=True, stable=True)]

    monkeypatch.setattr(torch.Tensor, "topk", topk_as_in_onnx)
    matched = collections.Counter()
    for case in load_cases()[0]:
        if case.operator not in FORMULAS:
            continue
        arguments = tree_map_only(torch.Tensor, torch.Tensor.detach, case.arguments)
        arguments = tree_map_only(torch.dtype, as_operators_receive, arguments)
        try:
            got = as_results(FORMULAS[case.operator](**arguments))
        except NotImplementedError as error:
            assert f"torch_npu.{case.name} cannot be exported to ONNX with " in str(error)
            continue
        want = as_results(case.formula(**case.in_float64()))
        for index, pair in enumerate(zip(got, want, strict=True)):
            if isinstance(pair[0], torch.Tensor):
                assert_close(*pair, case.tolerance, f"{case.label}, result {index}")
        matched[case.operator] += 1
    assert matched.total() >= 140
    without_case = {op.overloadpacket.__name__ for op in FORMULAS.keys() - matched.keys()}
    assert without_case == {"npu_geglu", "npu_format_cast", "npu_dtype_cast"}


class Model(torch.nn.Module):
    """Calls a function with the input, [batch, tokens, WIDTH], and with these weights."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.gamma = torch.nn.Parameter(torch.randn(WIDTH).half())
        self.weight = torch.nn.Parameter(torch.randn(WIDTH, WIDTH).half() / 8)
        self.experts = torch.nn.Parameter(torch.randn(EXPERTS, WIDTH, WIDTH).half() / 8)
        self.register_buffer("quantized", torch.randint(-9, 9, (WIDTH, WIDTH), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(WIDTH) / 16 + 0.02)
        self.register_buffer("triangle", torch.ones(2048, 2048, dtype=torch.bool).triu(1))

    def forward(self, x):
        return tuple(tree_leaves(self.function(self, x)))


def layers(m, x):
    heads = x.reshape(x.size(0), x.size(1), 1, WIDTH)
    cos, sin = heads[:1].cos(), heads[:1].sin()
    scores = x.unsqueeze(1)
    rows = torch.arange(3, device=x.device).reshape(3, 1) - 1
    return (
        torch_npu.npu_rms_norm(input=x, gamma=m.gamma),
        torch_npu.npu_gemma_rms_norm(x, m.gamma, 1e-3),
        torch_npu.npu_add_rms_norm(x, x * x, m.gamma),
        torch_npu.npu_rms_norm(x.bfloat16(), m.gamma.bfloat16())[1],
        torch_npu.npu_group_norm_silu(x.transpose(1, 2), m.gamma, m.gamma, 4),
        torch_npu.npu_swiglu(x),
        torch_npu.npu_geglu(x),
        torch_npu.npu_gelu_mul(x),
        torch_npu.npu_gelu(x, approximate="tanh"),
        torch_npu.npu_fast_gelu(x),
        torch_npu.fast_gelu(x),
        torch_npu.npu_silu(x),
        torch_npu.npu_mish(x),
        torch_npu.npu_linear(x, torch_npu.npu_format_cast(m.weight, 2), m.gamma),
        torch_npu.npu_dtype_cast(x, torch.float32),
        torch_npu.npu_transpose(x, (2, 0, 1)),
        torch_npu.npu_confusion_transpose(x, (1, 0, 2), (-1, WIDTH), True),
        torch_npu.npu_broadcast(m.gamma, (2, WIDTH)) + x[0, :2],
        torch_npu.npu_rotary_mul(heads, cos, sin),
        torch_npu.npu_rotary_mul(heads, cos, sin, "interleave"),
        torch_npu.npu_interleave_rope(scores, scores.cos(), scores.sin()),
        torch_npu.npu_scaled_masked_softmax(scores, scores[:1] > 1, 0.5),
        torch_npu.npu_scatter_nd_update(x[0], rows, x[1, :3]),
    )


def attention(m, x):
    shared = x[..., : 2 * SIZE]
    operands, step = (x, shared, -shared), (x[:, :1], shared, -shared)
    tokens = torch.arange(x.size(1), device=x.device)
    future = tokens > tokens.unsqueeze(1)
    packed = x[0, :5].reshape(5, HEADS, SIZE)
    heads = {"num_heads": HEADS, "num_key_value_heads": 2}
    train, infer = torch_npu.npu_fusion_attention, torch_npu.npu_fused_infer_attention_score
    band = {"atten_mask": m.triangle, "sparse_mode": 4}
    ends = {"actual_seq_qlen": [2, 5], "actual_seq_kvlen": [2, 5]}
    pages = {"block_size": 16, "block_table": torch.zeros_like(x[:, 0, :2], dtype=torch.int32)}
    cache = m.weight[:, : 2 * SIZE].reshape(4, 16, -1)
    return (
        train(*operands, HEADS, "BSH", atten_mask=future, scale=0.25)[:3],
        train(*operands, HEADS, "BSH", **band, pre_tockens=2, next_tockens=0)[0],
        train(packed, packed, packed, HEADS, "TND", atten_mask=m.triangle, sparse_mode=3, **ends)[
            :3
        ],
        torch_npu.npu_prompt_flash_attention(
            *operands, **heads, atten_mask=future, scale_value=0.3
        ),
        torch_npu.npu_incre_flash_attention(*step, **heads, atten_mask=x[:, :, 0] > 1),
        infer(*operands, **heads, atten_mask=m.triangle, sparse_mode=3, softmax_lse_flag=True),
        infer(step[0], cache, cache, **heads, **pages, actual_seq_lengths_kv=[19])[0],
        torch_npu.npu_fused_infer_attention_score_v2(
            *operands, num_query_heads=HEADS, num_key_value_heads=2, softmax_scale=0.25
        )[0],
    )


def quantization(m, x):
    rows = x.flatten(0, 1)
    small, row_scales = torch_npu.npu_dynamic_quant(rows, smooth_scales=m.gamma)
    whole = (rows * 4).to(torch.int8)  # Unlike `small`, this cannot differ by rounding.
    fixed = torch_npu.npu_quantize(rows, m.scales, None, torch.qint8)
    exact = m.quantized + (rows[:1, :1] > 0).to(torch.int8)
    return (
        (small, row_scales, fixed),
        torch_npu.npu_dynamic_quant_asymmetric(rows),
        torch_npu.npu_anti_quant(exact, m.scales, offset=m.scales),
        torch_npu.npu_quant_matmul(
            whole, m.quantized, m.scales, pertoken_scale=row_scales, output_dtype=torch.float16
        ),
        torch_npu.npu_quant_matmul(whole, m.quantized, m.scales, offset=m.scales * 99),
        torch_npu.npu_weight_quant_batchmatmul(rows, m.quantized, m.scales.half(), bias=m.gamma),
    )


def experts(m, x):
    rows = x.flatten(0, 1)
    logits = rows[:, :EXPERTS].round()  # with ties
    weights, chosen, numbers = torch_npu.npu_moe_gating_top_k_softmax(logits, k=2)
    permuted, places = torch_npu.npu_moe_token_permute(rows, chosen)
    routed = torch_npu.npu_moe_init_routing_v2(
        rows, chosen, expert_num=EXPERTS, expert_tokens_num_flag=True
    )[:3]
    (products,) = torch_npu.npu_grouped_matmul(
        [permuted], [m.experts], group_list=routed[2], split_item=2, group_type=0
    )
    return (
        (weights, chosen, numbers, places, routed),
        torch_npu.npu_moe_gating_top_k(rows, 4, k_group=2, group_count=4, norm_type=1)[:2],
        torch_npu.npu_moe_compute_expert_tokens(chosen.flatten().sort()[0], EXPERTS),
        torch_npu.npu_moe_token_unpermute(products, places, weights),
        torch_npu.npu_moe_finalize_routing(products, rows, None, None, weights, places, chosen, 2),
    )


def export(function, path, dynamo, is_dynamic=True):
    model = Model(function).npu().eval()
    if dynamo:
        sizes = {"dynamic_shapes": ({0: "batch", 1: "tokens"},), "verbose": False}
    else:
        sizes = {"dynamic_axes": {"x": {0: "batch", 1: "tokens"}}} if is_dynamic else {}
    example = (torch.randn(3, 7, WIDTH).half().npu(),)
    torch.onnx.export(model, example, path, input_names=["x"], dynamo=dynamo, **sizes)
    return model


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript", "torchscript with fixed sizes"])
@pytest.mark.parametrize("function", [layers, attention, quantization, experts])
@torch.no_grad()
def test_an_exported_model_matches(function, exporter, tmp_path):
    is_dynamic = "fixed" not in exporter
    model = export(function, tmp_path / "model.onnx", exporter == "dynamo", is_dynamic)
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for sizes in [(3, 7), (2, 12)][: 1 + is_dynamic]:
        x = torch.randn(*sizes, WIDTH).half()
        results = session.run(None, {"x": x.numpy()})
        for index, (got, want) in enumerate(zip(results, model(x.npu()), strict=True)):
            # A value halfway between two integers may round either way.
            limit = {torch.int8: 1, torch.int32: 0, torch.int64: 0}.get(want.dtype, 1e-2)
            torch.testing.assert_close(
                torch.from_numpy(got),
                want.cpu(),
                atol=limit,
                rtol=limit % 1,
                msg=f"result {index}: {{}}".format,
            )


@EXPORTERS
def test_what_cannot_be_exported_is_named(dynamo, tmp_path):
    def with_dropout(m, x):
        return torch_npu.npu_fusion_attention(x, x, x, HEADS, "BSH", keep_prob=0.5)[0]

    def without_formula(m, x):
        return torch_npu.npu_swiglu_backward(x[..., : WIDTH // 2], x)

    with pytest.raises(Exception, match=r"npu_fusion_attention cannot be .* argument keep_prob"):
        export(with_dropout, tmp_path / "model.onnx", dynamo)
    with pytest.raises(torch.onnx.OnnxExporterError, match="npu_swiglu_backward"):
        export(without_formula, tmp_path / "model.onnx", dynamo)


def test_other_tracers_keep_the_fused_operators(tmp_path):
    model = export(lambda m, x: torch_npu.npu_swiglu(x), tmp_path / "model.onnx", dynamo=False)
    x = torch.randn(3, 7, WIDTH).half().npu()
    assert "npu::npu_swiglu" in str(torch.jit.trace(model, x).graph)
    assert "npu_swiglu" in str(torch.export.export(model, (x,)).run_decompositions().graph)
