"""Runs one step under whichever adapter is installed, and pickles its result.

python -m vendor_check.table.worker MODULE FUNCTION RESULT [PART...]

The function's argument, if it has one, is the parts' lists joined.
"""

import importlib
import pickle
import sys
import warnings
from pathlib import Path


def main() -> None:
    warnings.simplefilter("ignore")
    module, name, result, *inputs = sys.argv[1:]
    function = getattr(importlib.import_module(f"vendor_check.table.{module}"), name)
    items = [item for path in inputs for item in pickle.loads(Path(path).read_bytes())]
    Path(result).write_bytes(pickle.dumps(function(items) if inputs else function()))


if __name__ == "__main__":
    main()
