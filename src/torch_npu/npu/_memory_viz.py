"""The vendor's alias of `torch.cuda._memory_viz`, which reads NPU snapshots unchanged."""

import runpy
from typing import Any

from torch.cuda import _memory_viz


def __getattr__(name: str) -> Any:
    return getattr(_memory_viz, name)


if __name__ == "__main__":
    runpy.run_path(_memory_viz.__file__, run_name="__main__")
