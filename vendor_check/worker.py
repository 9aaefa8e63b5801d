"""Records some suites of programs under whichever adapter is installed.

python -m vendor_check.worker JOURNAL SKIPPED SUITE..., with NPU_EMU_TRACE set. SKIPPED is a JSON
file that lists the programs to leave out.

Each suite imports what it needs by itself, since OpInfo and transformers are slow to import.
"""

import gc
import json
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from vendor_check.journal import Journal
from vendor_check.parts import chip_family
from vendor_check.recorder import Program, one_step, record


def operator_cases() -> dict[str, Program]:
    from vendor_check.operators import all_cases, check_case

    return {
        name: one_step(check_case, case)
        for name, case in all_cases().items()
        if chip_family() != "310P" or "bfloat16" not in name
    }


def fused_cases(most_used: bool) -> dict[str, Program]:
    from vendor_check.fused import cases_for, check_case

    cases = [case for case in cases_for(chip_family()) if case.options.vendor == most_used]
    return {case.label: one_step(check_case, case) for case in cases}


def special_cases() -> dict[str, Program]:
    from vendor_check.special import programs

    return {program.__name__: one_step(program) for program in programs(chip_family())}


def collectives() -> dict[str, Program]:
    from vendor_check.collectives import PROGRAMS

    return {program.__name__: one_step(program) for program in PROGRAMS}


def fused_collectives() -> dict[str, Program]:
    from vendor_check.fused_collectives import PROGRAMS

    return {program.__name__: one_step(program) for program in PROGRAMS[chip_family()]}


def models() -> dict[str, Program]:
    from vendor_check.models import MODELS, check_model

    return {name: one_step(check_model, name) for name in MODELS}


def opinfo(count: int, *dtypes: torch.dtype) -> dict[str, Program]:
    from vendor_check.opinfo import programs

    return {name: steps for dtype in dtypes for name, steps in programs(dtype, count).items()}


SUITES: dict[str, Callable[[], dict[str, Program]]] = {
    "operators": operator_cases,
    "most used fused": partial(fused_cases, most_used=True),
    "other fused": partial(fused_cases, most_used=False),
    "special": special_cases,
    "collectives": collectives,
    "fused collectives": fused_collectives,
    "models": models,
    "opinfo": partial(opinfo, 12, torch.float32),
    "opinfo, few samples": partial(opinfo, 3, torch.float32),
    "opinfo, other dtypes": partial(opinfo, 2, torch.float16, torch.int32),
}


def main() -> None:
    warnings.simplefilter("ignore")
    journals: dict[str, Journal] = {}
    skipped = set(json.loads(Path(sys.argv[2]).read_text()))
    for suite in sys.argv[3:]:
        programs = {name: steps for name, steps in SUITES[suite]().items() if name not in skipped}
        gc.freeze()  # Otherwise the collector of each forked process copies every object's page.
        journals[suite] = record(programs, ranks=2 if "collectives" in suite else 1)
    Path(sys.argv[1]).write_text(json.dumps(journals))


if __name__ == "__main__":
    main()
