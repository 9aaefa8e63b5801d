"""Makes a FRACTAL_NZ weight in a way that works under both adapters.

The vendor's npu_format_cast needs an entry or a legacy operator that the emulator lacks.
"""

import ctypes

import torch
import torch.nn.functional as F

import torch_npu

FRACTAL_NZ = 29
HOST_TO_DEVICE = 1
STRIP_BYTES, BLOCK_ROWS = 32, 16


def fractal(weight: torch.Tensor) -> torch.Tensor:
    """Return a device tensor with the values of a weight whose elements have one or two bytes."""
    torch_npu.npu.config.allow_internal_format = True
    held: torch.Tensor = torch_npu.empty_with_format(
        weight.shape, dtype=weight.dtype, device="npu", acl_format=FRACTAL_NZ
    )
    torch_npu.npu.config.allow_internal_format = False
    rows = weight.detach().cpu().contiguous().view(torch.uint8)
    rows = F.pad(rows, (0, -rows.shape[-1] % STRIP_BYTES, 0, -rows.shape[-2] % BLOCK_ROWS))
    strips = rows.unflatten(-1, (-1, STRIP_BYTES)).transpose(-3, -2).contiguous()
    target, source = ctypes.c_void_p(held.data_ptr()), ctypes.c_void_p(strips.data_ptr())
    size = ctypes.c_size_t(strips.numel())
    torch_npu.npu.synchronize()
    status = ctypes.CDLL("libascendcl.so").aclrtMemcpy(target, size, source, size, HOST_TO_DEVICE)
    assert status == 0
    return held
