"""Find the CUDA calls that the vendor's transfer_to_npu lacks, and compare with check's table."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from vendor_check.environment import ROOT, run_on_emulator

TABLE = ROOT / "src/torch_npu/_debug/check/transfer_gaps.json"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m vendor_check.transfer", description=__doc__)
    parser.add_argument("vendor_python", help="the Python that has the vendor's wheel")
    parser.add_argument("--write", action="store_true", help="update the table")
    args = parser.parse_args()
    python = os.path.abspath(args.vendor_python)  # Resolving the link would leave its environment.
    with tempfile.TemporaryDirectory() as folder:
        run_on_emulator(python, "-m", "vendor_check.transfer_probes", folder)
        gaps = json.loads(Path(folder, "gaps.json").read_text(encoding="utf-8"))
    if args.write:
        rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(gaps[name])}" for name in sorted(gaps))
        TABLE.write_text(f'{{"version": 1, "gaps": {{\n{rows}\n}}}}\n', encoding="utf-8")
    known = json.loads(TABLE.read_text(encoding="utf-8"))["gaps"]
    stale = sorted(name for name in gaps | known if gaps.get(name) != known.get(name))
    print(f"The vendor's transfer_to_npu lacks {len(gaps)} of our calls.")
    if stale:
        sys.exit(f"{TABLE.name} is stale for {', '.join(stale)}. Run this again with --write.")


if __name__ == "__main__":
    main()
