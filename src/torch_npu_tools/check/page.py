"""Renders the report as one self-contained HTML page without JavaScript.

The page is built as an element tree, so that names from the user's script are always escaped.
"""

import shlex
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from torch_npu_tools.check import summary
from torch_npu_tools.check.kinds import KINDS, SEVERITIES
from torch_npu_tools.check.report import Row, counted, size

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


def _finding(row: Row) -> Element:
    facts = [f"· {KINDS[row['kind']].title}"]
    facts += [counted(row["count"], "time")] if row["count"] > 1 else []
    facts += ["allowed"] if row["allowed"] else []
    name = _tag("b", row["name"])
    name.tail = " "
    terms = {"Advice": [_tag("span", row["advice"])]}
    if row["module"]:
        terms["Module"] = [_tag("code", row["module"])]
    if library := row["library"]:
        terms["Library"] = [_tag("code", summary.library_frame(library))]
        terms["Library"] += [_tag("pre", library["source"])] if library["source"] else []
    if launch := row.get("launch"):
        terms["Launch"] = [_tag("code", summary.launch_site(launch))]
        terms["Launch"] += [_tag("pre", launch["source"])] if launch["source"] else []
    definitions = _tag("dl")
    for term, content in terms.items():
        definitions.extend([_tag("dt", term), _tag("dd", *content)])
    heading = _tag("p", name, _tag("small", " · ".join(facts)))
    return _tag("section", heading, _tag("p", row["detail"]), definitions)


def _findings(severity: str, rows: list[Row]) -> Element:
    """Return the findings of one severity, with a card for each source line."""
    cards: dict[str, Element] = {}
    for row in sorted(rows, key=lambda row: (row["file"], row["cell"] or 0, row["line"])):
        location = summary.location(row)
        if location not in cards:
            title = [_tag("h3", location)] if row["file"] else []
            source = [_tag("pre", row["source"])] if row["source"] else []
            cards[location] = _tag("article", *title, *source)
        cards[location].append(_finding(row))
    heading = _tag("h2", SEVERITIES[severity])
    return _tag("div", heading, *cards.values(), id=severity, class_=severity)


def _scrolling(content: Element) -> Element:
    return _tag("div", content, class_="scrolls")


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
    groups = summary.by_severity(report)
    links = [
        _tag("a", f"{SEVERITIES[name]}: {len(rows)}", href=f"#{name}", class_=name)
        for name, rows in groups.items()
    ]
    run = f"{counted(report['devices'], 'device')}, {counted(report['steps'], 'optimizer step')}"
    body = _tag(
        "body",
        _tag("h1", summary.verdict(report), class_="" if report["exit_status"] else "passes"),
        _tag("pre", shlex.join(report["command"])),
        _tag("p", f"{run}. Exit status {report['exit_status']}.", class_="faint"),
        _tag("nav", *links),
        *(_findings(name, rows) for name, rows in groups.items()),
    )
    if report["memory"]:
        body.append(_tag("h2", "Memory"))
    for use in report["memory"]:
        capacity = report["capacity"]
        body.extend([_tag("p", summary.peak(use, capacity)), _scrolling(_timeline(use, capacity))])
    if report["operators"]:
        estimate = "The share is estimated from arithmetic and bytes. It is not a card's time."
        body.extend([_tag("h2", "Costliest operators"), _tag("p", estimate)])
        body.append(_scrolling(_operators(report)))
    notes = (_tag("li", note) for note in summary.notes(report))
    body.extend([_tag("h2", "Keep in mind"), _tag("ul", *notes)])
    html = tostring(_tag("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!DOCTYPE html>\n{html}\n"
