"""Masked assignment and BERT's self-attention."""

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def npu_fast_condition_index_put(x: Tensor, condition: Tensor, value: float) -> Tensor:
    """Return a copy of a tensor with the selected elements replaced by a scalar.

    Args:
        x (Tensor): the input, which is not modified.
        condition (Tensor): a boolean mask that broadcasts to the shape of `x`.
        value (float): the value to write where the mask is true.
    """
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
    """Compute BERT's self-attention with a head size of 64, without the output projection.

    Args:
        hidden_states (Tensor): the input, of shape [batch * tokens, hidden].
        attention_mask (Tensor): added to the scores. Of shape [batch, 1, tokens, tokens].
        query_kernel, key_kernel, value_kernel (Tensor): the projections' weights, of shape [hidden,
            heads * 64].
        query_bias, key_bias, value_bias (Tensor): the projections' biases, of shape [heads * 64].
        scale (float): multiplies the scores before the mask is added.
        keep_prob (float): one minus the dropout probability, in (0, 1]. It must be given: the
            default, which is the vendor's, raises ValueError.

    Returns:
        A tensor of shape [batch * tokens, heads * 64].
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
