"""Indexing refuses the same overlaps and scalars as the CPU."""

import pytest
import torch


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("without overflow", lambda t, i: t.index_fill_(0, i, 1e9)),
        ("single memory location", lambda t, i: torch.index_select(t[:3], 0, i, out=t[1:])),
        ("single memory location", lambda t, i: torch.scatter(t[:3], 0, i, 2, out=t[1:])),
        ("single memory location", lambda t, i: torch.take(t[:3], i, out=t[1:])),
        ("single memory location", lambda t, i: torch.masked_select(t[:3], i >= 0, out=t[1:])),
        ("out of (range|DATA bounds)", lambda t, i: t.new_ones(2, 0).index_select(0, i)),
    ],
)
def test_a_bad_call_is_refused(message, call, device):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(4, dtype=torch.half, device=device), torch.arange(3, device=device))
        torch.npu.synchronize()
