"""The parts of transfer_to_npu. Importing them changes nothing until `install` is called."""

from torch_npu.contrib._transfer import (
    cuda_module,
    cudart,
    devices,
    distributed,
    libraries,
    precision,
    profiling,
    unsupported,
)


def install() -> None:
    """Patch torch, without loading CANN: the script may still choose the visible devices."""
    devices.install()
    cuda_module.install()
    cudart.install()
    unsupported.install()
    precision.install()
    distributed.install()
    profiling.install()
    libraries.install()
