"""embedding_bag on input that OpInfo's samples do not reach."""

import torch
import torch.nn.functional as F


def test_the_mean_of_a_bag_whose_size_overflows_float16_has_a_gradient():
    weight = torch.ones(2, 1, dtype=torch.half, device="npu", requires_grad=True)
    mean = F.embedding_bag(torch.zeros(1, 2**16, dtype=torch.long, device="npu"), weight)
    mean.backward(torch.full_like(mean, 1024))
    assert weight.grad.tolist() == [[1024], [0]]
