"""Loads torch, torch_npu and CANN in turn, writing each fact at once in case of a crash."""

import json
import runpy
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path


def _record(**facts: object) -> None:
    with open(sys.argv[1], "a") as notes:
        print(json.dumps(facts), file=notes)


def _record_build() -> None:
    """Record the torch version that torch_npu was built for, without importing the package."""
    spec = find_spec("torch_npu")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, "_built_for.py")).exists():
            _record(built_for=runpy.run_path(str(path))["TORCH"])


def _test_operator() -> None:
    import torch

    # Small integers are exact on every chip.
    matrix = (torch.arange(256).reshape(16, 16) % 5).half()
    on_device = matrix.to("npu:0")
    if not torch.equal(
        (on_device @ on_device + 1).cpu(), (matrix.long() @ matrix.long() + 1).half()
    ):
        raise RuntimeError("A matmul on npu:0 differs from the CPU's.")


def _run_stages() -> None:
    _record_build()
    _record(stage="torch")
    import torch

    _record(torch=torch.__version__, stage="torch_npu")
    import torch_npu
    from torch_npu import _C

    _record(package_folder=str(Path(torch_npu.__file__).parent), stage="CANN")
    _record(emulated=_C.is_emulated(), cann=_C.cann_version(), cann_home=_C.cann_home())
    _record(stage="device")
    _C.check_device_index(0)
    _record(chip=torch_npu.npu.get_device_name(0), devices=torch_npu.npu.device_count())
    _record(stage="operator")
    _test_operator()
    _record(finished=True)


if __name__ == "__main__":
    try:
        _run_stages()
    except Exception as error:
        traceback.print_exc()
        message = str(error).partition("\nException raised from")[0]
        _record(error=f"{type(error).__name__}: {message}")
