"""Optimizers, mixed precision and whole models."""

import copy

import pytest
import torch
import torch.nn.functional as F
import transformers as hf

import torch_npu
from tests.support import assert_matches, check_against_cpu

SHAPES = [(3, 5), (1,), (0,), *[(n,) for n in range(2, 60)]]  # more than fit in one launch


@pytest.mark.parametrize("how", ["foreach", "fused"])
@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.AdamW, {"weight_decay": 0.2, "betas": (0.8, 0.9)}),
        (torch.optim.AdamW, {"amsgrad": True, "maximize": True, "betas": (0.8, 0.5)}),
        (torch.optim.Adam, {"weight_decay": 0.2, "maximize": True}),
        (torch.optim.SGD, {}),
        (
            torch.optim.SGD,
            {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1, "maximize": True},
        ),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    ],
)
def test_optimizers_follow_the_plain_loop(optimizer, options, how):
    def train(device, **implementation):
        torch.manual_seed(0)
        params = [torch.randn(shape).to(device) for shape in SHAPES]
        params.append(torch.randn(4, 3).to(device).T)
        instance = optimizer(params, lr=0.1, **options, **implementation)
        for _ in range(4):
            for p in params:
                p.grad = torch.empty_like(p).copy_(torch.randn(p.shape))
            instance.step()
        return params

    assert_matches(train("npu", **{how: True}), train("cpu", foreach=False))


def test_foreach_with_a_scalar_for_each_tensor():
    def run(tensors):
        scalars = [1.5 + i for i in range(len(tensors))]
        torch._foreach_addcdiv_(tensors, tensors, [t.abs() + 1 for t in tensors], scalars)
        torch._foreach_div_(tensors, scalars)
        return torch._foreach_add(tensors, scalars), torch._foreach_norm(tensors)

    check_against_cpu(run, [torch.randn(shape) for shape in SHAPES])


def test_foreach_in_place_is_seen_by_autograd():
    x = torch.ones(3, device="npu", requires_grad=True).clone()
    y = x.sin()
    with torch.no_grad():
        torch._foreach_mul_([x], 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("order", [1, 2, torch.inf])
def test_gradient_clipping(order):
    def clip(grads):
        params = [torch.zeros_like(grad) for grad in grads]
        for p, grad in zip(params, grads, strict=True):
            p.grad = grad
        return torch.nn.utils.clip_grad_norm_(params, 0.5, order), grads

    check_against_cpu(clip, [torch.randn(shape) for shape in SHAPES if shape != (0,)])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_follows_cudas_rules(dtype):
    x = torch.randn(1, 2, 4, 8, device="npu")
    with torch_npu.npu.amp.autocast(dtype=dtype):
        low = x @ x.mT
        assert low.dtype == F.scaled_dot_product_attention(x, x.to(dtype), x).dtype == dtype
        assert (
            low.softmax(-1).dtype
            == low.sum().dtype
            == F.layer_norm(low, (4,)).dtype
            == torch.float32
        )
        assert torch.addcmul(low, low.float(), low).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x, x)


@pytest.mark.parametrize("fused", [False, True])
def test_the_scaler_skips_overflows_and_adapts_like_the_cpus(fused):
    def train(device):
        weight = torch.ones(3, device=device, requires_grad=True)
        optimizer = torch.optim.AdamW([weight], lr=0.1, fused=fused)
        scaler = torch.amp.GradScaler(device, init_scale=8.0, growth_interval=2)
        scales = []
        for factor in (1, torch.inf, 1, 2, torch.nan, 3):
            optimizer.zero_grad()
            scaler.scale((weight * factor).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return weight, scales

    assert_matches(train("npu"), train("cpu"))


def test_a_static_scaler_keeps_its_scale():
    weight = torch.ones(1, device="npu", requires_grad=True)
    scaler = torch_npu.npu.amp.GradScaler(init_scale=4.0, dynamic=False)
    scaler.scale(weight * torch.inf).backward()
    scaler.step(torch.optim.SGD([weight], lr=1))
    scaler.update()
    assert (scaler.get_scale(), weight.item()) == (4, 1)


DECODER = {
    "vocab_size": 99,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
MODELS = {
    "llama": DECODER | {"tie_word_embeddings": True},
    "qwen3_moe": DECODER
    | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}


def language_model(name):
    return hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(name, **MODELS[name])).eval()


def padded_batch():
    tokens, mask = torch.randint(3, 99, (2, 10)), torch.ones(2, 10, dtype=torch.long)
    mask[1, :3] = 0
    return tokens, mask


@pytest.mark.parametrize("name", MODELS)
def test_language_models_give_the_cpus_gradients(name):
    model = language_model(name)

    def step(tokens, mask):
        replica = copy.deepcopy(model).to(tokens.device)
        loss = replica(tokens, mask, labels=tokens.masked_fill(mask == 0, -100)).loss
        loss.backward()
        return loss.detach(), [p.grad for p in replica.parameters()]

    check_against_cpu(step, *padded_batch())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3},
        {"do_sample": True, "top_k": 1, "top_p": 0.9, "repetition_penalty": 1.2},
    ],
)
@pytest.mark.parametrize("name", MODELS)
def test_generation_gives_the_cpus_tokens(name, options):
    model = language_model(name)
    check_against_cpu(
        lambda tokens, mask: model.to(tokens.device).generate(
            tokens, attention_mask=mask, max_new_tokens=6, **options
        ),
        *padded_batch(),
    )


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
def test_recurrent_layers_follow_the_cpu(kind, bias):
    layers = {"cpu": kind(3, 4, num_layers=2, bias=bias, bidirectional=True)}
    layers["npu"] = copy.deepcopy(layers["cpu"]).npu()

    def run(sequence):
        return layers[sequence.device.type](sequence)

    sequence = torch.randn(5, 2, 3, requires_grad=True)
    check_against_cpu(run, sequence)
    with torch.inference_mode():
        check_against_cpu(run, sequence.detach())
    for device, layer in layers.items():
        layer(sequence.to(device))[0].sum().backward()
    assert_matches(*([p.grad for p in layers[device].parameters()] for device in ("npu", "cpu")))
