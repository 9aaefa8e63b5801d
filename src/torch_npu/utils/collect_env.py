"""What a bug report needs to say about the installation. Run it with `python -m`."""

from torch.utils import collect_env

import torch_npu
from torch_npu import npu


def get_cann_version() -> str:
    return npu.utils.get_cann_version() if npu.is_available() else "not known"


def get_torch_npu_version() -> str:
    return str(torch_npu.__version__)


def get_pretty_env_info() -> str:
    lines = [f"torch_npu version: {get_torch_npu_version()}", f"CANN version: {get_cann_version()}"]
    if npu.is_available():
        place = "the emulator" if npu.is_emulated() else "a card"
        lines.append(f"NPUs: {npu.device_count()} x {npu.get_device_name()}, on {place}")
    return "\n".join([*lines, "", collect_env.get_pretty_env_info()])


def main() -> None:
    print(get_pretty_env_info())


if __name__ == "__main__":
    main()
