"""`check` names the CUDA calls that only our transfer_to_npu maps."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from torch_npu._debug.check import transfer_gaps

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.emulator

PROGRAM = """\
import torch
x = torch.ones(4, device="cuda")
torch.cuda.nvtx.range_push("a")  # fails
def compiled(x):
    torch.cuda.nvtx.mark("b")  # fails
    return x + 1
torch.compile(compiled, backend="eager")(x)
try:
    torch.cuda.cudart()  # advice
except Exception:
    pass
print(torch.cuda.get_device_capability())  # advice
assert torch.cuda.get_device_capability() >= (7, 0)  # fails
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cuda.matmul.allow_tf32 = True  # advice
torch.cuda.synchronize(), torch.cuda.max_memory_allocated(), torch.cuda.get_device_name(0)
import torch.cuda.comm
torch.cuda.comm.broadcast(x, [0])
torch.nn.DataParallel(torch.nn.Linear(4, 1))  # fails
"""


def test_only_the_scripts_own_calls_of_gaps_are_reported(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [Path(sys.executable).with_name("torch-npu"), "check", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stdout + done.stderr
    findings = json.loads((tmp_path / "npu-check/report.json").read_text())["findings"]
    found = sorted((row for row in findings if row["kind"] == "cuda"), key=lambda row: row["line"])
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(number, line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert [(row["line"], row["severity"]) for row in found] == expected
    assert "mstx" in found[0]["advice"]


def test_each_probe_works_here_and_announces_its_name(run_python):
    root, table = str(ROOT), str(transfer_gaps.TABLE)

    def script():
        sys.path.insert(0, root)
        from torch_npu._core import transfer_calls
        from vendor_check.transfer_probes import PROBES, outcome

        assert set(json.loads(Path(table).read_text())["gaps"]) <= set(PROBES)
        announced = []
        transfer_calls.listeners.append(announced.append)
        for name, program in PROBES.items():
            announced.clear()
            assert outcome(program) is None, (name, outcome(program))
            assert name in announced and set(announced) <= set(PROBES), (name, announced)

    run_python(script, TORCH_TRANSFER_TO_NPU=1)
