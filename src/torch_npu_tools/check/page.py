"""Renders the report as one self-contained HTML page without JavaScript.

The page is built as an element tree, so that names from the user's script are always escaped.
"""

import shlex
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from torch_npu_tools.check import summary
from torch_npu_tools.check.kinds import KINDS
from torch_npu_tools.check.report import Row, size

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 990, 24, 224


def _tag(tag: str, *content: Element | str, **attributes: object) -> Element:
    """Create an element. In attribute names, "_" becomes "-", and a trailing "_" is dropped."""
    names = (name.rstrip("_").replace("_", "-") for name in attributes)
    element = Element(tag, dict(zip(names, map(str, attributes.values()), strict=True)))
    for item in content:
        if isinstance(item, Element):
            element.append(item)
        else:
            element.text = summary.printable(item)
    return element


def _table(headings: list[str], rows: list[list[Element | str]], first_number: int) -> Element:
    def line(tag: str, cells: list[Element | str]) -> Element:
        kinds = ["text"] * first_number + ["number"] * (len(cells) - first_number)
        return _tag("tr", *(_tag(tag, c, class_=k) for c, k in zip(cells, kinds, strict=True)))

    return _tag("table", line("th", [*headings]), *(line("td", row) for row in rows))


def _titled(title: Element, text: Element) -> Element:
    return _tag("div", _tag("div", title), text)


def _findings(report: Row) -> list[Element]:
    parts = []
    for kind, (title, _, advice) in KINDS.items():
        found = [row for row in report["findings"] if row["kind"] == kind]
        if not found:
            continue
        rows: list[list[Element | str]] = [
            [
                _titled(_tag("b", summary.location(row)), _tag("code", row["source"])),
                _titled(_tag("code", row["name"]), _tag("span", row["detail"])),
                str(row["count"]),
            ]
            for row in found
        ]
        heading = f"{title} (allowed)" if found[0]["allowed"] else title
        note = _tag("span")
        note.text = f" {advice}"
        parts += [_tag("h3", f"{heading}.", note), _table(["Where", "What", "Times"], rows, 2)]
    return parts


def _timeline(use: Row, capacity: int) -> Element:
    # A capacity far above the use would flatten the curve.
    shows_capacity = capacity < 4 * use["peak_reserved"]
    top = max(use["peak_reserved"], capacity if shows_capacity else 1)

    def height(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / top, 1)

    def level(value: float, kind: str) -> Element:
        return _tag("line", x1=_LEFT, x2=_RIGHT, y1=height(value), y2=height(value), class_=kind)

    def label(text: str, x: float, y: float, anchor: str = "end") -> Element:
        return _tag("text", text, x=x, y=y, text_anchor=anchor)

    def area(kind: str) -> Element:
        width = (_RIGHT - _LEFT) / len(use[kind])
        steps = "".join(f"V{height(value)}h{width:.3f}" for value in use[kind])
        return _tag("path", d=f"M{_LEFT} {_BOTTOM}{steps}V{_BOTTOM}z", class_=kind)

    parts = []
    for value in (0, top / 2, top):
        parts += [level(value, "grid"), label(size(value), _LEFT - 8, height(value) + 4)]
    parts += [area("reserved"), area("allocated")]
    if shows_capacity:
        parts += [level(capacity, "capacity")]
        parts += [label(f"capacity, {size(capacity)}", _LEFT + 6, height(capacity) - 6, "start")]
    legend = f"{use['operators']} operators in order. Blue: allocated. Grey: reserved."
    parts.append(label(legend, (_LEFT + _RIGHT) / 2, _BOTTOM + 22, "middle"))
    return _tag("svg", *parts, viewBox="0 0 1000 256", role="img", aria_label="Memory timeline")


def _operators(report: Row) -> Element:
    rows: list[list[Element | str]] = [
        [
            _tag("code", row["name"]),
            summary.location(row),
            f"{row['share']:.1%}",
            str(row["calls"]),
            size(row["flops"], "FLOP kFLOP MFLOP GFLOP TFLOP PFLOP", 1000),
            size(row["bytes"]),
        ]
        for row in report["operators"]
    ]
    return _table(["Operator", "Where", "Share", "Calls", "Work", "Operands"], rows, 2)


def render(report: Row) -> str:
    """Return the report's HTML."""
    style = _tag("style")
    style.text = Path(__file__).with_suffix(".css").read_text()
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        _tag("meta", name="viewport", content="width=device-width"),
        _tag("title", f"torch-npu check: {summary.verdict(report)}"),
        style,
    )
    body = _tag(
        "body",
        _tag("h1", summary.verdict(report)),
        _tag("p", _tag("code", shlex.join(["python", *report["command"]]))),
        *_findings(report),
        _tag("h2", "Memory"),
    )
    for use in report["memory"]:
        capacity = report["capacity"]
        body.extend([_tag("p", summary.peak(use, capacity)), _timeline(use, capacity)])
    body.extend(
        [
            _tag("h2", "Costliest operators"),
            _tag("p", "The share is estimated from arithmetic and bytes. It is not a card's time."),
            _operators(report),
            _tag("h2", "Keep in mind"),
            _tag("ul", *(_tag("li", note) for note in summary.notes(report))),
        ]
    )
    html = tostring(_tag("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!DOCTYPE html>\n{html}\n"
