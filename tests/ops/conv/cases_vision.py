"""Cases for deformable convolution and RoI align."""

import itertools
import math

import torch
import torch.nn.functional as F

from tests.ops.harness import case, learned, randn, refuses


def bilinear(image, x, y):
    """[C, H, W] at one point, with zeros around it."""
    columns, rows = (torch.arange(image.shape[dim]).double() for dim in (2, 1))
    return (1 - (rows - y).abs()).relu() @ image @ (1 - (columns - x).abs()).relu()


WINDOW = {
    "kernel_size": [2, 2],
    "stride": [1, 1, 2, 1],
    "padding": [1, 0, 0, 1],
    "dilation": [1, 1, 1, 2],
}


@case(
    "npu_deformable_conv2d",
    input=learned(1, 2, 4, 4),
    weight=learned(2, 2, 2, 2),
    offset=learned(1, 8, 2, 3),
    bias=None,
    **WINDOW,
    modulated=False,
)
@case(
    "npu_deformable_conv2d",
    input=learned(2, 4, 4, 4),
    weight=learned(2, 2, 2, 2),
    offset=learned(2, 24, 2, 3),
    bias=learned(2),
    **WINDOW,
    groups=2,
    deformable_groups=2,
)
def deformable_conv2d(
    input,
    weight,
    offset,
    bias,
    kernel_size,
    stride,
    padding,
    dilation,
    groups=1,
    deformable_groups=1,
    modulated=True,
):
    shifts = offset.unflatten(1, (-1, deformable_groups, 2, 2))
    patches = input.new_zeros(len(input), deformable_groups, 2, 4, 6)
    for n, g, i, j, p, q in itertools.product(
        *map(range, (len(input), deformable_groups, 2, 3, 2, 2))
    ):
        dx, dy, *gain = shifts[n, :, g, p, q, i, j]
        x = j * stride[3] + q * dilation[3] - padding[2] + dx
        y = i * stride[2] + p * dilation[2] - padding[0] + dy
        patches[n, g, :, 2 * i + p, 2 * j + q] = bilinear(
            input[n, 2 * g : 2 * g + 2], x, y
        ) * math.prod(gain)
    return F.conv2d(
        patches.flatten(1, 2), weight, bias, kernel_size, groups=groups
    ), patches.flatten(1, 2)


REGIONS = {
    "self": learned(2, 3, 6, 7),
    "rois": torch.tensor([[1, 1.2, 2, 11, 9], [0, -5, -3, 4.4, 17]]),
    "spatial_scale": 0.5,
    "pooled_height": 2,
    "pooled_width": 3,
}


@case("npu_roi_align", **REGIONS, sample_num=0, roi_end_mode=3)
@case("npu_roi_align", **REGIONS, sample_num=2, roi_end_mode=0)
def roi_align(self, rois, spatial_scale, pooled_height, pooled_width, sample_num, roi_end_mode):
    def points(start, end, bins, index):
        size = (end - start) / bins
        count = sample_num or math.ceil(size)
        return [start + (index + (k + 0.5) / count) * size for k in range(count)]

    out = self.new_zeros(len(rois), 3, pooled_height, pooled_width)
    for r, i, j in itertools.product(*map(range, (len(rois), pooled_height, pooled_width))):
        x0, y0, x1, y1 = (rois[r, 1:] * spatial_scale - 0.5 * (roi_end_mode == 3)).tolist()
        samples = list(
            itertools.product(points(x0, x1, pooled_width, j), points(y0, y1, pooled_height, i))
        )
        for x, y in samples:
            if -1 <= x <= 7 and -1 <= y <= 6:
                value = bilinear(self[int(rois[r, 0])], min(max(x, 0), 6), min(max(y, 0), 5))
                out[r, :, i, j] += value / len(samples)
    return out


refuses("npu_roi_align", "must be 0, 1 or 3", **REGIONS, sample_num=2, roi_end_mode=2)
refuses(
    "npu_deformable_conv2d",
    "offset has the shape",
    input=randn(1, 2, 4, 4),
    weight=randn(2, 2, 2, 2),
    offset=randn(1, 8, 2, 3),
    bias=None,
    **WINDOW,
)
