"""FlopsCounter, against torch's own counter on the CPU."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

import torch_npu

CASES = {
    "mm": (torch.mm, [(5, 7), (7, 3)]),
    "matmul": (torch.matmul, [(2, 4, 5, 7), (4, 7, 3)]),
    "linear": (F.linear, [(2, 5, 7), (3, 7), (3,)]),
    "addmm": (torch.addmm, [(3,), (5, 7), (7, 3)]),
    "baddbmm": (torch.baddbmm, [(2, 5, 3), (2, 5, 7), (2, 7, 3)]),
    "conv2d": (lambda x, w: F.conv2d(x, w, stride=2), [(2, 4, 9, 9), (6, 4, 3, 3)]),
    "conv_transpose2d": (
        lambda x, w: F.conv_transpose2d(x, w, stride=2),
        [(2, 4, 5, 5), (4, 6, 3, 3)],
    ),
    "pointwise": (torch.mul, [(5, 7), (5, 7)]),
}


@pytest.fixture
def counter():
    counter = torch_npu.utils.FlopsCounter()
    counter.start()
    yield counter
    counter.stop()


def forward_and_backward(function, shapes, device):
    function(
        *(torch.ones(shape, device=device, requires_grad=True) for shape in shapes)
    ).sum().backward()


def counted_by_torch(function, shapes):
    with FlopCounterMode(display=False) as mode:
        forward_and_backward(function, shapes, "cpu")
    return mode.get_total_flops()


@pytest.mark.parametrize("name", CASES)
def test_forward_and_backward_match_torchs_counter(counter, name):
    forward_and_backward(*CASES[name], "npu")
    assert counter.get_flops() == [counted_by_torch(*CASES[name])] * 2


def test_flash_attention_counts_as_its_formula(counter):
    shapes = [(2, 3, 16, 32), (2, 3, 48, 32), (2, 3, 48, 32)]
    forward_and_backward(F.scaled_dot_product_attention, shapes, "npu")
    formula = counted_by_torch(lambda q, k, v: (q @ k.mT).softmax(-1) @ v, shapes)
    assert counter.get_flops() == [formula] * 2


def test_pausing_and_stopping(counter):
    x = torch.ones(2, 2, device="npu")
    x @ x
    counter.pause()
    x @ x
    counter.resume()
    x @ x
    assert counter.get_flops() == [32, 48]
    counter.stop()
    x @ x
    assert counter.get_flops() == [0, 0]
