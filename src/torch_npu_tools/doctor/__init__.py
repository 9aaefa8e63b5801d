"""`torch-npu doctor`: reports what is installed, what is wrong, and the command that fixes it."""

import json
import os
import sys
import textwrap
from dataclasses import asdict

from torch_npu_tools.doctor.findings import Finding, examine
from torch_npu_tools.doctor.machine import read_machine, read_settings
from torch_npu_tools.doctor.probe import run_probe

FORMAT_VERSION = 1


def _lines(finding: Finding) -> list[str]:
    margin = " " * 21
    head = f"{finding.status:<9}{finding.subject:<12}"
    lines = textwrap.wrap(
        finding.text, 100, initial_indent=head, subsequent_indent=margin,
        break_long_words=False, break_on_hyphens=False,
    )  # fmt: skip
    return [*lines, *([f"{margin}$ {finding.remedy}"] if finding.remedy else [])]


def run(as_json: bool) -> int:
    """Print the report as text or JSON. Return the exit status, which is 1 for any problem."""
    machine, probe = read_machine(), run_probe()
    findings = examine(machine, probe, os.environ)
    problems = sum(finding.status == "problem" for finding in findings)
    if as_json:
        report = {
            "format": "torch-npu doctor",
            "version": FORMAT_VERSION,
            "healthy": not problems,
            "findings": [asdict(finding) for finding in findings],
            "machine": asdict(machine),
            "probe": asdict(probe),
            "settings": read_settings(os.environ),
        }
        print(json.dumps(report, indent=2))
    else:
        summary = f"{problems or 'No'} problem{'s' * (problems != 1)} found."
        text = "\n".join([*(line for finding in findings for line in _lines(finding)), "", summary])
        # The terminal's encoding may lack some characters of CANN's messages.
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 1 if problems else 0
