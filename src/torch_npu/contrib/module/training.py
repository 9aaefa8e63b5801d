"""A loss, dropout layers, fairseq's attention and a data prefetcher."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from torch_npu.npu import streams


class LabelSmoothingCrossEntropy(nn.Module):
    """Cross entropy against smoothed labels, averaged over the batch.

    Args:
        num_classes (int): the number of classes.
        smooth_factor (float): the target class gets the probability `1 - smooth_factor`, and the
            other classes share the rest equally.
    """

    def __init__(self, num_classes: int = 1000, smooth_factor: float = 0.0) -> None:
        super().__init__()
        self.num_classes, self.smooth_factor = num_classes, smooth_factor

    def forward(self, pred: Tensor, target: Tensor) -> Tensor:
        """Return the loss of logits [batch, num_classes] for class indices [batch]."""
        smoothed = pred.new_full(
            (len(pred), self.num_classes), self.smooth_factor / (self.num_classes - 1)
        )
        smoothed.scatter_(1, target.long().unsqueeze(1), 1 - self.smooth_factor)
        return nn.functional.cross_entropy(pred, smoothed)


class NpuDropPath(nn.Module):
    """Stochastic depth: in training, zeroes whole samples and rescales the others.

    Args:
        drop_prob (float, optional): the probability that a sample is zeroed. Default: 0.
    """

    def __init__(self, drop_prob: float | None = None) -> None:
        super().__init__()
        self.drop_prob = drop_prob or 0.0

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layer to a tensor whose first dimension is the batch."""
        keep = x.new_ones(len(x), *[1] * (x.ndim - 1))
        return x * nn.functional.dropout(keep, self.drop_prob, self.training)


class NpuCachedDropout(nn.Dropout):
    """`torch.nn.Dropout` with the vendor's signature. It caches no masks.

    Args:
        p (float): the probability that an element is zeroed.
        module_name (str, optional): a label, which is only stored.
    """

    def __init__(self, p: float, module_name: str | None = None) -> None:
        super().__init__(p)
        self.module_name = module_name

    @classmethod
    def enable_dropout_ensemble(cls, model: nn.Module) -> None:
        """Do nothing: this layer draws its own masks, while the vendor's needs this call first."""


NpuFairseqDropout = NpuCachedDropout


class MultiheadAttention(nn.Module):
    """fairseq's multi-head attention, on inputs of shape [batch * tokens, features].

    Args:
        embed_dim (int): the features of the query and the output.
        num_heads (int): the number of heads, which must divide `embed_dim`.
        kdim, vdim (int, optional): the features of the key and the value. Default: `embed_dim`.
        dropout (float): the dropout probability of the attention weights, in training.
        bias (bool): whether the projections have biases.
        self_attention (bool): use the query as the key and the value too.
        encoder_decoder_attention (bool): use the key as the value too.
        add_bias_kv, add_zero_attn, q_noise: not supported. Setting one raises NotImplementedError.
        qn_block_size (int): unused, since it applies only with `q_noise`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        kdim: int | None = None,
        vdim: int | None = None,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        self_attention: bool = False,
        encoder_decoder_attention: bool = False,
        q_noise: float = 0.0,
        qn_block_size: int = 8,
    ) -> None:
        super().__init__()
        if add_bias_kv or add_zero_attn or q_noise:
            raise NotImplementedError(
                "MultiheadAttention does not support add_bias_kv, add_zero_attn or q_noise"
            )
        if num_heads <= 0 or embed_dim % num_heads:
            raise ValueError(f"embed_dim {embed_dim} cannot be divided among {num_heads} heads")
        if self_attention and {kdim, vdim} - {None, embed_dim}:
            raise ValueError("Self-attention needs kdim and vdim to equal embed_dim")
        self.num_heads, self.dropout = num_heads, dropout
        self.self_attention = self_attention
        self.encoder_decoder_attention = encoder_decoder_attention
        self.k_proj = nn.Linear(kdim or embed_dim, embed_dim, bias)
        self.v_proj = nn.Linear(vdim or embed_dim, embed_dim, bias)
        self.q_proj = nn.Linear(embed_dim, embed_dim, bias)
        self.out_proj = nn.Linear(embed_dim, embed_dim, bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None,
        value: Tensor | None,
        bsz: int,
        tgt_len: int,
        s_len: int,
        key_padding_mask: Tensor | None = None,
    ) -> tuple[Tensor, None]:
        """Compute the attention.

        Args:
            query (Tensor): of shape [bsz * tgt_len, embed_dim].
            key, value (Tensor or None): of shapes [bsz * s_len, kdim] and [bsz * s_len, vdim].
            bsz, tgt_len, s_len (int): the batch size, and the lengths of the query and the key.
            key_padding_mask (Tensor, optional): added to the scores, so it must broadcast to [bsz,
                num_heads, tgt_len, s_len].

        Returns:
            The output, of shape [bsz * tgt_len, embed_dim], and None in place of the weights.
        """

        def heads(x: Tensor, length: int) -> Tensor:
            return x.view(bsz, length, self.num_heads, -1).transpose(1, 2)

        if self.self_attention:
            key, value, s_len = query, query, tgt_len
        elif self.encoder_decoder_attention:
            value = key
        out = nn.functional.scaled_dot_product_attention(
            heads(self.q_proj(query), tgt_len),
            heads(self.k_proj(key), s_len),
            heads(self.v_proj(value), s_len),
            None if key_padding_mask is None else key_padding_mask.to(query.dtype),
            self.dropout * self.training,
        )
        return self.out_proj(out.transpose(1, 2).reshape(bsz * tgt_len, -1)), None


class Prefetcher:
    """Copies a loader's next batch to the NPU on a side stream while the current one is in use.

    Args:
        loader (iterable): yields (input, target) pairs of tensors.
        stream (torch.npu.Stream, optional): the stream for the copies. Default: a new one.

    Example:
        >>> prefetcher = Prefetcher([(torch.ones(2), torch.zeros(2))])
        >>> inputs, target = prefetcher.next()
        >>> prefetcher.next()
        (None, None)
    """

    def __init__(self, loader: Iterable[Any], stream: Any = None) -> None:
        self.loader, self.stream = iter(loader), stream or streams.Stream()
        self.preload()

    def preload(self) -> None:
        """Start copying the loader's next batch. The constructor and `next` call this."""
        with streams.stream(self.stream):
            self._batch = [part.npu(non_blocking=True) for part in next(self.loader, ())]

    def next(self) -> tuple[Tensor | None, ...]:
        """Return the next batch, ready for the current stream, or (None, None) after the last."""
        batch, current = self._batch, streams.current_stream()
        current.wait_stream(self.stream)
        for part in batch:
            part.record_stream(current)
        self.preload()
        return tuple(batch) or (None, None)
