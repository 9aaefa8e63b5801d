"""Write the generated pages of docs/, or check that they are current.

    python tools/generate_docs.py [--check] [api] [audit] [differences] [operators] [settings]

With no names, it handles all of them. `operators` is by far the slowest.
"""

import argparse
import difflib
import importlib
import itertools
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Each module has `PAGE` and `table()`, or for several pages `FOLDER` and `pages()`. The settings
# come last, because their page links to the others.
GENERATORS = {
    "api": "api_reference",
    "audit": "audit_page",
    "differences": "patch_table",
    "operators": "operator_table",
    "settings": "settings_table",
}
DIFF_LINES = 20


def generate(name: str) -> dict[Path, str | None]:
    """Map each of a generator's pages to its text, or to None if it should no longer exist."""
    module = importlib.import_module(GENERATORS[name])
    if hasattr(module, "PAGE"):
        return {module.PAGE: module.table()}
    obsolete: dict[Path, str | None] = dict.fromkeys(module.FOLDER.rglob("*.md"))
    return obsolete | dict(module.pages())


def read(page: Path) -> str | None:
    return page.read_text(encoding="utf-8") if page.exists() else None


def write(page: Path, text: str | None) -> None:
    if text is None:
        page.unlink()
    else:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(text, encoding="utf-8")


def report_stale(name: str, page: Path, text: str | None) -> None:
    print(f"{page.relative_to(ROOT)} is stale. Run `make docs PAGES={name}`.")
    old, new = ((version or "").splitlines() for version in (read(page), text))
    diff = difflib.unified_diff(old, new, "committed", "generated", n=0, lineterm="")
    for line in itertools.islice(diff, DIFF_LINES):
        print(f"    {line}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--check", action="store_true", help="write nothing; fail if any is stale")
    parser.add_argument("names", nargs="*", help="the pages to handle")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in GENERATORS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(GENERATORS)}")
    status = 0
    for name in options.names or GENERATORS:
        for page, text in sorted(generate(name).items()):
            if read(page) == text:
                continue
            if options.check:
                report_stale(name, page, text)
                status = 1
            else:
                write(page, text)
                print(f"{'Removed' if text is None else 'Wrote'} {page.relative_to(ROOT)}.")
    return status


if __name__ == "__main__":
    sys.exit(main())
