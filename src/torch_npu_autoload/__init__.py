"""The entry point that `import torch` calls, which decides whether to import torch_npu.

It is a separate package because importing torch_npu always registers the device.
"""

import sys
import warnings
from glob import glob

from torch_npu_autoload.settings import runtime_setting


def _has_working_gpu() -> bool:
    import torch

    # Counting does not initialize the GPU, so the process can still fork.
    return torch.cuda.device_count() > 0 or torch.xpu.device_count() > 0


def _is_wanted() -> bool:
    import torch

    if runtime_setting() == "auto" and not glob("/dev/davinci*"):
        # An emulator must not displace real hardware as PyTorch's accelerator.
        name_is_free = torch._C._get_privateuse1_backend_name() == "privateuseone"
        return name_is_free and not _has_working_gpu()
    return runtime_setting() != "off"


def autoload() -> None:
    """Import torch_npu if it is wanted. A failure only warns, so that torch itself stays usable."""
    try:
        if "torch_npu" not in sys.modules and _is_wanted():
            import torch_npu  # noqa: F401
    except Exception as error:
        message = f"torch_npu was not loaded: {error}"
        try:
            warnings.warn(message, stacklevel=1)
        except UserWarning:  # The program has turned warnings into errors.
            print(message, file=sys.stderr)
