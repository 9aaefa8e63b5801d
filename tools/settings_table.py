"""Write docs/settings.md: each variable that the sources read, and where it is explained."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/settings.md"
READERS = r"text|flag|choice|number|setting|\w*variable|getenv|environ\.get|newer_or_older"
# A name that is given to one of those functions, or that has a prefix which only settings have.
READ = re.compile(
    rf'(?:\b(?:{READERS})\(\s*"|"(?=NPU_EMU_|INDUCTOR_))([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)"'
)
OF_THE_LAUNCHER = {"GROUP_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "WORLD_SIZE"}
HEADER = """# Settings

`make settings` writes this page. It lists each environment variable that the sources read, except
those that torchrun sets. Set them before the NPU is first used.

| Variable | Read by | Explained in |
|---|---|---|
"""


def readers() -> dict[str, set[str]]:
    found = defaultdict(set)
    for folder, half in {"csrc": "adapter", "src": "adapter", "emulator": "emulator"}.items():
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".cpp", ".h", ".py"):
                for name in set(READ.findall(path.read_text())) - OF_THE_LAUNCHER:
                    found[name].add(half)
    return found


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def sections(page: Path) -> dict[str, str]:
    """The text below each heading. A comment in a code block is no heading."""
    text = re.sub(
        r"^```.*?^```", lambda code: code[0].replace("#", ""), page.read_text(), flags=re.M | re.S
    )
    parts = re.split(r"^#+ (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def explanation(name: str) -> str:
    """Link to the section with the variable's row in a table, or else to one that names it."""
    pages = sorted(set(PAGE.parent.glob("*.md")) - {PAGE})
    only_mention = ("differences", "performance", "porting", "security", "tools", "vendor-check")
    for pattern in (rf"^\| (`[^|]*)?`{name}\b", rf"\b{name}\b"):
        for page in pages:
            for heading, text in sections(page).items():
                if page.stem not in only_mention and re.search(pattern, text, re.MULTILINE):
                    return f"[{page.stem}: {heading}]({page.name}#{anchor(heading)})"
    raise SystemExit(f"No page of docs/ explains {name}.")


def table() -> str:
    return HEADER + "".join(
        f"| `{name}` | {', '.join(sorted(halves))} | {explanation(name)} |\n"
        for name, halves in sorted(readers().items())
    )


if __name__ == "__main__":
    PAGE.write_text(table())
