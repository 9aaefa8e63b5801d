from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def npu_fast_condition_index_put(x: Tensor, condition: Tensor, value: float) -> Tensor:
    """Return a copy of `x` that has `value` where the condition holds."""
    return x.masked_fill(condition, value)


def npu_fused_attention(
    hidden_states: Tensor,
    attention_mask: Tensor,
    query_kernel: Tensor,
    key_kernel: Tensor,
    value_kernel: Tensor,
    query_bias: Tensor,
    key_bias: Tensor,
    value_bias: Tensor,
    scale: float = 1,
    keep_prob: float = 0,
) -> Tensor:
    """BERT's self-attention, with heads of 64, on [batch * tokens, width].

    The mask, [batch, 1, tokens, tokens], is added to the scores.
    """
    if not 0 < keep_prob <= 1:
        raise ValueError(
            f"keep_prob is {keep_prob}, which would drop everything. Pass 1 - dropout."
        )
    shape = (len(attention_mask), attention_mask.shape[-1], -1, 64)
    layers = ((query_kernel, query_bias), (key_kernel, key_bias), (value_kernel, value_bias))
    query, key, value = (
        bias.addmm(hidden_states, kernel).view(shape).transpose(1, 2) for kernel, bias in layers
    )
    mask = attention_mask.to(query.dtype)
    out = scaled_dot_product_attention(query, key, value, mask, 1 - keep_prob, scale=scale)
    return out.transpose(1, 2).reshape(len(hidden_states), -1)
