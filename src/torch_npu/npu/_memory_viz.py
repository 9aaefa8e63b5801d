"""The vendor's name for PyTorch's tools for snapshots, which read ours as they are."""

import runpy
from typing import Any

from torch.cuda import _memory_viz


def __getattr__(name: str) -> Any:
    return getattr(_memory_viz, name)


if __name__ == "__main__":
    runpy.run_path(_memory_viz.__file__, run_name="__main__")
