"""What can be recorded."""

from torch._C._profiler import ProfilerActivity as TorchActivity


class ProfilerActivity:
    """These are torch's own values, so either profiler takes them."""

    CPU = TorchActivity.CPU
    NPU = TorchActivity.PrivateUse1


def supported_activities() -> set[TorchActivity]:
    return {ProfilerActivity.CPU, ProfilerActivity.NPU}
