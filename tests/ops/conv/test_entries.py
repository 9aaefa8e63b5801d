"""The flaws of CANN's interpolation and pooling entries, and the adapter on the 310P."""

import ctypes
from ctypes import byref, c_bool, c_double, c_int8, c_int64, c_uint64, c_void_p

import pytest
import torch
import torch.nn.functional as F

from torch_npu import _C

pytestmark = pytest.mark.emulator

NCHW, NHWC, NCL = 0, 1, 47
DTYPES = {torch.float32: 0, torch.float16: 1, torch.float64: 11}


def run_entry(name, tag, *arguments):
    """Run an entry on tensors of the format `tag`, and return the status of its first phase."""
    cann = ctypes.CDLL(_C.cann_home() + "/lib64/libopapi.so")
    cann.aclCreateTensor.restype = cann.aclCreateIntArray.restype = c_void_p

    def integers(values):
        return (c_int64 * len(values))(*values), c_uint64(len(values))

    def convert(value):
        if isinstance(value, tuple):
            return c_void_p(cann.aclCreateIntArray(*integers(value)))
        if not isinstance(value, torch.Tensor):
            return value
        layout = (DTYPES[value.dtype], None, c_int64(0), tag, *integers([value.numel()]))
        return c_void_p(
            cann.aclCreateTensor(*integers(value.shape), *layout, c_void_p(value.data_ptr()))
        )

    size, executor = c_uint64(), c_void_p()
    first_phase = getattr(cann, f"aclnn{name}GetWorkspaceSize")
    status = first_phase(*map(convert, arguments), byref(size), byref(executor))
    if status == 0:
        workspace = torch.empty(size.value, dtype=torch.uint8, device="npu")
        torch.npu.synchronize()
        second_phase = getattr(cann, f"aclnn{name}")
        assert second_phase(c_void_p(workspace.data_ptr()), size, executor, None) == 0
        torch.npu.synchronize()
    return status


def test_linear_interpolation_refuses_a_scale_of_zero():
    x, out = torch.ones(1, 1, 4, device="npu"), torch.empty(1, 1, 8, device="npu")
    statuses = [
        run_entry("UpsampleLinear1d", NCL, x, (8,), c_bool(False), c_double(scale), out)
        for scale in (0, -1, 2)
    ]
    assert statuses == [161002, 0, 0]


def test_bilinear_float64_needs_channels_last_and_ignores_the_scales():
    x = torch.randn(1, 5, 3, 2, dtype=torch.float64)
    out = torch.empty(1, 8, 5, 2, dtype=torch.float64, device="npu")
    arguments = (x.npu(), (8, 5), c_bool(False), c_double(1.7), c_double(1.7), out)
    assert run_entry("UpsampleBilinear2d", NCHW, *arguments) == 161002
    assert run_entry("UpsampleBilinear2d", NHWC, *arguments) == 0
    want = F.interpolate(x.movedim(-1, 1), (8, 5), mode="bilinear").movedim(1, -1)
    torch.testing.assert_close(out.cpu(), want)


def test_an_average_without_padding_sums_in_float16():
    x = torch.full((1, 1, 4, 4), 30000, dtype=torch.float16, device="npu")
    out = x.new_empty(1, 1, 2, 2)
    options = (c_bool(False), c_bool(False), c_int64(0), c_int8(0))
    assert run_entry("AvgPool2d", NCHW, x, (2, 2), (2, 2), (0, 0), *options, out) == 0
    assert out.isinf().all()


def test_the_310p_gives_the_cpus_results(run_python):
    def script():
        import torch.nn.functional as F

        def check(function, dtype=torch.float32, tolerance=1e-5):
            x = torch.randn(1, 2, 6, 6).to(dtype)
            results = []
            for t in (x.npu().requires_grad_(), x.requires_grad_()):
                y = function(t)
                results.append((y.cpu(), torch.autograd.grad(y, t, y)[0].cpu()))
            torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)

        grid = torch.rand(1, 3, 3, 2)
        check(lambda t: F.interpolate(t, scale_factor=1.75, mode="bilinear"))
        check(lambda t: F.interpolate(t, (6, 6), mode="bilinear"))
        check(lambda t: F.interpolate(t, (4, 9), mode="bicubic", antialias=True))
        check(lambda t: F.interpolate(t, (4, 9), mode="nearest-exact"))
        check(lambda t: F.max_pool2d(t, 3, 2, 1))
        check(lambda t: F.avg_pool2d(t, 3, 2, ceil_mode=True), torch.float16, 5e-3)
        check(lambda t: F.adaptive_avg_pool2d(t, 4))
        check(lambda t: F.grid_sample(t, grid.to(t.device), align_corners=False))

    run_python(script, NPU_EMU_CHIP="Ascend310P3")
