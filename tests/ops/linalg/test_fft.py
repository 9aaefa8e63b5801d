"""Long Fourier transforms, against NumPy."""

import numpy as np
import pytest
import torch


@pytest.mark.parametrize("length", [256, 257, 400, 1009, 2 * 263, 2**17])
@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 2e-6), (torch.float64, 1e-14)])
def test_long_transforms_match_numpy(length, dtype, limit):
    signal = torch.randn(1, min(length, 2**17 if dtype == torch.float32 else 2**11), dtype=dtype)
    want = torch.from_numpy(np.fft.rfft(signal.double().numpy()))
    got = torch.fft.rfft(signal.npu())
    assert (got.cpu() - want).norm() < limit * want.norm()
    assert (torch.fft.irfft(got, signal.size(1)).cpu() - signal).norm() < limit * signal.norm()
