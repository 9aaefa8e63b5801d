from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class LabelSmoothingCrossEntropy(nn.Module):
    """The right class gets 1 - smooth_factor, and the others share the rest."""

    def __init__(self, num_classes: int = 1000, smooth_factor: float = 0.0) -> None:
        super().__init__()
        self.num_classes, self.smooth_factor = num_classes, smooth_factor

    def forward(self, pred: Tensor, target: Tensor) -> Tensor:
        wanted = pred.new_full(
            (len(pred), self.num_classes), self.smooth_factor / (self.num_classes - 1)
        )
        wanted.scatter_(1, target.long().unsqueeze(1), 1 - self.smooth_factor)
        return nn.functional.cross_entropy(pred, wanted)


class NpuDropPath(nn.Module):
    """Stochastic depth: drops whole samples."""

    def __init__(self, drop_prob: float | None = None) -> None:
        super().__init__()
        self.drop_prob = drop_prob or 0.0

    def forward(self, x: Tensor) -> Tensor:
        gates = x.new_ones(len(x), *[1] * (x.ndim - 1))
        return x * nn.functional.dropout(gates, self.drop_prob, self.training)


class NpuCachedDropout(nn.Dropout):
    def __init__(self, p: float, module_name: str | None = None) -> None:
        super().__init__(p)
        self.module_name = module_name

    @classmethod
    def enable_dropout_ensemble(cls, model: nn.Module) -> None:
        """The vendor's layer needs this call before it can run. This one draws its own masks."""


NpuFairseqDropout = NpuCachedDropout


class MultiheadAttention(nn.Module):
    """fairseq's, on inputs of [batch * tokens, width], with a mask that is added to the scores."""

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
    """Uploads the loader's next (input, target) on another stream. At the end both are None."""

    def __init__(self, loader: Iterable[Any], stream: Any = None) -> None:
        self._npu = torch.get_device_module("npu")
        self.loader, self.stream = iter(loader), stream or self._npu.Stream()
        self.preload()

    def preload(self) -> None:
        with self._npu.stream(self.stream):
            self._batch = [part.npu(non_blocking=True) for part in next(self.loader, ())]

    def next(self) -> tuple[Tensor | None, ...]:
        batch, current = self._batch, self._npu.current_stream()
        current.wait_stream(self.stream)
        for part in batch:
            part.record_stream(current)
        self.preload()
        return tuple(batch) or (None, None)
