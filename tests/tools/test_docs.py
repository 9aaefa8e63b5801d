"""The manual's examples run, its links lead somewhere, and its list of settings is current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtime.custom_allocator import build_allocator

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SETTINGS_TABLE = runpy.run_path(str(ROOT / "tools/settings_table.py"))

# Every other page in docs/ is a guide, and must open with an example.
REFERENCE_PAGES = {
    "architecture",
    "audit",
    "differences",
    "operators",
    "performance",
    "security",
    "settings",
    "troubleshooting",
}
GUIDES = [page for page in sorted(ROOT.glob("docs/*.md")) if page.stem not in REFERENCE_PAGES]
MAX_WORDS_BEFORE_EXAMPLE = 60

# The opening examples of these guides download much and take minutes, so they are not run.
SLOW_SHELL_EXAMPLES = {"cann-cases", "install", "vendor-check"}
# What the opening example of each other shell guide must print.
SHELL_OUTPUT = {
    "check": ["float64 (allowed)", "check_demo.py:1"],
    "check-reports": ['"version": 2', '"findings": []'],
    "tools": ["npu-smi", "Ascend910B3"],
}

# The code that a page's later examples rely on, and the check that follows them.
SETUP_AND_CHECK = {
    "distributed": (
        'dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)',
        'assert name == "experts"; dist.destroy_process_group()',
    ),
    "extending": (
        "import os; from torch_npu.utils.cpp_extension import build_emulated_operators",
        'assert (package / "op_api/lib/libcust_opapi.so").exists()',
    ),
    "graphs": ("", "assert out.tolist() == [12] * 8"),
    "memory": ("", "assert pool.snapshot()[0]['address'] == weights.data_ptr()"),
    "profiling": (
        "import glob; batches, train = torch.ones(5, 2).npu(), torch.exp",
        'assert glob.glob("profiles/*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv")',
    ),
}
TORCHRUN = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def opening_language(text):
    """Return the language of the example that opens a page, or None if there is none."""
    found = re.match(r"# .*\n((?:(?!#|```).*\n)*)```(python|sh)\n", text)
    return found[2] if found and len(found[1].split()) <= MAX_WORDS_BEFORE_EXAMPLE else None


def promised_output(code):
    """Return a pattern for each comment that follows a print. In it, ... stands for any text."""
    comments = re.findall(r"^ *print\(.*\)  # (.*)", code, re.MULTILINE)
    return [".*".join(re.escape(part.strip()) for part in text.split("...")) for text in comments]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_opens_with_an_example(page):
    language = opening_language(page.read_text())
    assert language, "Put a runnable example first, or list the page in REFERENCE_PAGES."
    if language == "python":
        assert promised_output(examples(page, "python")[0]), "Show what it prints in a comment."
    else:
        assert page.stem in SHELL_OUTPUT.keys() | SLOW_SHELL_EXAMPLES


@pytest.mark.parametrize(
    "start", ["Text.\n", "## Section\n\n```sh\n", "```json\n", "word " * 61 + "\n\n```sh\n"]
)
def test_a_missing_or_late_example_is_noticed(start):
    assert opening_language("# Title\n\nText.\n\n```sh\n") == "sh"
    assert opening_language(f"# Title\n\n{start}") is None


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.stem
)
def test_the_python_examples_run(page, run_python, tmp_path):
    """The first example runs exactly as written, and the later ones continue in its process."""
    first, *later = examples(page, "python")
    setup, check = SETUP_AND_CHECK.get(page.stem, ("", ""))
    prefix = ()
    if page.stem == "distributed":
        prefix = ("sh", "-c", f'exec "$0" {TORCHRUN} "$1"')
    elif page.stem == "extending":
        shutil.copy(ROOT / "examples/extensions/soft_cap_kernel.cpp", tmp_path)
    elif page.stem == "memory":
        build_allocator(tmp_path)
    script = "\n".join([first, "import torch_npu", setup, *later, check])
    output = run_python(script, head="", prefix=prefix).stdout
    position = 0
    for pattern in promised_output(script):
        found = re.compile(f"^{pattern}", re.MULTILINE).search(output, position)
        assert found, f"{pattern} is missing from:\n{output[position:]}"
        position = found.end()


@pytest.mark.emulator
@pytest.mark.parametrize("guide", SHELL_OUTPUT)
def test_the_opening_shell_example_runs(guide, tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NPU_EMU_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", examples(ROOT / f"docs/{guide}.md", "sh")[0]],
        env=environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for text in SHELL_OUTPUT[guide]:
        assert text in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            assert anchor in map(SETTINGS_TABLE["anchor"], SETTINGS_TABLE["sections"](target))


def test_the_list_of_settings_is_current():
    assert (ROOT / "docs/settings.md").read_text() == SETTINGS_TABLE["table"](), "make docs"
