"""Cases for fused cross entropy, including its vocabulary-parallel form."""

import torch
import torch.nn.functional as F

from tests.ops.harness import VENDOR, case, integers, learned, randn, refuses, uniform

TARGET = torch.tensor([3, 0, 9, 3, 5, 1])
WEIGHT = uniform(0.1, 1, 10)


def loss_case(*options, input, target=TARGET, **more):
    return case("npu_cross_entropy_loss", *options, input=input, target=target, **more)


@loss_case(input=randn(6, 10), weight=WEIGHT, ignore_index=3, label_smoothing=0.2)
@loss_case(input=randn(6, 10), label_smoothing=0.2, reduction="none")
@loss_case(input=learned(6, 10), weight=WEIGHT, ignore_index=3)
@loss_case(input=learned(6, 10), target=TARGET.where(TARGET != 3, -100), reduction="none")
@loss_case(input=learned(6, 10, dtype=torch.bfloat16), target=TARGET.int(), reduction="sum")
@loss_case(VENDOR, input=learned(6, 10))
def cross_entropy(input, target, **options):
    loss = F.cross_entropy(input, target.long(), **options)
    return loss.view(-1), input.log_softmax(1), torch.empty(0), torch.empty(0)


BACKWARD = {"log_prob": randn(6, 10, dtype=torch.float32).log_softmax(1), "target": TARGET}


@case("npu_cross_entropy_loss_backward", **BACKWARD, grad_loss=uniform(1, 2, 1), reduction="sum")
@case(
    "npu_cross_entropy_loss_backward",
    **BACKWARD,
    grad_loss=uniform(1, 2, 6),
    weight=WEIGHT,
    reduction="none",
)
def cross_entropy_backward(grad_loss, log_prob, **rest):
    logits = log_prob.clone().requires_grad_()
    return torch.autograd.grad(cross_entropy(logits, **rest)[0], logits, grad_loss)


def packed(flags):
    return torch.tensor(
        [sum(flag << i for i, flag in enumerate(byte.tolist())) for byte in flags.split(8)]
    ).byte()


# This rank's shard of the vocabulary is the token ids from 100 up to 228.
LAYER = {"input": randn(16, 8), "weight": randn(128, 8)}
TOKEN_IDS = torch.cat([torch.tensor([99, 100, 227, 228]), integers(0, 300, 12, dtype=torch.long)])
SHARD = LAYER | {"target": TOKEN_IDS, "vocab_start_index": 100, "vocab_end_index": 228}


@case(
    "npu_fused_linear_online_max_sum",
    **SHARD | {"input": randn(11, 8), "target": TOKEN_IDS[:11].int()},
)
@case("npu_fused_linear_online_max_sum", **SHARD, return_logits=True)
def online_max_sum(input, weight, target, return_logits=False, **_):
    logits = input @ weight.t()
    maximum = logits.amax(1)
    elsewhere = torch.tensor([token not in range(100, 228) for token in target.tolist()])
    local = (target - 100) * ~elsewhere
    predicted = (logits[torch.arange(len(input)), local] - maximum) * ~elsewhere
    mask = packed(F.pad(elsewhere, (0, -len(input) % 8), value=True))
    sums = (logits.logsumexp(1) - maximum).exp()
    return maximum, sums, predicted, mask, local, logits if return_logits else None


SUMS = {"logits_max": uniform(8, 9, 16), "sum_exp_logits": uniform(1, 3, 16)}
PREDICTED = SUMS | {"predicted_logits": uniform(-3, 0, 16)}


@case("npu_fused_cross_entropy_loss_with_max_sum", **PREDICTED)
@case("npu_fused_cross_entropy_loss_with_max_sum", **PREDICTED, vocab_parallel_logits=randn(16, 9))
def loss_with_max_sum(logits_max, sum_exp_logits, predicted_logits, vocab_parallel_logits=None):
    loss = -(predicted_logits.exp() / sum_exp_logits).log()
    if vocab_parallel_logits is None:
        return loss, None
    return loss, vocab_parallel_logits.exp() / (logits_max.exp() * sum_exp_logits)[:, None]


# The other ranks' logits, for the same rows.
OTHERS = randn(16, 172, dtype=torch.float64)


def all_logits(input, weight):
    return torch.cat([OTHERS[:, :100], input @ weight.t(), OTHERS[:, 100:]], 1)


_logits = all_logits(LAYER["input"].double(), LAYER["weight"].double()).float()
_maximum = _logits.amax(1)
_mask, _local = online_max_sum(LAYER["input"].double(), LAYER["weight"].double(), TOKEN_IDS)[3:5]
LINEAR = LAYER | {"grad": uniform(1, 2, 16), "target_mask": _mask, "masked_target": _local}
LINEAR_BACKWARD = "npu_fused_linear_cross_entropy_loss_with_max_sum_backward"


@case(
    LINEAR_BACKWARD,
    **LINEAR,
    logits_max=_maximum,
    sum_exp_logits=(_logits.logsumexp(1) - _maximum).exp(),
)
@case(LINEAR_BACKWARD, **LINEAR, softmax=_logits.softmax(1)[:, 100:228])
def linear_loss_backward(grad, input, weight, **_):
    leaves = input.clone().requires_grad_(), weight.clone().requires_grad_()
    losses = F.cross_entropy(all_logits(*leaves), TOKEN_IDS, reduction="none")
    return torch.autograd.grad(losses, leaves, grad)


refuses(
    "npu_cross_entropy_loss", "return_zloss", input=randn(6, 10), target=TARGET, return_zloss=True
)
refuses("npu_cross_entropy_loss", "reduction", input=randn(6, 10), target=TARGET, reduction="max")
refuses(
    "npu_cross_entropy_loss_backward",
    "label_smoothing",
    **BACKWARD,
    grad_loss=uniform(1, 2, 1),
    label_smoothing=0.1,
)
refuses("npu_fused_linear_online_max_sum", "vocab_end_index", **SHARD | {"vocab_end_index": 229})
refuses(
    "npu_fused_cross_entropy_loss_with_max_sum", "labelSmoothing", **PREDICTED, label_smoothing=0.1
)
refuses(LINEAR_BACKWARD, r"is_null\(softmax\)", **LINEAR)
