"""How findings are merged, and how the summary, the page and SARIF show them."""

import html
import os
import re
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest

from torch_npu_tools.check import page, report, sarif, summary

SETUP = {
    "chip": "Ascend910B3",
    "capacity": 64 << 30,
    "devices": 1,
    "command": ["python", "train.py"],
    "transfer": False,
    "sizes_only": False,
    "step_limit": None,
    "stopped": False,
    "changes_discarded": False,
    "vendor": None,
}
HOSTILE = "<img src=x> {0} a[1](2) \\[ \x1b[2J \udcff"


def finding(kind="fallback", severity="", line=1, file="train.py", detail="It is so.", **fields):
    location = {"file": os.path.abspath(file), "line": line, "source": "f(x)"}
    return report.finding(kind, "aten::f", detail, location, severity) | fields


def combined(*findings, allowed=()):
    """Return the report of a run that used the NPU and had these findings."""
    use = {"device": 0, "pid": 1, "operators": 1, "allocated": [1], "reserved": [1]}
    use |= {"peak_allocated": 1, "peak_reserved": 1, "peak_at": report.NO_LOCATION}
    record = {"findings": [], "memory": [use], "operators": [], "steps": 0, "raised": False}
    record["unjudged"] = []
    return report.combine(SETUP, 0, [record], list(findings), list(allowed))


@pytest.fixture(autouse=True)
def _in_a_repository(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def test_only_advice_and_allowed_kinds_pass():
    advice, slow = finding("sync", "advice"), finding("fallback")
    assert combined(advice)["exit_status"] == 0
    assert combined(advice, slow)["exit_status"] == 1
    result = combined(advice, slow, allowed=["fallback"])
    assert result["exit_status"] == 0
    assert summary.verdict(result).startswith("No problems")


@pytest.mark.parametrize("order", [1, -1])
def test_the_worst_row_of_a_line_wins(order):
    rows = [finding(severity="advice", detail="mild"), finding(severity="fails", detail="bad")]
    (row,) = combined(*rows[::order])["findings"]
    assert (row["severity"], row["detail"], row["count"]) == ("fails", "bad", 2)


def test_a_line_keeps_a_finding_for_each_library_frame():
    frames = [{"file": "a.py", "line": line, "source": "", "function": "f"} for line in (1, 2, 2)]
    rows = combined(*(finding(library=frame) for frame in frames))["findings"]
    assert [(row["library"]["line"], row["count"]) for row in rows] == [(1, 1), (2, 2)]


def test_the_summary_and_the_page_go_from_the_worst_severity_and_give_the_context():
    library = {"file": "/x/site-packages/lib/a.py", "line": 7, "source": "g()", "function": "run"}
    result = combined(
        finding("sync", "advice", line=1),
        finding("vendor", line=2, module="mlp (MLP)", library=library, advice="Write g."),
        finding("vendor", "fails", line=3),
    )
    for text in (summary.render(result, Path()), page.render(result)):
        assert re.findall(r"train\.py:(\d)", text) == ["3", "2", "1"]
        assert all(part in text for part in ("mlp (MLP)", "lib/a.py:7 in run", "Write g."))


def shown_by_a_viewer(message):
    """Apply SARIF's rules for plain text, and fail on a placeholder or a link."""
    tokens = re.findall(r"\\[\[\]\\]|\{\{|\}\}|.", message["text"])
    assert {"{", "}"}.isdisjoint(tokens)
    assert ("]", "(") not in zip(tokens, tokens[1:], strict=False)  # noqa: RUF007
    return "".join(token[-1] for token in tokens)


def test_the_scripts_text_stays_text():
    library = {"file": HOSTILE, "line": 7, "source": HOSTILE, "function": HOSTILE}
    fields = dict.fromkeys(["name", "detail", "advice", "module", "source"], HOSTILE)
    result = combined(finding(file=HOSTILE, library=library, **fields))
    expected = "<img src=x> {0} a[1](2) \\[ \\x1b[2J \\udcff"

    text = summary.render(result, Path())
    assert text.replace("\n", "").isprintable() and text.count(expected) == 7
    document = page.render(result)
    assert "<img" not in document and html.unescape(document).count(expected) == 9
    (found,) = sarif.render(result)["runs"][0]["results"]
    assert shown_by_a_viewer(found["message"]).count(expected) == 4
    assert expected in shown_by_a_viewer(found["relatedLocations"][0]["message"])
    uri = found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w%]+", uri) and unquote_to_bytes(uri) == os.fsencode(HOSTILE)


def test_sarif_has_levels_rules_and_paths_from_the_repository(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    Path("train.py").touch()
    rows = [report.finding("error", "exit", "It failed."), finding("race", file="a:b #.py")]
    rows += [finding(file="/else where/b.py"), finding("sync", "advice", file="n.ipynb#cell-3")]
    (run,) = sarif.render(combined(*rows, allowed=["race"]))["runs"]
    results, rules = run["results"], run["tool"]["driver"]["rules"]
    assert [result["level"] for result in results] == ["error", "error", "warning", "note"]
    assert [len(result["suppressions"]) for result in results] == [0, 1, 0, 0]
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in results)
    places = [result["locations"][0]["physicalLocation"] for result in results]
    assert [(place["artifactLocation"]["uri"], "region" in place) for place in places] == [
        ("sub/train.py", False),
        ("sub/a%3Ab%20%23.py", True),
        ("file:///else%20where/b.py", True),
        ("sub/n.ipynb", False),
    ]
    assert "In cell 3, line 1." in results[3]["message"]["text"]


def test_fingerprints_differ_but_survive_an_edit_above():
    def fingerprints(*lines):
        (run,) = sarif.render(combined(*(finding(line=line) for line in lines)))["runs"]
        return [result["partialFingerprints"] for result in run["results"]]

    first, second = fingerprints(1, 2)
    assert first != second and fingerprints(11, 15) == [first, second]
