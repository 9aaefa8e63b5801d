"""Generate docs/settings.md, which links each environment variable to its explanation."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/settings.md"
READERS = r"text|flag|choice|number|setting|\w*variable|getenv|environ\.get|newer_or_older"
# Matches a name that is passed to one of those functions, or that has a prefix which only
# environment variables have.
READ = re.compile(
    rf'(?:\b(?:{READERS})\(\s*"|"(?=NPU_EMU_|INDUCTOR_))([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)"'
)
SET_BY_TORCHRUN = {"GROUP_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "WORLD_SIZE"}
READ_BY_THE_SYSTEM = {"LD_LIBRARY_PATH"}  # It is only passed on.
COMPONENTS = {"csrc": "adapter", "src": "adapter", "emulator": "emulator"}
# These pages mention variables that another page explains.
OVERVIEW_PAGES = ("differences", "performance", "porting", "security", "tools", "vendor-check")
HEADER = """# Settings

`make docs` writes this page. It lists each environment variable that the sources read, except
those that torchrun sets. Set them before the NPU is first used.

| Variable | Read by | Explained in |
|---|---|---|
"""


def readers() -> dict[str, set[str]]:
    """Map each variable to the components that read it: the adapter, the emulator or both."""
    found = defaultdict(set)
    for folder, component in COMPONENTS.items():
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".cpp", ".h", ".py"):
                for name in (
                    set(READ.findall(path.read_text())) - SET_BY_TORCHRUN - READ_BY_THE_SYSTEM
                ):
                    found[name].add(component)
    return found


def anchor(heading: str) -> str:
    """Return the URL fragment that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def sections(page: Path) -> dict[str, str]:
    """Map each heading to the text below it. A `#` in a code block does not start a heading."""
    text = re.sub(
        r"^```.*?^```", lambda code: code[0].replace("#", ""), page.read_text(), flags=re.M | re.S
    )
    parts = re.split(r"^#+ (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def explanation(name: str) -> str:
    """Link to the section whose table has a row for the variable, or else one that mentions it."""
    pages = sorted(set(PAGE.parent.glob("*.md")) - {PAGE})
    for pattern in (rf"^\| (`[^|]*)?`{name}\b", rf"\b{name}\b"):
        for page in pages:
            for heading, text in sections(page).items():
                if page.stem not in OVERVIEW_PAGES and re.search(pattern, text, re.MULTILINE):
                    return f"[{page.stem}: {heading}]({page.name}#{anchor(heading)})"
    raise SystemExit(f"No page of docs/ explains {name}.")


def table() -> str:
    """Return the page's text."""
    return HEADER + "".join(
        f"| `{name}` | {', '.join(sorted(components))} | {explanation(name)} |\n"
        for name, components in sorted(readers().items())
    )
