"""Renders the report in SARIF 2.1.0, which code scanning services and editors read."""

import hashlib
import json
import os
import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from torch_npu_tools.check import summary
from torch_npu_tools.check.kinds import ADVICE, CHANGES_RESULTS, FAILS, KINDS, SEVERITIES, SLOW
from torch_npu_tools.check.report import Row

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {FAILS: "error", CHANGES_RESULTS: "error", SLOW: "warning", ADVICE: "note"}
_ROOT = "SRCROOT"


def _message(text: str) -> Row:
    """Return a message that shows `text` as it is, with no placeholder and no link."""
    text = re.sub(r"[{}]", r"\g<0>\g<0>", summary.printable(text))
    # Viewers differ on other backslashes, so escape only a text that could be misread.
    if re.search(r"\]\(|\\[\[\]\\]", text):
        text = re.sub(r"[\[\]\\]", r"\\\g<0>", text)
    return {"text": text}


def _root() -> Path:
    """Return the repository around the working directory, to which services relate the paths."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def _artifact(file: str, root: Path) -> Row:
    path = Path(os.path.abspath(file))
    if not path.is_relative_to(root):
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.relative_to(root))), "uriBaseId": _ROOT}


def _location(row: Row, root: Path) -> Row:
    physical: Row = {"artifactLocation": _artifact(row["file"], root)}
    if row["line"] > 0 and not row.get("cell"):  # A cell's line is not a line of the file.
        snippet = row["source"].encode(errors="backslashreplace").decode()
        physical["region"] = {"startLine": row["line"], "snippet": {"text": snippet}}
    return {"physicalLocation": physical}


def _script(command: list[str]) -> str:
    """Return a file for the findings that have no line, since GitHub refuses those without one."""
    files = (word for word in command if word.endswith((".py", ".ipynb", ".sh")))
    return next(filter(os.path.isfile, files), "")


def _result(row: Row, script: str, root: Path, seen: Counter[str]) -> Row:
    parts = [f"{SEVERITIES[row['severity']]}: {row['name']}: {summary.sentence(row['detail'])}"]
    parts += [f"In cell {row['cell']}, line {row['line']}."] if row["cell"] else []
    parts += [f"In module {row['module']}."] if row["module"] else []
    launch = row.get("launch")
    parts += [f"Launched {summary.constants(launch)}."] if launch and launch["constants"] else []
    result: Row = {
        "ruleId": row["kind"],
        "ruleIndex": list(KINDS).index(row["kind"]),
        "level": _LEVELS[row["severity"]],
        "message": _message(" ".join([*parts, row["advice"]])),
        "occurrenceCount": max(1, row["count"]),
        "suppressions": [{"kind": "external", "justification": "--allow"}]
        if row["allowed"]
        else [],
        "properties": {"severity": row["severity"]},
    }
    if file := row["file"] or script:
        result["locations"] = [_location(row | {"file": file}, root)]
    if library := row["library"]:
        note = _message(f"The call is made in {library['function']}.")
        result["relatedLocations"] = [_location(library, root) | {"id": 1, "message": note}]
    if launch and launch["file"]:
        note = _message("The kernel is launched here.")
        result["relatedLocations"] = [_location(launch, root) | {"id": 1, "message": note}]
    # The line's text identifies a finding better than its number, which an edit above it changes.
    identity = [row["kind"], row["name"], file and _artifact(file, root)["uri"], row["source"]]
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    seen[digest] += 1
    return result | {"partialFingerprints": {"torchNpuFinding/v1": f"{digest}:{seen[digest]}"}}


def render(report: Row) -> Row:
    """Return the content of report.sarif."""
    root, script = _root(), _script(report["command"])
    seen: Counter[str] = Counter()
    rules = [
        {
            "id": name,
            "shortDescription": _message(kind.title),
            "help": _message(kind.advice),
            "defaultConfiguration": {"level": _LEVELS[kind.severity]},
        }
        for name, kind in KINDS.items()
    ]
    invocation = {
        "executionSuccessful": report["exit_status"] in (0, 1),
        "exitCode": report["exit_status"],
        "toolExecutionNotifications": [
            {"level": "note", "message": _message(note)} for note in summary.notes(report)
        ],
    }
    driver = {"name": "torch-npu check", "version": version("torch-npu"), "rules": rules}
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "originalUriBaseIds": {_ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "results": [_result(row, script, root, seen) for row in report["findings"]],
        "properties": {"chip": report["chip"]},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
