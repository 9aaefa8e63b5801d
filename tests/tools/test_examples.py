"""The examples run and give the expected output."""

import re
import runpy
import sys
from pathlib import Path

import torch

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(run_python, name, *arguments):
    def script():
        sys.argv[1:] = arguments
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run_python(script, head="").stdout


def test_the_quick_start_learns_and_saves(run_python, tmp_path):
    output = run_example(run_python, "quick_start.py")
    assert float(re.findall(r"accuracy ([\d.]+)%", output)[-1]) > 95
    assert all(tensor.is_cpu for tensor in torch.load(tmp_path / "digits.pt").values())


def test_fine_tuning_resumes_and_learns(run_python):
    output = run_example(run_python, "finetune_llm.py", "--steps", "8")
    for line in ("Training on npu", "Resuming from step 4", "Port Amber", "gives the CPU's tokens"):
        assert line in output


def test_the_server_answers(run_python):
    output = run_example(run_python, "serve_llm.py")
    for answer in ("Paris", "Jupiter", "Shakespeare"):
        assert answer in output
