"""The manual's samples run, its links lead somewhere, and its list of settings is current."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest

from tests.runtime.custom_allocator import build_allocator

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SETTINGS_TABLE = runpy.run_path(str(ROOT / "tools/settings_table.py"))

# What a page's samples take for granted, and what must hold after them.
AROUND = {
    "distributed": (
        """
        torch.distributed.init_process_group("hccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
        """,
        'assert name == "experts"; torch.distributed.destroy_process_group()',
    ),
    "extending": (
        f"""
        import os, shutil
        from torch_npu.utils.cpp_extension import build_emulated_operators
        shutil.copy({str(ROOT / "examples/extensions/soft_cap_kernel.cpp")!r}, ".")
        """,
        'assert (package / "op_api/lib/libcust_opapi.so").exists()',
    ),
    "graphs": ("", "assert out.tolist() == [12] * 8 and set(y.tolist()) <= {0, 6}"),
    "memory": ("", "assert pool.snapshot()[0]['address'] == weights.data_ptr()"),
    "profiling": (
        "import glob; batches, train = torch.ones(5, 2).npu(), torch.exp",
        'assert glob.glob("profiles/*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv")',
    ),
}


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda p: p.stem)
def test_the_python_samples_run(page, run_python, tmp_path):
    before, after = AROUND.get(page.stem, ("", ""))
    build_allocator(tmp_path)
    run_python("\n".join(["import torch_npu", textwrap.dedent(before), *samples(page), after]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            assert anchor in map(SETTINGS_TABLE["anchor"], SETTINGS_TABLE["sections"](target))


def test_the_list_of_settings_is_current():
    assert (ROOT / "docs/settings.md").read_text() == SETTINGS_TABLE["table"](), "make settings"
