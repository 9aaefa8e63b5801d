"""Cases for the gated delta rule and for causal 1-D convolution."""

from functools import partial

import torch
import torch.nn.functional as F

from tests.ops.harness import ON_950, case, learned, randn, refuses, uniform

bfloat = partial(randn, dtype=torch.bfloat16)
half = partial(learned, dtype=torch.half)
ints = partial(torch.tensor, dtype=torch.int32)


def tokens(*lengths):
    count = sum(lengths)
    return {
        "query": F.normalize(bfloat(count, 2, 19), dim=-1),
        "key": F.normalize(bfloat(count, 2, 19), dim=-1),
        "value": bfloat(count, 4, 6),
        "beta": uniform(0, 1, count, 4, dtype=torch.bfloat16),
        "actual_seq_lengths": ints(lengths),
    }


def states_after(state, span, a):
    """Yield each token's index, state and output."""
    for t in span:
        query, key = (a[name][t].repeat_interleave(2, 0)[..., None] for name in ("query", "key"))
        beta = a["beta"][t][:, None, None]
        for name in {"g", "gk"} & a.keys():
            state = state * a[name][t].exp().view(4, 1, -1)
        state = (
            state @ (torch.eye(19) - beta * key @ key.mT) + beta * a["value"][t][..., None] @ key.mT
        )
        yield t, state, (state @ query).squeeze(-1) * a.get("scale", 1)


def spans(a):
    lengths = a["actual_seq_lengths"].tolist()
    return torch.arange(sum(lengths)).split(lengths)


RECURRENT = "npu_recurrent_gated_delta_rule"
DECODING = tokens(3, 1, 2) | {
    "state": bfloat(8, 4, 6, 19),
    "scale": 0.5,
    "ssm_state_indices": ints([5, 0, 7, 2, 3, 1]),
}
DECAY = {"g": uniform(-1, 0, 6, 4), "gk": uniform(-1, 0, 6, 4, 19)}


@case(RECURRENT, **DECODING | {"state": randn(4, 8, 6, 19, dtype=torch.float32).transpose(0, 1)})
@case(RECURRENT, **DECODING, **DECAY, num_accepted_tokens=ints([2, 1, 2]))
def recurrent_rule(**a):
    out, before, blocks = torch.empty_like(a["value"]), a["state"].clone(), a["ssm_state_indices"]
    for span, accepted in zip(spans(a), a.get("num_accepted_tokens", [1, 1, 1]), strict=True):
        for t, state, output in states_after(before[blocks[span[accepted - 1]]], span, a):
            a["state"][blocks[t]], out[t] = state, output
    return out


@case(f"{RECURRENT}_functional", **DECODING, g=DECAY["g"])
def recurrent_rule_functional(state, **a):
    state = state.clone()
    return recurrent_rule(state=state, **a), state


CHUNKED = "npu_chunk_gated_delta_rule"
WIDE_STATE = randn(1, 4, 6, 19, dtype=torch.float32)


@case(CHUNKED, ON_950, **tokens(9), initial_state=WIDE_STATE)
@case(
    CHUNKED, **tokens(70, 3), initial_state=bfloat(2, 4, 6, 19), scale=0.5, g=uniform(-1, 0, 73, 4)
)
def chunked_rule(**a):
    out, final = torch.empty_like(a["value"]), torch.empty_like(a["initial_state"])
    for i, span in enumerate(spans(a)):
        for t, state, output in states_after(a["initial_state"][i], span, a):
            final[i], out[t] = state, output
    return out, final


def convolved(x, weight):
    """Convolve [..., tokens, channels]. The first tokens are only context, and get no output."""
    return F.conv1d(x.mT, weight.T[:, None], groups=x.shape[-1]).mT


MASK = uniform(0, 1, 2, 5) > 0.3


@case("npu_masked_causal_conv1d", input=half(1, 2, 8), weight=half(3, 8))
@case("npu_masked_causal_conv1d", input=half(5, 2, 8), weight=half(3, 8), mask=MASK)
def masked_convolution(input, weight, mask=None):
    out = convolved(F.pad(input.transpose(0, 1), (0, 0, 2, 0)), weight)
    return (out if mask is None else out * mask[..., None]).transpose(0, 1)


@case(
    "npu_masked_causal_conv1d_backward",
    grad_output=bfloat(5, 2, 8),
    input=bfloat(5, 2, 8),
    weight=bfloat(3, 8),
    mask=MASK,
)
def masked_convolution_backward(grad_output, input, weight, mask):
    return torch.func.vjp(partial(masked_convolution, mask=mask), input, weight)[1](grad_output)


def cached(*shape, kept=2):
    return {"x": randn(*shape, 16), "weight": randn(3, 16), "conv_states": randn(12, kept, 16)}


CACHED = "npu_fused_causal_conv1d"
PREFILL = cached(13) | {"query_start_loc": ints([0, 1, 4, 13])}
PREFIXES = {
    "cache_indices": ints([[4, 5, 6, 7], [9, 8, 10, 11], [3, 2, 1, 0]]),
    "block_size": 4,
    "num_computed_tokens": ints([4, 0, 6]),
    "initial_state_idx": ints([0, 0, 1]),
    "block_idx_first_scheduled_token": ints([1, 0, 1]),
    "block_idx_last_scheduled_token": ints([1, 0, 3]),
}


@case(CACHED, **cached(2, 1), cache_indices=ints([7, 7]), pad_slot_id=7)
@case(CACHED, **PREFILL | cached(13, kept=3), **PREFIXES, max_query_len=9)
@case(CACHED, **cached(3, 3, kept=6), num_accepted_tokens=ints([1, 3, 2]))
@case(CACHED, **PREFILL, num_computed_tokens=ints([0, 1, 5]), conv_mode="pangu")
@case(CACHED, **PREFILL, cache_indices=ints([-1, 0, 5]), residual_connection=1)
def cached_convolution(x, weight, conv_states, out=None, **a):
    out = torch.zeros_like(x) if out is None else out
    before, kept = conv_states.clone(), conv_states.shape[1]
    lengths = a["query_start_loc"].diff().tolist() if x.ndim == 2 else None
    pairs = zip(*(t.split(lengths) if lengths else t for t in (x, out)), strict=True)
    for i, (new, result) in enumerate(pairs):
        own = {name: value[i].tolist() for name, value in a.items() if torch.is_tensor(value)}
        read = written = lines = own.get("cache_indices", i)
        if "initial_state_idx" in own:
            read, written = (
                lines[own["initial_state_idx"]],
                lines[own["block_idx_last_scheduled_token"]],
            )
        if read == a.get("pad_slot_id", -1):
            continue
        done = own.get("num_computed_tokens")
        old = before[read, : own.get("num_accepted_tokens", kept) + 1]
        whole = torch.cat([torch.zeros(2, 16) if done == 0 else old, new])
        conv_states[written, -len(whole) :] = whole[-kept:]
        whole = whole[-len(new) - 2 :]
        for end in range(1, len(new)) if "block_size" in a else ():
            blocks, rest = divmod(done + end, a["block_size"])
            if rest == 0:
                conv_states[lines[blocks - 1], -2:] = whole[end : end + 2]
        y = convolved(whole, weight)
        if a.get("conv_mode") == "pangu":
            y[: max(2 - done, 0)] = 0
        result.copy_(y + new * a.get("residual_connection", 0))
    return out


@case(f"{CACHED}_v2", **PREFILL, cache_indices=ints([3, -1, 0]))
def cached_convolution_in_place(x, **a):
    cached_convolution(x, out=x, **a)


refuses(RECURRENT, "scale must be given", **DECODING | {"scale": None})
refuses(RECURRENT, "T <= BLOCKS", **DECODING | {"state": bfloat(5, 4, 6, 19)})
refuses(RECURRENT, "value is", **DECODING | {"value": randn(6, 4, 6)})
refuses(CHUNKED, "initialState is", **tokens(9), initial_state=WIDE_STATE)
refuses(
    "npu_masked_causal_conv1d",
    "mask shape must be",
    input=randn(2, 5, 8),
    weight=randn(3, 8),
    mask=MASK,
)
refuses(CACHED, "query_start_loc must be given", **cached(4))
refuses(CACHED, "argument activation", **PREFILL, activation="silu")
refuses(CACHED, "argument bias", **PREFILL, bias=randn(16))
