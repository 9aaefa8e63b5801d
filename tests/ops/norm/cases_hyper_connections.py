"""Cases for the manifold-constrained hyper-connection (mHC) operators."""

from functools import partial

import torch
import torch.nn.functional as F

from tests.ops.harness import case, learned, randn, refuses

half = partial(learned, dtype=torch.half)
wide = partial(randn, dtype=torch.float32)


@case("npu_mhc_post", x=half(6, 4, 16), h_res=None, h_out=half(6, 16), h_post=learned(6, 4))
@case(
    "npu_mhc_post",
    x=half(2, 2, 4, 16),
    h_res=learned(2, 2, 4, 4),
    h_out=half(2, 2, 16),
    h_post=learned(2, 2, 4),
)
def post(x, h_res, h_out, h_post):
    mixed = x if h_res is None else torch.einsum("...ij,...id->...jd", h_res, x)
    return mixed + torch.einsum("...j,...d->...jd", h_post, h_out)


POST = {"x": randn(6, 4, 16), "h_res": wide(6, 4, 4), "h_out": randn(6, 16), "h_post": wide(6, 4)}


@case("npu_mhc_post_backward", grad_y=randn(6, 4, 16), **POST)
def post_backward(grad_y, x, h_res, h_out, h_post):
    return torch.func.vjp(post, x, h_res, h_out, h_post)[1](grad_y)


def projection(gates, kinds, trained=True):
    found = {"phi": wide(gates, 64) / 8, "alpha": wide(kinds), "bias": wide(gates)}
    return {name: value.requires_grad_(trained) for name, value in found.items()}


@case("npu_mhc_pre", x=randn(6, 4, 16), **projection(24, 3, False), inner_precise=1)
@case("npu_mhc_pre", x=half(6, 4, 16), **projection(8, 2))
@case(
    "npu_mhc_pre",
    x=half(2, 2, 4, 16),
    **projection(24, 3),
    gamma=learned(4, 16),
    norm_eps=0.3,
    hc_eps=0.1,
    out_flag=1,
)
def pre(x, phi, alpha, bias, gamma=1, norm_eps=1e-6, hc_eps=1e-6, out_flag=0, inner_precise=0):
    inverse_rms = (x.square().mean((-2, -1)) + norm_eps).rsqrt()
    projected = F.linear((x * gamma).flatten(-2), phi)

    def gates(kind, span):
        return alpha[kind] * projected[..., span] * inverse_rms[..., None] + bias[span]

    gather = gates(0, slice(4)).sigmoid() + hc_eps
    mix = gates(2, slice(8, 24)).unflatten(-1, (4, 4)) if len(alpha) == 3 else None
    gathered = torch.einsum("...i,...id->...d", gather, x)
    return gathered, 2 * gates(1, slice(4, 8)).sigmoid(), mix, inverse_rms, projected, gather


PRE = {"x": randn(6, 4, 16), **projection(24, 3, False), "gamma": wide(4, 16)}
FORWARD = pre(**PRE | {"x": PRE["x"].float()})


@case(
    "npu_mhc_pre_backward",
    **{name: value for name, value in PRE.items() if name != "bias"},
    **dict(zip(("inv_rms", "h_mix", "h_pre"), FORWARD[3:], strict=True)),
    h_post=FORWARD[1],
    grad_h_in=randn(6, 16),
    grad_h_post=wide(6, 4),
    grad_h_res=wide(6, 4, 4),
    grad_x_post=randn(6, 4, 16),
)
def pre_backward(x, phi, alpha, gamma, grad_h_in, grad_h_post, grad_h_res, grad_x_post, **_):
    _, backward = torch.func.vjp(lambda *a: pre(*a)[:3], x, phi, alpha, PRE["bias"].double(), gamma)
    grad_x, *others = backward((grad_h_in, grad_h_post, grad_h_res))
    return grad_x + grad_x_post, *others


@case("npu_mhc_sinkhorn", x=learned(9000, 8, 8), num_iters=2, out_flag=1)  # several tiles per core
@case("npu_mhc_sinkhorn", x=learned(131, 6, 6), num_iters=3, out_flag=1)
@case("npu_mhc_sinkhorn", x=learned(2, 2, 4, 4), num_iters=2, eps=0.1)
def sinkhorn(x, num_iters, eps=1e-6, out_flag=0):
    y = x.softmax(-1) + eps
    for dim in [-2, *[-1, -2] * (num_iters - 1)]:
        y = y / (y.sum(dim, keepdim=True) + eps)
    return y, None, None


refuses("npu_mhc_post", "h_res shape must be", **POST | {"h_res": wide(6, 4, 3)})
refuses("npu_mhc_pre", "phi shape must be", **PRE | {"alpha": wide(2)})
refuses("npu_mhc_sinkhorn", "square matrices", x=wide(2, 4, 6))
refuses("npu_mhc_sinkhorn_backward", "out_flag=1", grad_y=wide(2, 4, 4), norm=wide(0), sum=wide(0))
