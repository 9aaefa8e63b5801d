"""Asks the emulator which chip its settings select, without the cost of importing torch."""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from torch_npu_tools.check.errors import CannotCheck
from torch_npu_tools.check.execution import prepend
from torch_npu_tools.check.report import Row

# The emulator reads its settings once, so each query needs a process of its own.
_QUERY = """
import sys
sys.path.insert(0, sys.argv[1])
import acl

def checked(value, status):
    return sys.exit(acl.get_recent_err_msg() or f"status {status}") if status else value

devices = checked(*acl.rt.get_device_count())
checked(None, acl.rt.set_device(0))
HBM = 1
print(acl.get_soc_name(), checked(*acl.rt.get_mem_info(HBM)[1:]), devices)
"""


def emulator_home() -> Path:
    """Return the emulator's folder, which an editable install keeps away from the sources."""
    return Path(str(distribution("torch-npu").locate_file("torch_npu/emulator")))


def query(environment: dict[str, str]) -> Row:
    """Return the `chip`, its `capacity` and the number of `devices` under these settings."""
    command = [sys.executable, "-ISc", _QUERY, str(emulator_home() / "python" / "site-packages")]
    environment = prepend(environment, "LD_LIBRARY_PATH", emulator_home() / "lib64")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise CannotCheck(reason or "the emulator crashed. Run `torch-npu doctor`.")
    name, capacity, devices = done.stdout.split()[-3:]
    return {"chip": name, "capacity": int(capacity), "devices": int(devices)}
