"""Cases for top-k and top-p sampling and for advance_step. test_sampling.py has the random ones."""

import math

import torch

from tests.ops.harness import VENDOR, case, integers, randn, refuses, uniform

LOGITS = randn(6, 40, dtype=torch.float32)
K = torch.tensor([1, 40, 5, 12, 7, 30], dtype=torch.int32)
P = torch.tensor([0.9, 0.5, 0.0, 1.0, 0.7, 0.3])


def nucleus(row, k, p, softmax=True):
    """Return the tokens that the filters keep, most likely first, and their probabilities."""
    token_ids = row.argsort(descending=True, stable=True)[:k]
    probs = row[token_ids].softmax(0) if softmax else row[token_ids]
    count = 1
    while count < len(token_ids) and (p >= 1 or probs[:count].sum() < p):
        count += 1
    return token_ids[:count], probs[:count]


@case("npu_top_k_top_p", logits=LOGITS.half(), k=K)
@case("npu_top_k_top_p", logits=LOGITS, p=P)
@case("npu_top_k_top_p", VENDOR, logits=LOGITS, p=P, k=K)
def top_k_top_p(logits, p=(1,) * 6, k=(40,) * 6):
    out = torch.full_like(logits, -math.inf)
    for i, row in enumerate(logits):
        token_ids, _ = nucleus(row, k[i], p[i])
        out[i, token_ids] = row[token_ids]
    return out


FILTERS = {"logits": LOGITS, "top_k": K, "top_p": P, "is_need_logits": True}
Q = uniform(0.001, 1, 6, 40)
MIN_P = torch.tensor([0.5, 0.0, 0.2, 0.3, 1.0, 0.6])


def survivors(logits, top_k, top_p, min_ps=(0,) * 6, ks_max=1024, input_is_logits=True, **_):
    for row, k, p, min_p in zip(logits, top_k.tolist(), top_p, min_ps, strict=True):
        uses_k = 1 <= k <= math.ceil(ks_max / 8) * 8
        token_ids, probs = nucleus(row, k if uses_k else None, p, input_is_logits)
        kept = probs >= probs[0] * min_p
        token_ids, probs = token_ids[kept], probs[kept]
        order = token_ids.argsort() if not uses_k and p >= 1 else slice(None)
        yield token_ids[order], probs[order] if p > 0 or not input_is_logits else torch.ones(1)


@case("npu_top_k_top_p_sample", **FILTERS, q=Q, post_sample="None")
@case("npu_top_k_top_p_sample", **FILTERS, q=Q, min_ps=MIN_P, ks_max=5, eps=0.01)
@case(
    "npu_top_k_top_p_sample", **FILTERS | {"logits": LOGITS.softmax(1)}, q=Q, input_is_logits=False
)
@case("npu_top_k_top_p_sample", logits=LOGITS, top_k=K * 0, top_p=P + 1, q=Q)
@case("npu_top_k_top_p_sample", **FILTERS, q=Q)
def top_k_top_p_sample(logits, q=None, eps=1e-8, post_sample="qSample", **a):
    filtered = torch.full_like(logits, -math.inf if a.get("input_is_logits", True) else 0)
    chosen = []
    for i, (token_ids, probs) in enumerate(survivors(logits, **a)):
        filtered[i, token_ids] = logits[i, token_ids]
        noise = q[i, : len(token_ids)] + eps if q is not None and post_sample == "qSample" else 1
        chosen.append(token_ids[(probs / noise).argmax()])
    return torch.stack(chosen), filtered if a.get("is_need_logits") else None


@case("_npu_top_k_top_p_filter", **FILTERS, min_ps=MIN_P, lists_survivors=True)
def top_k_top_p_filter(**a):
    lists = torch.zeros(6, 40, dtype=torch.long), torch.zeros(6, 40)
    for i, (token_ids, probs) in enumerate(survivors(**a)):
        lists[0][i, : len(token_ids)], lists[1][i, : len(token_ids)] = token_ids, probs
    return torch.zeros(6, dtype=torch.long), top_k_top_p_sample(**a)[1], *lists


@case("npu_sim_exponential_", self=randn(4, 8), lambd=math.inf)
def sim_exponential(self, lambd):
    return self.zero_()


def batch(count):
    names = "input_tokens", "input_positions", "seq_lens", "slot_mapping"
    return {name: integers(1, 12, count, dtype=torch.long) for name in names} | {
        "block_tables": integers(1, 50, 4, 5, dtype=torch.long),
        "num_seqs": 4,
        "block_size": 4,
    }


STEP = batch(4) | {"sampled_token_ids": torch.tensor([[7], [9]]), "num_queries": 2}


@case("npu_advance_step_flashattn", **STEP)
def advance_step(input_tokens, input_positions, seq_lens, slot_mapping, block_tables, **a):
    input_tokens[2:], input_positions[2:], slot_mapping[2:] = 0, 0, -1
    for i, length in enumerate(seq_lens[:2].tolist()):
        input_tokens[i], input_positions[i] = a["sampled_token_ids"][i, 0], length
        slot_mapping[i] = (block_tables[0, length // 4] + 5 * i) * 4 + length % 4
        seq_lens[i] += 1


@case(
    "npu_advance_step_flashattn",
    **batch(12),
    sampled_token_ids=torch.tensor([[5, -1, -1], [6, 7, -1], [8, 9, 3], [4, -1, -1]]),
    num_queries=4,
    spec_token=integers(1, 50, 4, 2, dtype=torch.long),
    accepted_num=torch.tensor([0, 1, 2, 0]),
)
def advance_speculative_step(input_tokens, input_positions, seq_lens, slot_mapping, **a):
    for i in range(12):
        request, place = divmod(i, 3)
        accepted = a["accepted_num"][request]
        tokens = a["sampled_token_ids"][request, accepted], *a["spec_token"][request]
        position = input_positions[i] + accepted + 1
        input_tokens[i], input_positions[i], seq_lens[i] = tokens[place], position, position + 1
        slot_mapping[i] = a["block_tables"][request, position // 4] * 4 + position % 4


refuses("npu_top_k_top_p", "p or k", logits=LOGITS)
refuses("npu_top_k_top_p", "p is", logits=LOGITS.half(), p=P)
refuses("npu_top_k_top_p_sample", "post_sample", **FILTERS, post_sample="best")
refuses("npu_top_k_top_p_sample", "not from q", **FILTERS, q=Q, post_sample="multiNomial")
refuses("npu_sim_exponential_", "lambd > 0", self=randn(4), lambd=0.0)
refuses("npu_advance_step_flashattn", "numQueries", **STEP | {"num_queries": 3})
