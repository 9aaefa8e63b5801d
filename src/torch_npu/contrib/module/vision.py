"""Layers of vision models: channel shuffling, YOLOv5's stem and pooling over regions."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.common_types import _size_2_t
from torch.nn.modules.utils import _pair


class ChannelShuffle(nn.Module):
    """ShuffleNet's channel shuffle, applied to the concatenation of two tensors.

    Args:
        in_channels (int): the channels of both inputs together.
        groups (int): the number of groups whose channels are interleaved.
        split_shuffle (bool): whether to split the output into two halves again.
    """

    def __init__(self, in_channels: int, groups: int = 2, split_shuffle: bool = True) -> None:
        super().__init__()
        self.in_channels, self.groups, self.split_shuffle = in_channels, groups, split_shuffle

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Shuffle two inputs of shape [batch, channels, ...]. Return two halves, or one tensor."""
        joined = torch.cat([x1, x2], 1)
        if joined.shape[1] != self.in_channels:
            raise ValueError(f"The inputs have {joined.shape[1]} channels, not {self.in_channels}")
        mixed: Tensor = joined.unflatten(1, (self.groups, -1)).transpose(1, 2).flatten(1, 2)
        return mixed.chunk(2, 1) if self.split_shuffle else mixed


class Focus(nn.Module):
    """YOLOv5's stem: moves each 2x2 block of pixels into channels, then convolves and normalizes.

    Args:
        c1, c2 (int): the input and output channels.
        k, s (int): the convolution's kernel size and stride.
        p (int, optional): its padding. Default: `k // 2`.
        g (int): its groups.
        act (bool): whether a leaky ReLU with slope 0.1 follows the batch norm.
    """

    def __init__(
        self,
        c1: int,
        c2: int,
        k: int = 1,
        s: int = 1,
        p: int | None = None,
        g: int = 1,
        act: bool = True,
    ) -> None:
        super().__init__()
        layers = OrderedDict[str, nn.Module](
            conv=nn.Conv2d(4 * c1, c2, k, s, k // 2 if p is None else p, groups=g, bias=False),
            bn=nn.BatchNorm2d(c2),
            act=nn.LeakyReLU(0.1) if act else nn.Identity(),
        )
        self.conv = nn.Sequential(layers)

    def forward(self, x: Tensor) -> Any:
        """Apply the layer to images of shape [batch, c1, height, width], with even sides."""
        return self.conv(torch.cat([x[..., i::2, j::2] for j in (0, 1) for i in (0, 1)], 1))


class ROIAlign(nn.Module):
    """Mask R-CNN's RoIAlign, computed by `torch_npu.npu_roi_align`.

    Args:
        output_size (int or pair of ints): the height and width of each region's output.
        spatial_scale (float): converts the regions' coordinates to those of the feature map.
        sampling_ratio (int): the samples along each side of a bin, or 0 to adapt them to its size.
        aligned (bool): whether to shift the coordinates by half a pixel, as Detectron2 does.
    """

    def __init__(
        self,
        output_size: _size_2_t,
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = True,
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = _pair(output_size), spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input_tensor: Tensor, rois: Tensor) -> Any:
        """Pool regions of a feature map.

        Args:
            input_tensor (Tensor): of shape [batch, channels, height, width].
            rois (Tensor): of shape [regions, 5]. A row is (image index, x0, y0, x1, y1).

        Returns:
            A tensor of shape [regions, channels, *output_size].
        """
        return torch.ops.npu.npu_roi_align(
            input_tensor,
            rois,
            self.spatial_scale,
            *self.output_size,
            self.sampling_ratio,
            3 if self.aligned else 0,
        )


class PSROIPool(nn.Module):
    """R-FCN's position-sensitive average pooling over regions.

    Args:
        pooled_height, pooled_width, group_size (int): the bins along each side of a region. All
            three must be equal.
        spatial_scale (float): converts the regions' coordinates to those of the feature map.
        output_dim (int): the number of output channels.
    """

    def __init__(
        self,
        pooled_height: int = 7,
        pooled_width: int = 7,
        spatial_scale: float = 1 / 16,
        group_size: int = 7,
        output_dim: int = 22,
    ) -> None:
        super().__init__()
        if not pooled_height == pooled_width == group_size:
            raise ValueError("pooled_height, pooled_width and group_size must be equal")
        self.spatial_scale, self.group_size, self.output_dim = spatial_scale, group_size, output_dim

    def _bin_weights(self, first: Tensor, last: Tensor, size: int) -> Tensor:
        """Return the weight of each pixel in each bin, along one axis."""
        start, end = (
            (edge + 0.5).floor()[..., None] * self.spatial_scale for edge in (first, last + 1)
        )
        steps = torch.arange(self.group_size + 1, device=first.device) / self.group_size
        edges = (start + (end - start).clamp_min(0.1) * steps)[..., None]
        pixels = torch.arange(size, device=first.device)
        inside = (pixels >= edges[:, :, :-1].floor()) & (pixels < edges[:, :, 1:].ceil())
        return inside / inside.sum(-1, keepdim=True).clamp_min(1)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        """Pool regions of a feature map.

        Args:
            features (Tensor): of shape [batch, output_dim * group_size ** 2, height, width].
            rois (Tensor): of shape [batch, 5, regions]. Along the middle dimension lie the image's
                index, x0, y0, x1 and y1. `rois[n]` must hold the regions of image n.

        Returns:
            A tensor of shape [batch * regions, output_dim, group_size, group_size].
        """
        image, x0, y0, x1, y1 = rois.float().unbind(1)
        if (image != torch.arange(len(features), device=image.device)[:, None]).any():
            raise ValueError("rois[n] must hold the regions of image n")
        maps = features.unflatten(1, (self.output_dim, self.group_size, self.group_size))
        rows = self._bin_weights(y0, y1, features.shape[2]).to(features.dtype)
        columns = self._bin_weights(x0, x1, features.shape[3]).to(features.dtype)
        strips = torch.einsum("ndijhw,nrih->nrdijw", maps, rows)
        return torch.einsum("nrdijw,nrjw->nrdij", strips, columns).flatten(0, 1)
