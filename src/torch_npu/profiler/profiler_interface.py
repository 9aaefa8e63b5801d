"""The activities that the profiler can record."""

from torch._C._profiler import ProfilerActivity as TorchActivity


class ProfilerActivity:
    """What to record: `CPU` for operators on the host, and `NPU` for work on the device.

    The values are PyTorch's own, so `torch.profiler` accepts them too.
    """

    CPU = TorchActivity.CPU
    NPU = TorchActivity.PrivateUse1


def supported_activities() -> set[TorchActivity]:
    """Return the activities that can be recorded: `ProfilerActivity.CPU` and `NPU`."""
    return {ProfilerActivity.CPU, ProfilerActivity.NPU}
