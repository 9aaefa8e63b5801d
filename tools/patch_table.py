"""Write the list of patches at the end of docs/differences.md, from the table that applies them."""

from pathlib import Path

from torch_npu._core.triggers import Trigger
from torch_npu._patches import PATCHES

PAGE = Path(__file__).resolve().parents[1] / "docs/differences.md"
MARKER = "<!-- tools/patch_table.py writes the rest of this page. -->\n"


def section(trigger: Trigger) -> str:
    rows = "".join(
        f"| `{patch.target.replace(':', '.')}` | {patch.action.__name__} | {patch.reason} |\n"
        for patch in PATCHES
        if patch.trigger is trigger
    )
    return f"\n### {trigger.value}\n\n| Target | Change | Reason |\n|---|---|---|\n{rows}"


def table() -> str:
    """Return the whole page: its text above the marker as it is, and the current list below."""
    introduction, _ = PAGE.read_text().split(MARKER)
    return introduction + MARKER + "".join(map(section, Trigger))


if __name__ == "__main__":
    PAGE.write_text(table())
