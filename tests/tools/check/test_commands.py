"""What `torch-npu check` runs, and how it stops: commands, notebooks, --steps and --vendor."""

import argparse
import json
import os
import pty
import re
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.scripts import script_source
from tests.tools.check.support import CHECK, check_command, environment
from torch_npu_tools import check as subcommand
from torch_npu_tools.check import command, notebook, progress
from torch_npu_tools.check.errors import CannotCheck
from torch_npu_tools.check.processes import is_running
from torch_npu_tools.in_script import exceptions, vendor_messages
from torch_npu_tools.in_script.steps import StepCounter

pytestmark = pytest.mark.emulator

VENDOR_PYTHON = Path(__file__).parents[3] / ".venv-vendor/bin/python"


def line_of(path, mark):
    return next(n for n, line in enumerate(path.read_text().split("\n"), 1) if line.endswith(mark))


def write_notebook(path, *sources, encoding="utf-8"):
    cells = [{"cell_type": "markdown", "source": "# A title"}]
    cells += [{"cell_type": "code", "source": text.splitlines(True)} for text in sources]
    path.write_text(json.dumps({"nbformat": 4, "cells": cells}), encoding=encoding)
    return path


def parsed(line):
    parser = argparse.ArgumentParser()
    subcommand.add_arguments(parser.add_subparsers().add_parser("check"))
    options = parser.parse_args(["check", *line.split()])
    return " ".join(command.parse(options.words, options.module).words)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--steps 2 a.py --steps 9 -m x", "PYTHON a.py --steps 9 -m x"),
        ("a.py -- b -- c", "PYTHON a.py -- b -- c"),
        ("-- a.py b", "PYTHON a.py b"),
        ("--devices 2 -m module --devices 3 -- a", "PYTHON -m module --devices 3 -- a"),
        ("--steps 2 -- sh -c x -- a", "sh -c x -- a"),
    ],
)
def test_the_scripts_own_arguments_are_kept(line, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.py").touch()
    assert parsed(line) == expected.replace("PYTHON", sys.executable)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a script"),
        ("--", "name a script"),
        ("b.py", "there is no script b.py"),
        ("sh a.sh", "write -- before it"),
        ("a.sh", "-- bash a.sh"),
        ("-- ./a.sh", "not executable"),
        ("-- no-such-program", "there is no command"),
    ],
)
def test_a_wrong_command_is_refused(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.sh").touch()
    with pytest.raises(CannotCheck, match=message):
        parsed(line)


@pytest.mark.parametrize(
    ("events", "steps"),
    [
        ("A B a1 b2 a1 b2", 2),  # Two optimizers in each iteration
        ("A B ab21 ab21 ab21", 3),  # One wraps the other.
        ("A aa11 aa11", 2),  # `step` calls that of its base class.
        ("A a1 A a1 B b2", 3),  # A new optimizer for each iteration
        ("A B a1 a1 a1 b2 b2", 4),  # A second phase
        ("A a a1", 1),  # The first attempt raises.
    ],
)
def test_an_iteration_counts_as_one_step(events, steps):
    """A capital creates an optimizer, its small letter starts its step, and its digit ends it."""
    counter = StepCounter()
    for event in events.replace(" ", ""):
        kind, optimizer = divmod("ABab12".index(event), 2)
        [counter.create, counter.begin, counter.end][kind](optimizer)
    assert counter.steps == steps


def test_steps_ends_a_whole_job_and_damages_no_file(tmp_path):
    def script():
        import multiprocessing
        import os

        import torch
        import torch.distributed as dist

        class Descent(torch.optim.Optimizer):
            @torch.no_grad()
            def step(self):
                for parameter in self.param_groups[0]["params"]:
                    parameter.sub_(parameter.grad)

        torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("hccl")
        model = torch.nn.Linear(4, 4).npu()
        first, second = Descent([model.weight], {}), Descent([model.bias], {})

        @torch.compile(backend="eager", fullgraph=True)
        def compiled_step():
            first.step()
            second.step()

        batches = torch.utils.data.DataLoader(torch.ones(1000, 4), num_workers=1)
        with open("model.pt", "w") as checkpoint:
            for step, batch in enumerate(batches):
                (worker,) = multiprocessing.active_children()
                try:
                    model(batch.npu()).sum().backward()
                    dist.all_reduce(model.weight.grad)
                    compiled_step()
                    print(f"step {step} of {os.getppid()} {os.getpid()} {worker.pid}\n", end="")
                except BaseException as error:
                    print("handler", error)
                    checkpoint.write("emergency")

    (tmp_path / "train.py").write_text(script_source(script))
    (tmp_path / "model.pt").write_text("trained")
    launcher = "torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    (tmp_path / "run.sh").write_text(f"{launcher} train.py | tee log\necho later command\n")
    words = ["--steps", 3, "--devices", 2, "--no-transfer", "--", "bash", "run.sh"]
    done, report = check_command(tmp_path, *words, status=0)
    steps = re.findall(r"^step (\d) of (.*)", done.stdout, re.MULTILINE)
    assert sorted(step for step, _ in steps) == list("001122"), done.stdout
    assert not any(is_running(int(pid)) for _, pids in steps for pid in pids.split())
    assert not re.search("handler|later command|Traceback", done.stdout + done.stderr)
    assert (tmp_path / "model.pt").read_text() == "trained"
    assert (report["steps"], report["stopped"], report["findings"]) == (3, True, [])
    assert report["command"] == ["bash", "run.sh"]


@pytest.mark.parametrize("options", [[], ["--steps", "1"]])
def test_terminating_the_check_ends_a_shell_scripts_command_and_reports(options, tmp_path):
    script = "sh -c 'echo started; exec sleep 200'; echo later command"
    with subprocess.Popen(
        [*CHECK, *options, "--", "bash", "-c", script],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "started\n"
        process.terminate()
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 3 and "by signal 2" in output and "later command" not in output


def test_a_failing_test_is_reported_at_its_line(tmp_path):
    def script():
        import pytest
        import torch

        def test_handled():
            with pytest.raises(RuntimeError):
                torch.ones(2, device="npu") + torch.ones(3, device="npu")

        def test_failing():
            model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Unflatten(0, (3, 1)))
            model(torch.ones(2, device="npu"))  # fails

    (tests := tmp_path / "test_model.py").write_text(script_source(script))
    _, report = check_command(tmp_path, "--", "pytest", "-q", tests.name, status=3)
    assert [(row["kind"], row["line"], row["module"]) for row in report["findings"]] == [
        ("error", line_of(tests, "# fails"), "1 (Unflatten)")
    ]


def test_an_exception_names_the_librarys_frame_below_the_users_line(tmp_path):
    library = {"__name__": "library"}
    file = str(tmp_path / "site-packages/library.py")
    exec(compile("import json\ndef load(): json.loads('')", file, "exec"), library)
    with pytest.raises(ValueError) as raised:
        library["load"]()  # calls the library
    line = line_of(Path(__file__), "# calls the library")
    assert exceptions.origin(raised.value) == (__file__, line, (file, 2, "load"), "")


def test_a_python_without_this_package_is_named_and_keeps_its_sitecustomize(tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/_C.py").touch()
    (tmp_path / "site/sitecustomize.py").write_text("print('customized')")
    words = ["--", "other/bin/python", "-c", "import torch._C"]
    done, report = check_command(tmp_path, *words, status=3, PYTHONPATH=str(tmp_path / "site"))
    assert str(tmp_path / "other/bin/python") in [row["name"] for row in report["findings"]]
    assert done.stdout.count("customized") == 2  # `check` itself is a Python too.


def test_a_notebooks_findings_name_the_cell_and_line(tmp_path):
    (tmp_path / "notes").mkdir()
    path = write_notebook(
        tmp_path / "notes/my book.ipynb",
        "%matplotlib inline\n!pip install torch-npu\nimport torch\n%env GREETING=hello",
        "%%writefile helper.py\nWIDTH = 4",
        "from helper import WIDTH\nwords = !echo $GREETING {WIDTH}\nprint(words)",
        "%%time\nx = torch.ones(WIDTH, device='npu')\n%time x.view(3)",
        encoding="utf-8-sig",
    )
    before = path.read_bytes()
    done, report = check_command(tmp_path, path, status=3)
    assert [(r["file"], r["cell"], r["line"], r["source"]) for r in report["findings"]] == [
        (str(path), 5, 3, "%time x.view(3)")
    ]
    assert "notes/my book.ipynb, cell 5, line 3: RuntimeError" in done.stdout
    assert "['hello 4']" in done.stdout and "Skipped: cell 2, line 2." in done.stdout
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('x = (1\n% 2)\ny = """\n!ls\n%time"""', None),
        ("if x:\r\n    !ls \\\r\n-l\r\ny", "if x:\n    __magic__('!', 'ls  -l')\n\ny"),
        ("torch.ones?\n%timeit -n 3 -r2 f(-1)", "pass\nf(-1)"),
        ("\n%%capture\n%pip install x\nawait f()", "\n\npass\nawait f()"),
        ("%%bash\nls\n", "__magic__('bash', '', 'ls\\n')"),
    ],
)
def test_magics_become_python_on_the_same_line(source, expected, tmp_path):
    (cell,) = notebook.code_cells(write_notebook(tmp_path / "a.ipynb", source))
    assert cell.source == (expected or source)
    assert notebook.split_file(cell.file) == (str(tmp_path / "a.ipynb"), 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (b'{"cells": [\xff', "not JSON"),
        (b"[]", "format 4"),
        (b'{"worksheets": []}', "format 4"),
        (b'{"cells": [{"cell_type": "code", "source": 1}]}', "format 4"),
        (b'{"metadata": {"kernelspec": {"language": "R"}}}', "notebook in R"),
        ("x = 1\n%debug", "cell 2, line 2: the magic %debug is not supported"),
        ("%%cython\nx", "cell 2, line 1: the magic %%cython is not supported"),
        ("!ls\nx = (", "cell 2, line 2: .* never closed"),
    ],
)
def test_a_broken_notebook_is_refused(content, message, tmp_path):
    path = tmp_path / "a.ipynb"
    path.write_bytes(content) if isinstance(content, bytes) else write_notebook(path, content)
    with pytest.raises(CannotCheck, match=message):
        notebook.code_cells(path)


def test_a_log_gets_progress_at_growing_intervals(monkeypatch, capfd):
    row = {"kind": "sync", "name": "item", "file": "a.py", "line": 1}
    records = [{"steps": 2, "memory": [{"operators": 600}], "findings": [row]}] * 2
    now = 0
    monkeypatch.setattr(progress, "time", argparse.Namespace(monotonic=lambda: now))
    shown = progress.Progress("check", 3)
    for now in range(200):  # noqa: B007
        shown.update(records)
    line = "check: 2 of 3 steps, 1,200 operators, 1 finding"
    expected = "".join(f"\n{line}, {seconds} s\n" for seconds in (5, 10, 20, 40, 80, 140))
    assert capfd.readouterr() == ("", expected)


def test_a_terminal_gets_progress_on_its_last_line_and_is_restored(tmp_path):
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "rows", "24", "cols", "80"], stdin=terminal, check=True)
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", *CHECK, "--", "sh", "-c", "read line"],
        cwd=tmp_path,
        env=environment(TERM="xterm"),
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    ):
        output = b""
        for awaited in (b"0 findings", b"report.sarif"):
            while awaited not in output:
                output += os.read(screen, 4096)
            os.write(screen, b"\n")
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"(?s)\x1b\[1;23r.*\x1b\[24;1H.*0 steps.*\x1b\[r.*on an emulated", output)


@pytest.mark.parametrize(
    ("python", "message"),
    [("missing", "no program"), ("true", "true is not"), (sys.executable, "this package instead")],
)
def test_a_wrong_vendor_python_is_refused_before_anything_runs(python, message, tmp_path):
    done, report = check_command(tmp_path, "--vendor", python, "--", "touch", "ran", status=2)
    assert message in done.stderr
    assert report is None and not (tmp_path / "ran").exists()


def test_what_the_emulator_cannot_run_is_not_blamed_on_the_program(monkeypatch):
    legacy = RuntimeError("Acl op is disabled! Please check the environment variable")
    monkeypatch.setenv("NPU_EMU_CHIP", "Ascend910B3")
    assert vendor_messages.of_exception(legacy).name == vendor_messages.UNJUDGED
    assert vendor_messages.of_exception(ModuleNotFoundError("x", name="timm")).kind == "error"
    monkeypatch.setenv("NPU_EMU_CHIP", "Ascend950DT")
    assert vendor_messages.of_exception(legacy).severity == "fails"


@pytest.mark.skipif(not VENDOR_PYTHON.exists(), reason="`make vendor-check` installs the wheel")
def test_the_vendors_wheel_adds_its_findings_and_changes_no_file(tmp_path):
    def script():
        import threading
        import warnings

        import torch

        import torch_npu

        warnings.simplefilter("ignore")
        with open("runs", "a+") as runs:
            runs.write("ran ")
            runs.seek(0)
            assert runs.read() == "before ran "
        x = torch.ones(4, 4).cuda()
        torch.lgamma(x)  # both
        if "open" not in torch_npu.__version__:
            x.double()  # narrowed
            x.long().argsort(stable=True)  # AI CPU
            torch.linalg.eigvals(x)  # fallback
            for call in (
                lambda: torch_npu.npu_transpose(x, (1, 0)),  # legacy
                lambda: torch.bmm(x[None].long(), x[None].long()),  # refused
            ):
                thread = threading.Thread(target=call)
                thread.start()
                thread.join()

    (path := tmp_path / "train.py").write_text(script_source(script))
    (tmp_path / "runs").write_text("before ")
    words = ["--vendor", VENDOR_PYTHON, "--transfer", "--", "sh", "-c", "python train.py"]
    _, report = check_command(tmp_path, *words, status=1)
    expected = {"both": "slow", "narrowed": "changes-results", "AI CPU": "slow"}
    expected |= {"fallback": "slow", "legacy": "advice", "refused": "fails"}
    assert sorted((row["line"], row["severity"]) for row in report["findings"]) == [
        (line_of(path, f"# {mark}"), severity) for mark, severity in expected.items()
    ]
    assert (tmp_path / "runs").read_text() == "before ran "
