"""The optimizers of torch_npu.optim, against torch.optim or their formulas."""

import copy

import pytest
import torch

import torch_npu
from torch_npu import optim


def initial_weights(device, dtype):
    generator = torch.Generator().manual_seed(0)
    return [
        torch.randn(shape, generator=generator).to(device, dtype).requires_grad_()
        for shape in [(3, 4), (4,)]
    ]


def train(optimizer, weights, steps=4):
    def loss():
        optimizer.zero_grad()
        matrix, vector = weights
        value = ((matrix / matrix.norm(dim=1, keepdim=True)) @ vector).sin().sum() * 5
        value.backward()
        return value

    for _ in range(steps):
        optimizer.step(loss)
    return [weight.detach().cpu().double() for weight in weights]


class Formula(torch.optim.Optimizer):
    """An optimizer whose `rule` maps (weight, grad, state, step, global norm) to a new weight."""

    def __init__(self, weights, rule):
        super().__init__(weights, {})
        self.rule, self.count = rule, 0

    def step(self, closure):
        closure()
        self.count += 1
        weights = self.param_groups[0]["params"]
        norm = sum(w.grad.square().sum() for w in weights).sqrt()
        for w in weights:
            w.data = self.rule(w.data, w.grad, self.state[w], self.count, norm)


def moments(state, g):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * g * g
    return state["m"], state["v"]


def lamb(w, g, state, step, norm):
    m, v = moments(state, g / max(norm, 1))
    update = m / (v.sqrt() + 1e-6) + 0.1 * w
    return w - 0.1 * min(w.norm(), 10) / update.norm() * update


def bert_adam(w, g, state, step, norm):
    m, v = moments(state, g / max(norm, 1))
    return w - 0.1 * [0, 0.5, 1, 7 / 8][step - 1] * (m / (v.sqrt() + 1e-6) + 0.01 * w)


def adam_p(w, g, state, step, norm):
    m, v = moments(state, g)
    update, decay = (0.9 * m + 0.1 * g) / ((v / (1 - 0.999**step)).sqrt() + 1e-8), 0.5
    if w.ndim == 2:  # the loss does not depend on the length of its rows
        unit = w / w.norm(dim=1, keepdim=True)
        update, decay = update - unit * (unit * update).sum(1, keepdim=True), 0.05
    return w * (1 - 0.1 * decay) - 0.1 / (1 - 0.9**step) * update


def rmsprop_tf(w, g, state, step, norm):
    g = g + 0.1 * w
    state["v"] = 0.9 * state.get("v", 1) + 0.1 * g * g
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
    state["b"] = 0.5 * state.get("b", 0) + 0.1 * g / (state["v"] - state["m"] ** 2).sqrt()
    return w - state["b"]


@pytest.mark.parametrize(
    ("name", "peer", "options"),
    [
        ("SGD", None, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", None, {"weight_decay": 0.1, "amsgrad": True}),
        ("AdamW", None, {"betas": (0.8, 0.9)}),
        ("Adadelta", None, {"rho": 0.5}),
        ("RMSprop", None, {"momentum": 0.5, "centered": True}),
        ("Lamb", lamb, {"weight_decay": 0.1, "use_global_grad_norm": True}),
        ("BertAdam", bert_adam, {"warmup": 0.2, "t_total": 10}),
        ("AdamP", adam_p, {"weight_decay": 0.5, "nesterov": True}),
        ("RMSpropTF", rmsprop_tf, {"weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ],
)
def test_steps_follow_the_formula_across_a_checkpoint(name, peer, options):
    ours, theirs = initial_weights("npu", torch.float32), initial_weights("cpu", torch.float64)
    first, second = (getattr(optim, f"NpuFused{name}")(ours, lr=0.1, **options) for _ in range(2))
    train(first, ours, 2)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    reference = (
        Formula(theirs, peer) if peer else getattr(torch.optim, name)(theirs, 0.1, **options)
    )
    torch.testing.assert_close(
        train(second, ours, 2), train(reference, theirs), rtol=1e-3, atol=1e-3
    )


def test_combined_gradients_are_the_gradients():
    weights = initial_weights("npu", torch.float32)
    optimizer = optim.NpuFusedSGD(weights, lr=0.1)
    train(optimizer, weights, 1)
    combined, halves = optimizer.get_combined_grads()
    assert halves is None
    torch.testing.assert_close(combined.norm(), optimizer.clip_grad_norm_fused_(0.5))
    assert combined.norm().item() == pytest.approx(0.5, rel=1e-4)
    optimizer.zero_grad()
    assert not combined.any() and optimizer.get_combined_grads()[0] is combined


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="eps must not be negative"):
        optim.NpuFusedLamb(initial_weights("npu", torch.float32), eps=-1)


def test_apply_adam_w_takes_its_state_as_out():
    weight, mean, square = (torch.zeros(3, device="npu") for _ in range(3))
    grad = torch.ones(3, device="npu")
    torch_npu.npu_apply_adam_w(
        1, 1, 0.1, 0, 0.9, 0.99, 0, grad, None, False, False, out=(weight, mean, square)
    )
    torch.testing.assert_close(weight, -0.1 * grad)
