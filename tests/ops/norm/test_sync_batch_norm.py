"""The operators that SyncBatchNorm calls, in one process."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import assert_matches


def test_the_steps_of_sync_batch_norm_make_a_batch_norm():
    x, weight, bias, grad = (
        torch.randn(6, 3, 4),
        torch.randn(3),
        torch.randn(3),
        torch.randn(6, 3, 4),
    )
    leaves, running = (
        [t.requires_grad_() for t in (x, weight, bias)],
        [torch.zeros(3), torch.ones(3)],
    )
    on_device = [t.npu() for t in running]
    want = F.batch_norm(x, *running, weight, bias, training=True)
    x, weight, bias = (t.detach().npu() for t in leaves)
    means, invstds = map(
        torch.stack, zip(*(torch.batch_norm_stats(part, 1e-5) for part in x.split(4)), strict=True)
    )
    counts = x.new_tensor([16, 8])
    stats = torch.batch_norm_gather_stats_with_counts(
        x, means, invstds, *on_device, 0.1, 1e-5, counts
    )
    assert_matches(
        [torch.batch_norm_elemt(x, weight, bias, *stats, 1e-5), on_device], [want, running]
    )
    *sums, for_weight, for_bias = torch.batch_norm_backward_reduce(
        grad.npu(), x, *stats, weight, True, True, True
    )
    for_input = torch.batch_norm_backward_elemt(grad.npu(), x, *stats, weight, *sums, counts.int())
    assert_matches([for_input, for_weight, for_bias], torch.autograd.grad(want, leaves, grad))


@pytest.mark.emulator
def test_the_950_gathers_statistics_of_half_inputs(run_python):
    def script():
        x = torch.randn(4, 3, 5).half()
        mean, invstd = torch.batch_norm_stats(x.npu(), 1e-5)
        want = x.float().mean((0, 2))
        for running in ([None, None], [torch.zeros(3).half().npu(), torch.ones(3).half().npu()]):
            got, _ = torch.batch_norm_gather_stats(
                x.npu(), mean[None], invstd[None], *running, 0.5, 1e-5, 20
            )
            torch.testing.assert_close(got.cpu(), want)
        torch.testing.assert_close(running[0].cpu(), (want / 2).half())

    run_python(script, NPU_EMU_CHIP="Ascend950DT")
