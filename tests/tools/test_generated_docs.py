"""Public names have docstrings, and tools/generate_docs.py notices and fixes stale pages."""

import importlib
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module


def test_every_public_name_has_a_docstring(tool):
    assert tool("api_reference").missing_docstrings() == []


def test_the_reference_has_no_addresses_paths_or_broken_links(tool):
    pages, settings = tool("api_reference").pages(), tool("settings_table")
    for page, text in pages.items():
        assert not re.search(rf"0x[0-9a-f]{{8}}|{re.escape(str(ROOT))}", text), page
        prose = re.sub(r"^```.*?^```|^    .*?$|`[^`\n]*`", "", text, flags=re.M | re.S)
        for name, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", prose):
            target = (page.parent / name).resolve()
            headings = re.findall(r"^#+ (.*)", pages.get(target) or target.read_text(), re.M)
            assert not anchor or anchor in map(settings.anchor, headings), (page, name, anchor)


def test_check_names_each_stale_page_and_the_command(tool, monkeypatch, tmp_path, capsys):
    generate_docs = tool("generate_docs")
    wanted = {tmp_path / name: "new\n" for name in ("current.md", "edited.md", "missing.md")}
    for name, text in {"current.md": "new\n", "edited.md": "old\n", "obsolete.md": ""}.items():
        (tmp_path / name).write_text(text)
    generator = SimpleNamespace(FOLDER=tmp_path, pages=lambda: wanted)
    monkeypatch.setitem(sys.modules, "api_reference", generator)
    monkeypatch.setattr(generate_docs, "ROOT", tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["generate_docs.py", *arguments, "api"])
        return generate_docs.main()

    assert run("--check") == 1
    stale = re.findall(r"(\S+) is stale. Run `make docs PAGES=api`", capsys.readouterr().out)
    assert stale == ["edited.md", "missing.md", "obsolete.md"]
    assert (tmp_path / "edited.md").read_text() == "old\n"
    assert run() == 0
    assert {page: page.read_text() for page in tmp_path.iterdir()} == wanted
    assert run("--check") == 0
