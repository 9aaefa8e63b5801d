"""Runs a program on the emulator under either adapter."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run_on_emulator(python: str, *arguments: str, **settings: str) -> str:
    """Return the program's output. Both adapters find the emulator as they would a real CANN."""
    from torch_npu import _C

    strict = {
        "TORCH_NPU_RUNTIME": "cann",
        # A fallback to the CPU or to the vendor's legacy operators would bypass the emulator.
        "TORCH_NPU_FALLBACK_CPU_DISABLE": "1",
        "ACL_OP_INIT_MODE": "2",
    }
    script = str(Path(_C.emulator_home(), "set_env.sh"))
    done = subprocess.run(
        ["bash", "-c", 'source "$0" && exec "$@"', script, python, *arguments],
        env=os.environ | strict | settings,
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise SystemExit(f"{python} {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
