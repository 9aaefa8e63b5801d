"""Fused optimizers unscale once, keep the scale's range, and write nothing if a call is bad."""

import pytest
import torch

import torch_npu
from tests.support import assert_matches, on_npu

OPTIMIZERS = [
    (torch.optim.AdamW, {"weight_decay": 0.2}),
    (torch.optim.Adam, {"weight_decay": 0.2, "amsgrad": True, "maximize": True}),
    (torch.optim.AdamW, {"betas": (0.0, 0.5), "amsgrad": True}),
    (torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
]


@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.half, 4e-3), (torch.bfloat16, 4e-2), (torch.float, 1e-5), (torch.double, 1e-13)],
)
def test_scaled_steps_match_float64(kind, options, dtype, tolerance):
    start = torch.randn(9).to(dtype)
    ours, theirs = start.npu().requires_grad_(), start.double().requires_grad_()
    fused, plain = kind([ours], lr=0.1, fused=True, **options), kind([theirs], lr=0.1, **options)
    fused.grad_scale = torch.tensor(65536.0, device="npu")
    fused.found_inf = torch.zeros((), device="npu")
    for _ in range(3):
        grad = (torch.rand(9) / 4 + 0.5).to(dtype)
        ours.grad, theirs.grad = (grad.double() * 65536).to(dtype).npu(), grad.double()
        fused.step()
        plain.step()
        assert_matches(ours.grad, grad, tolerance=0)
    assert_matches(ours.double(), theirs, tolerance)


def test_a_gradient_too_small_for_float16_still_moves_its_parameter():
    weight = torch.ones(2, dtype=torch.half, device="npu", requires_grad=True)
    weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.Adam([weight], lr=0.25, eps=1e-12, fused=True)
    optimizer.grad_scale = torch.tensor(2.0**27, device="npu")
    optimizer.step()
    assert weight.tolist() == [0.75, 0.75]


def adamw(params, grads):
    means, squares = ([torch.zeros_like(p) for p in params] for _ in range(2))
    steps = [p.new_ones((), dtype=torch.float) for p in params]
    rates = {"lr": 0.25, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0, "eps": 0}
    torch._fused_adamw_(
        params, grads, means, squares, [], steps, **rates, amsgrad=False, maximize=False
    )


def test_a_refused_parameter_does_not_repeat_the_step_of_those_before_it():
    params = on_npu([torch.ones(2), torch.ones(2).double(), torch.ones(2)])
    adamw(params, [torch.ones_like(p) for p in params])
    assert_matches([p.float() for p in params], [torch.full((2,), 0.75)] * 3)


def test_a_bad_gradient_leaves_every_parameter_as_it_was():
    params = on_npu([torch.ones(2), torch.ones(2)])
    with pytest.raises(RuntimeError, match="shape and device of their parameter"):
        adamw(params, on_npu([torch.ones(2), torch.ones(3)]))
    assert [p.tolist() for p in params] == [[1, 1], [1, 1]]


def test_a_list_of_mixed_dtypes_is_unscaled_by_a_factor_below_float16s_range():
    grads = on_npu([torch.tensor([2.0**15]).half(), torch.tensor([2.0**15]).double()])
    found_inf, factor = on_npu([torch.zeros(1), torch.tensor([2.0**-26])])
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found_inf, factor)
    assert [grad.item() for grad in grads] == [2.0**-11] * 2


def test_apply_adam_w_squares_a_float16_gradient_in_float32():
    var, m, v, grad = on_npu([torch.tensor([x]).half() for x in (1, 0, 0, 1e-4)])
    torch_npu.npu_apply_adam_w(
        1, 1, 0.25, 0, 0.9, 0.999, 1e-8, grad, None, False, False, out=(var, m, v)
    )
    assert var.item() == 0.75
