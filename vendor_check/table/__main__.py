"""Write the tables of what the vendor's wheel does, and test them on held-out samples."""

import argparse
import json
import os
import pickle
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from torch_npu._debug.check.wheel.table import CHIPS, FOLDER
from vendor_check.environment import ROOT, run_on_emulator
from vendor_check.table.scoring import score
from vendor_check.table.writing import table_text

_RECORDINGS = ROOT / "build/vendor-check/table"
_USUAL_CHIP = CHIPS["Ascend910"]
_RECORDING_STEPS = ("record_first_half", "record_second_half")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m vendor_check.table", description=__doc__)
    add = parser.add_argument
    add("vendor_python", help="the Python that has the vendor's wheel")
    add("--tables", nargs="*", choices=CHIPS, default=list(CHIPS), help="write only these")
    add("--score", nargs="*", choices=CHIPS, default=["Ascend910"], help="test these")
    add("--reuse", action="store_true", help="keep the recordings that exist")
    add("--verbose", action="store_true", help="show what is missed, and the false alarms")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    # Resolving the link would leave its environment.
    pythons = {"under_vendor": os.path.abspath(args.vendor_python), "under_ours": sys.executable}
    _RECORDINGS.mkdir(parents=True, exist_ok=True)

    def path_of(side: str, step: str, chip: str) -> Path:
        return _RECORDINGS / f"{chip}.{side}.{step}.pickle"

    def run(side: str, step: str, chip: str = _USUAL_CHIP) -> Any:
        path = path_of(side, step, chip)
        if step == "judge_held_out" or not (args.reuse and path.exists()):
            inputs = [str(path_of("under_ours", half, _USUAL_CHIP)) for half in _RECORDING_STEPS]
            settings = {"NPU_EMU_CHIP": chip, "OMP_NUM_THREADS": "1", "TASK_QUEUE_ENABLE": "0"}
            with tempfile.NamedTemporaryFile() as trace:
                if side == "under_ours":
                    settings["TORCH_NPU_FALLBACK_CPU_DISABLE"] = "0"
                elif step == "replay":
                    settings["NPU_EMU_TRACE"] = trace.name
                worker: tuple[str, ...] = "-m", "vendor_check.table.worker", side, step, str(path)
                worker += tuple(inputs) if step == "replay" else ()
                run_on_emulator(pythons[side], *worker, **settings)
        return pickle.loads(path.read_bytes())

    def run_both(vendor_step: str, our_step: str, chip: str) -> tuple[Any, Any]:
        with ThreadPoolExecutor() as pool:
            vendor = pool.submit(run, "under_vendor", vendor_step, chip)
            ours = pool.submit(run, "under_ours", our_step, chip)
        return vendor.result(), ours.result()

    if args.tables:
        kernels = run("under_vendor", "kernels")
        (FOLDER / "kernels.json").write_text(json.dumps(kernels, indent=0) + "\n")
        with ThreadPoolExecutor() as pool:
            halves = pool.map(lambda step: run("under_ours", step), _RECORDING_STEPS)
            operators = [call.operator for half in halves for call in half]
        print(f"{len(operators)} calls of {len(set(operators))} operators")
        for name in args.tables:
            text = table_text(operators, *run_both("replay", "replay", CHIPS[name]))
            (FOLDER / f"{name}.json").write_text(text)

    passed = [
        score(*run_both("run_held_out", "judge_held_out", CHIPS[name]), args.verbose)
        for name in args.score
    ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
