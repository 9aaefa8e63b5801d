"""Runs one step under whichever adapter is installed, and pickles its result.

python -m vendor_check.table.worker MODULE FUNCTION RESULT [ARGUMENT]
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
    arguments = [pickle.loads(Path(path).read_bytes()) for path in inputs]
    Path(result).write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    main()
