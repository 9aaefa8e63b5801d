"""`torch-npu check` judges memory as the allocator fares at the chip's real capacity."""

import random
import re
import subprocess
import sys

import pytest

from tests.tools.check.support import check, marked_problems

pytestmark = pytest.mark.emulator

SETTINGS = ["", "", "", "expandable_segments:True", "max_split_size_mb:600"]
SETTINGS += ["per_process_memory_fraction:0.9", "roundup_power2_divisions:2"]

# Each case runs in a fork, and the forks' own exit statuses do not matter to the check.
PRELUDE = """import multiprocessing, os, sys, torch, torch_npu
BYTES = {"dtype": torch.uint8, "device": "npu"}
def run(case, settings):
    os.environ["PYTORCH_NPU_ALLOC_CONF"] = ",".join(filter(None, [settings, *sys.argv[1:]]))
    process = multiprocessing.get_context("fork").Process(target=case)
    process.start()
    process.join()
"""


def random_program(cases):
    """Return a script in which each allocation has a line of its own, and each case's lines."""
    lines, spans = PRELUDE.splitlines(), []
    for seed in range(cases):
        chance, live, first = random.Random(seed), {}, len(lines)
        lines.append("def case():")
        for index in range(16):
            size = chance.choice([3, 15, 100, 400, 900, 1700]) + chance.randrange(50)
            while sum(live.values()) + size > (4400 if seed % 5 == 0 else 3700):
                lines.append(f"    del {(name := chance.choice(list(live)))}")
                del live[name]
            live[f"x{index}"] = size
            lines.append(f"    x{index} = torch.empty({size} << 20, **BYTES)")
        lines.append(f"run(case, {SETTINGS[seed % len(SETTINGS)]!r})")
        spans.append(range(first + 1, len(lines) + 1))
    return "\n".join(lines) + "\n", spans


def failing_lines(folder, *settings):
    """Run the script without the check, and return the lines that run out of memory."""
    command = [sys.executable, "train.py", *settings]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    lines = {int(line) for line in re.findall(r"line (\d+), in case", done.stderr)}
    assert len(lines) == done.stderr.count("OutOfMemoryError: NPU out of memory")
    return lines


def test_sizing_fails_exactly_where_the_real_capacity_does(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_EMU_MEMORY", "4G")
    script, spans = random_program(cases=28)
    _, report = check(tmp_path, script, "--sizes-only", status=1, NPU_EMU_MEMORY="4G")
    findings = report["findings"]
    assert {(row["kind"], row["severity"]) for row in findings} == {("memory", "fails")}
    earlier = [re.search(r"first runs out at .*:(\d+)", row["detail"]) for row in findings]
    lines = {int(m[1]) if m else row["line"] for m, row in zip(earlier, findings, strict=True)}
    assert lines == failing_lines(tmp_path)
    assert any(earlier) and not all(earlier) and len(lines) < len(spans)

    advised = [row["line"] for row in findings if "expandable_segments" in row["advice"]]
    still_failing = failing_lines(tmp_path, "expandable_segments:True")
    assert advised
    for span in spans:
        assert still_failing.isdisjoint(span) or set(advised).isdisjoint(span)


def searching_script():
    import contextlib

    import torch

    import torch_npu  # noqa: F401

    def gib(count):
        return torch.empty(count << 30, dtype=torch.uint8, device="npu")  # advice

    class Hungry(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x + 1)
        backward = staticmethod(lambda context, gradient: gib(99))

    size = 256
    while True:
        try:
            gib(size)
            break
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            size //= 2
    with contextlib.suppress(torch.OutOfMemoryError):
        Hungry.apply(torch.ones(1, device="npu", requires_grad=True)).backward()
    torch.ones(size, device="npu").sum()  # The search has not ended the program's work.
    torch.npu.empty_cache()
    total = torch.npu.get_device_properties(0).total_memory
    print("found", size, total >> 30, torch.npu.mem_get_info()[1] >> 30)


def fragmenting_script():
    import torch

    import torch_npu  # noqa: F401

    logits = torch.empty(36 << 30, dtype=torch.uint8, device="npu")
    del logits
    _state = torch.empty(2 << 30, dtype=torch.uint8, device="npu")
    try:
        _logits = torch.empty(36 << 30, dtype=torch.uint8, device="npu")  # fails
    except KeyError:
        pass
    except Exception:
        print("giving up")
        raise
    print("free:", torch.npu.mem_get_info()[0])


def severities(report):
    return {(row["severity"], row["line"]) for row in report["findings"]}


def test_a_search_for_the_batch_size_gets_its_errors_and_passes(tmp_path):
    done, report = check(tmp_path, searching_script, "--sizes-only", status=0)
    assert "found 32 64 64" in done.stdout
    assert severities(report) == marked_problems(searching_script)
    assert report["findings"][0]["count"] == 4


@pytest.mark.parametrize(
    ("options", "status", "output"), [(["--sizes-only"], 1, "free: 0"), ([], 3, "giving up")]
)
def test_fragmentation_fails_with_its_remedy(tmp_path, options, status, output):
    done, report = check(tmp_path, fragmenting_script, *options, status=status)
    assert output in done.stdout
    assert severities(report) == marked_problems(fragmenting_script)
    assert ["expandable_segments" in row["advice"] for row in report["findings"]] == [True]
