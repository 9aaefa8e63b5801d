"""The HTML output of export_memory_timeline. Torch's version needs CUDA for its title."""

import html
from itertools import accumulate
from pathlib import Path

from torch.profiler._memory_profiler import _CATEGORY_TO_COLORS

_WIDTH, _HEIGHT = 1000, 400


def write_page(path: Path, times: list[int], sizes: list[list[int]], title: str) -> None:
    """Write a stacked chart of memory use.

    `times` are in microseconds. For each, `sizes` has a zero and then the bytes of each category.
    """
    if not times:
        raise ValueError(f"The recording holds no memory of {title}.")
    tops = [list(accumulate(row)) for row in sizes]
    peak, length = max(row[-1] for row in tops), times[-1] - times[0]
    xs = [(time - times[0]) * _WIDTH / max(length, 1) for time in times]
    areas, legend = [], []
    for index, (category, colour) in enumerate(_CATEGORY_TO_COLORS.items(), start=1):
        steps = "".join(
            f"H{x:.1f}V{_HEIGHT * (1 - row[index] / max(peak, 1)):.1f}"
            for x, row in zip(xs, tops, strict=True)
        )
        areas.append(f'<path fill="{colour}" d="M0 {_HEIGHT}{steps}H{_WIDTH}V{_HEIGHT}Z"/>')
        name = category.name if category else "UNKNOWN"
        category_peak = max(row[index] for row in sizes) / 2**20
        legend.append(
            f'<li><span style="color:{colour}">■</span> {name}: up to {category_peak:.2f} MiB'
        )
    path.write_text(
        '<!doctype html><meta charset="utf-8"><title>Memory timeline</title>'
        f'<body style="font-family:sans-serif"><h1>Memory of {html.escape(title)}</h1>'
        f"<p>The peak is {peak / 2**20:.2f} MiB. The chart spans {length / 1000:.1f} ms.</p>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(reversed(areas))}</svg>'
        f'<ul style="list-style:none">{"".join(legend)}</ul>',
        encoding="utf-8",
    )
