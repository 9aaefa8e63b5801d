"""The scan of the user's source. A comment such as `# branch advice` marks an expected finding."""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

from torch_npu_tools.check.scan import Run, packages, scan, uses_npu
from torch_npu_tools.user_code import Project

PYTHON = [sys.executable, "main.py"]
MARK = re.compile(r"# (package|cuda|branch|scan|error) (fails|changes-results|advice)$")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("PYTHONPATH", raising=False)


def write(files):
    """Write the files, and return the findings that their comments mark."""
    marked = []
    for name, text in files.items():
        text = textwrap.dedent(text).lstrip("\n")
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "w", encoding="utf-8") as file:
            file.write(text)
        marks = enumerate(map(MARK.search, text.splitlines()), 1)
        marked += [(name, line, *mark.groups()) for line, mark in marks if mark]
    return sorted(marked)


def found(rows):
    return sorted((os.path.relpath(r["file"]), r["line"], r["kind"], r["severity"]) for r in rows)


def assert_marked(files, transfer=True, command=PYTHON, **options):
    marked = write({"main.py": files} if isinstance(files, str) else files)
    rows = scan(command, transfer, **options)
    assert found(rows) == marked
    return rows


def test_packages_and_their_guards():
    rows = assert_marked("""
        import importlib, sys, torch
        from contextlib import suppress
        from typing import TYPE_CHECKING
        from apex.optimizers import FusedAdam, FusedLAMB  # package fails
        from numba import cuda, njit  # package fails
        import numba, deepspeed.ops.adam, apexcharts
        import triton.language as tl  # package advice
        import triton.testing
        importlib.import_module("xformers.ops")  # package fails
        if TYPE_CHECKING:
            import cupy
        try:
            import flash_attn  # package advice
        except ImportError:
            flash_attn = None
        try:
            import cupy  # package fails
        except ImportError:
            sys.exit("install cupy")
        try:
            import cupy  # package fails
        except KeyboardInterrupt:
            pass
        with suppress(ImportError):
            import pynvml  # package advice
        if importlib.util.find_spec("flashinfer"):
            import flashinfer  # package advice
        has_gpu = torch.cuda.is_available()
        if has_gpu:  # The transfer makes this true.
            import tensorrt  # package fails
        if not torch.npu.is_available():
            import tensorrt
        def called():
            import mamba_ssm  # package fails
        def optional():
            if not sys.argv[1:]:
                return
            import mamba_ssm  # package advice
        def probed():
            import mamba_ssm  # package advice
        def unused():
            import mamba_ssm  # package advice
        if __name__ == "__main__":
            called(), optional()
            try:
                probed()
            except Exception:
                pass
    """)
    advice = {row["name"]: row["advice"] for row in rows}
    assert "NpuFusedAdamW" in advice["apex.optimizers"]
    assert "triton-ascend" in advice["triton"]


def test_imports_are_followed_through_the_users_modules_only(tmp_path, monkeypatch):
    write({"../library/helper.py": "import cupy"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "library"))
    monkeypatch.syspath_prepend(tmp_path / "library")
    monkeypatch.syspath_prepend(tmp_path)
    files = {
        "main.py": """
            import helper, apex, net.model
            def later():
                from spaces.lazy import x
            try:
                import fast
            except ImportError:
                pass
        """,
        "apex.py": "'A module of the user, which only shares the name.'",
        "net/__init__.py": "",
        "net/model.py": "from . import layers\nif __name__ == '__main__':\n    import cupy",
        "net/layers.py": "from .model import *\nimport xformers  # package fails",
        "spaces/lazy.py": "import cupy  # package advice",
        "fast.py": "import flash_attn  # package advice",
        "plugin.py": "import pynvml  # package fails",
        "unused.py": "import cupy",
    }
    assert_marked(files, executed={os.path.abspath("plugin.py")})


def test_what_the_run_shows_decides_a_lazy_import():
    write({"main.py": "class Net:\n  def step(self):\n    x = 1\n    import cupy\nrun(Net())"})
    ran = frozenset({(os.path.abspath("main.py"), 3)})
    runs = Run(), Run(lines=ran), Run(lines=ran, is_complete=True)
    severities = [scan(PYTHON, True, run=run)[0]["severity"] for run in runs]
    assert severities == ["advice", "fails", "advice"]


def test_cuda_sources():
    files = {
        "main.py": """
            import subprocess
            from numba import cuda  # package fails
            from torch.utils.cpp_extension import load, load_inline
            import fast_ops  # cuda fails
            files = ["op.cpp", f"{folder}/op.cu"]
            load("op", files)  # cuda fails
            load("op", ["op.cpp"])
            load_inline("op", cpp_sources="", cuda_sources=code)  # cuda fails
            load_inline("op", cpp_sources=code, cuda_sources=None)
            subprocess.run(["nvcc", "op.cu"])  # cuda fails
            subprocess.run(["nvcc", "--version"])
            @cuda.jit  # cuda fails
            def kernel(x): ...
            try:
                load("op", files)  # cuda advice
            except Exception:
                pass
        """,
        "setup.py": "setup(ext_modules=[CUDAExtension('fast_ops', ['fast.cu'])])",
    }
    assert any("op.cu" in row["detail"] for row in assert_marked(files))


def test_the_forms_of_a_turned_test():
    assert_marked("""
        import torch, torch.distributed as dist
        device = torch.device("cuda")
        kind, GPUS = device.type, ("cuda", "xpu")
        if device.type == "cuda": wrap()  # branch changes-results
        if "cuda" != x.device.type: wrap()  # branch changes-results
        if kind in GPUS: wrap()  # branch changes-results
        if str(device).startswith("cuda"): wrap()  # branch changes-results
        if "cuda" in f"{x.device}": wrap()  # branch changes-results
        if str(device).split(":")[0] == "cuda": wrap()  # branch changes-results
        if x.type() == "torch.cuda.HalfTensor": wrap()  # branch changes-results
        if dist.get_backend() == "nccl": wrap()  # branch changes-results
        dtype = {"cuda": torch.half}.get(device.type, torch.float)  # branch changes-results
        match device.type:
            case "cuda" | "mps":  # branch changes-results
                wrap()
        def configure(model, name):
            if name == "cuda": wrap()  # branch changes-results
        configure(model, kind)
        class Trainer:
            def __init__(self, where):
                self.where = where
            def step(self):
                if "cuda" in str(self.where): wrap()  # branch changes-results
        Trainer(device).step()
    """)


def test_strings_and_tests_that_know_the_npu_are_not_turned():
    assert_marked("""
        import torch
        device = "cuda:0"
        device_type = "cuda" if "cuda" in device else "cpu"
        if device_type == "cuda" or str(device).startswith("cuda"): wrap()
        if args.device == "cuda" or "cuda" in str(args.device) or args.type == "cuda": wrap()
        if cfg.device.type == "cuda": wrap()
        def configure(device_type):
            if device_type == "cuda": wrap()
        configure(device_type)
        device = torch.device(device)
        if device == "cuda": wrap()  # This is false on CUDA too.
        if device == torch.device("cuda") or device.type != "cpu" or x.is_cuda: wrap()
        if device.type in ("cuda", "npu"): wrap()
        if device.type == "cuda" or device.type == "npu": wrap()
        if device.type == "cuda": wrap()
        elif device.type == "npu": wrap()
        name = device.type
        name = "cuda"
        if name == "cuda": wrap()
        match device.type:
            case "cuda": wrap()
            case "npu": wrap()
    """)


def test_a_branch_has_the_severity_of_its_effect():
    rows = assert_marked("""
        import torch, time
        from torch.nn.parallel import DistributedDataParallel
        device = torch.device("cuda")
        if device.type == "cuda":  # branch changes-results
            model = DistributedDataParallel(model.cuda())
        if device.type == "cuda":  # branch advice
            torch.cuda.synchronize()
            torch.backends.cudnn.benchmark = True
            peak = torch.cuda.max_memory_allocated() / 2**20
            print(f"{peak} MiB")
        else:
            peak = 0
        on_gpu = device.type == "cuda"  # branch advice
        loader = DataLoader(data, pin_memory=on_gpu, num_workers=4 if on_gpu else 0)
        options = {"pin_memory": True} if on_gpu else {}
        optimizer = AdamW(weights, **(dict(fused=True) if on_gpu else {}))
        amp = wanted and device.type == "cuda"  # branch changes-results
        print(amp)
        scaler = torch.amp.GradScaler(enabled=amp)
        dtype = torch.bfloat16 if device.type == "cuda" else torch.float  # branch changes-results
        model.to(dtype)
        if device.type == "cuda":  # branch advice
            x = x.cuda(non_blocking=True)
        else:
            x = x.to(device)
        if device.type == "cuda":  # branch advice
            from flash_attn import flash_attn_func
            y = flash_attn_func(x, x, x)
        else:
            y = attention(x)
        if device.type == "cuda":  # branch changes-results
            import pynvml
            pynvml.nvmlInit()
            model = DistributedDataParallel(model)
        if torch.distributed.get_backend() == "nccl":  # branch advice
            torch.distributed.barrier(device_ids=[0])
        else:
            torch.distributed.barrier()
        assert device.type == "cuda"  # branch fails
        if device.type == "cuda":  # branch fails
            backend = "nccl"
        elif device.type == "cpu":
            backend = "gloo"
        else:
            raise ValueError(device)
        if args.fp8:
            assert device.type == "cuda"  # branch advice
        def is_gpu(device):
            return device.type == "cuda"  # branch advice
        def wait():
            if not is_gpu(device):
                return
            torch.cuda.synchronize()
        def shard():
            if device.type != "cuda":  # branch changes-results
                return
            fully_shard(model)
        def unused():
            if device.type == "cuda":  # branch advice
                fully_shard(model)
        if args.shard:
            shard(), wait()
    """)
    assert "skips DistributedDataParallel" in next(r for r in rows if r["line"] == 4)["detail"]


def test_cuda_calls_without_the_transfer():
    program = """
        import torch, torch_npu
        from torch.cuda import synchronize
        synchronize()  # cuda fails
        x = torch.ones(1, device="cuda:0")  # cuda fails
        x = (x
             .cuda())  # cuda fails
        torch.cuda.empty_cache()  # cuda advice
        torch.cuda.manual_seed(0)  # cuda changes-results
        with torch.autocast("cuda"): ...  # cuda changes-results
        if x.is_cuda: wrap()  # branch changes-results
        if args.time:
            synchronize()  # cuda advice
        if torch.cuda.is_available():
            synchronize()
        if args.use_gpu:
            x.cuda()
        try:
            torch.cuda.is_current_stream_capturing()
        except Exception:
            pass
        x.to("cuda" if torch.cuda.is_available() else "npu")
    """
    assert_marked(program, transfer=False)


@pytest.mark.parametrize("line", ["", "from torch_npu.contrib import transfer_to_npu"])
def test_cuda_calls_with_the_transfer(line):
    program = f"""
        import torch
        {line}
        torch.cuda.synchronize(), torch.ones(1).cuda(), torch.cuda.memory._snapshot()
        torch.cuda.get_arch_list()  # cuda advice
        if torch.cuda.is_available():
            torch.cuda.power_draw()  # cuda fails
    """
    assert_marked(program, transfer=not line)


COMMANDS = [
    "python -u tools/train.py --steps 2",
    "python -m tools.train",
    "python -m tools",
    "torchrun --nproc-per-node 2 -m tools.train",
    "accelerate launch tools/train.py",
    "bash run.sh",
    "./scripts/inner",
    "pytest -m slow -c tox.ini",
    "python -m pytest tests/test_a.py::test_b",
    "bash -lc 'cd tools && python train.py'",
    "python -c 'import tools.train'",
    "python demo.ipynb",
]


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "import cupy"}, *cells]})


@pytest.mark.parametrize("command", COMMANDS)
def test_any_command_leads_to_the_source(command):
    import shlex

    files = {
        "tools/train.py": "import torch_npu\nimport cupy  # package fails",
        "tools/__main__.py": "from . import train",
        "tests/test_a.py": "import tools.train",
        "tox.ini": "",
        "run.sh": "\ufeff# python other.py\r\necho \"it's\r\nsh run.sh; \\\r\n scripts/inner\r\n",
        "scripts/inner": '#!/bin/sh\npython "$(dirname "$0")/../tools/train.py"',
        "other.py": "import xformers",
        "demo.ipynb": notebook("!python tools/train.py"),
    }
    assert_marked(files, command=shlex.split(command))
    assert uses_npu(shlex.split(command))


def test_a_finding_in_a_notebook_has_its_cell():
    write({"a.ipynb": notebook("%matplotlib inline\nx = y.device.type", "\nassert x == 'cuda'")})
    rows = scan(["python", "a.ipynb"], True)
    assert found(rows) == [("a.ipynb#cell-3", 2, "branch", "fails")]


@pytest.mark.parametrize(
    ("program", "arguments", "expected"),
    [
        ('"To do: torch_npu."\n# x.npu()\nprint("no npu: here")\nx.cuda()', "", False),
        ("import torch_npu\nx.cuda()", "", True),
        ("import own", "", True),
        ("x = torch.ones(1, device=f'npu:{rank}')", "", True),
        ("if x.device.type in ('cuda', 'npu') or x.device.type == 'npu': ...", "", False),
        ("parser.add_argument('--device', choices=['cuda', 'npu'])", "", False),
        ("x.to(args.device)", "--device=npu:1", True),
        ("import torch\nd = 'cuda' if torch.cuda.is_available() else 'npu'", "", True),
        ("try:\n import torch_npu\nexcept ImportError:\n pass\nx.to(args.device)", "", True),
        ("try:\n import torch_npu\nexcept ImportError:\n pass\nx.cuda()", "", False),
        ("if args.device == 'npu':\n import torch_npu", "--device cuda", False),
        ("def broken(:", "", False),
    ],
)
def test_whether_a_program_uses_the_npu(program, arguments, expected):
    write({"main.py": program, "own.py": "def pick():\n    return x.npu()"})
    assert uses_npu([*PYTHON, *arguments.split()]) is expected


def test_a_librarys_launcher_is_judged_by_the_library(tmp_path, monkeypatch):
    write({"../lib/knows/__init__.py": "", "../lib/knows/device.py": "import torch_npu"})
    write({"../lib/plain/__init__.py": "", "plugin.py": "", "cuda.py": "x.cuda()"})
    for name in ("knows", "plain"):
        write({f"../bin/{name}": f"#!/usr/bin/python\nfrom {name}.cli import main\nmain()"})
        os.chmod(f"../bin/{name}", 0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"))
    monkeypatch.setattr(sys, "path", ["", str(tmp_path / "lib")])
    commands = "knows fit", "python -m knows.cli", "knows plugin.py", "knows cuda.py", "plain fit"
    assert [uses_npu(command.split()) for command in commands] == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\xef\xbb\xbf# \xc3\xa9\r\nimport cupy\r\n", "import cupy"),
        (b"x = '\\d'\rimport cupy\r", "import cupy"),
        (b"# \x0c \xe2\x80\xa8\nimport cupy", "import cupy"),
        ("# coding: gbk\nimport cupy  # 显卡".encode("gbk"), "import cupy  # 显卡"),
        (b"\n\n# \xe9\nimport cupy", "cannot be decoded"),
        ("import cupy".encode("utf-16"), "cannot be decoded"),
        (b"# coding: nonsense\n", "cannot be decoded"),
        (b"\x7fELF\0\0", "null bytes"),
        (b"x = 1\nprint 'a'", "not valid Python"),
        (b"x = " + b"-" * 100_000 + b"1", "nested too deeply"),
        (b"#" * (5 << 20), "larger than 4 MiB"),
    ],
    ids=range(11),
)
def test_files_as_people_save_them(content, expected):
    write({"main.py": "import odd, loop.a.b, pipe"})
    os.symlink("loop", "loop")
    os.mkfifo("pipe.py")
    with open("odd.py", "wb") as file:
        file.write(content)
    (row,) = scan([*PYTHON, "pipe.py", "loop"], True)
    if row["kind"] == "package":
        assert (row["line"], row["source"]) == (2, expected)
    else:
        assert (row["kind"], row["name"]) == ("scan", "odd.py")
        assert expected in row["detail"]


def test_whose_code_a_file_is(tmp_path, monkeypatch):
    def editable(folder):
        return json.dumps({"url": (tmp_path / folder).as_uri(), "dir_info": {"editable": True}})

    files = {
        "../site/a.dist-info/direct_url.json": editable("an editable"),
        "../site/b.dist-info/direct_url.json": editable("project"),
        "../site/legacy.pth": f"import os\n{tmp_path}/legacy",
        "vendored/c-1.dist-info/RECORD": "c/__init__.py,,\nsix.py,,\n../../bin/tool,,",
        "../env/bin/python": "",
    }
    write(files)
    os.symlink(tmp_path / "library", "linked")
    monkeypatch.setattr("site.getusersitepackages", lambda: str(tmp_path / "site"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([".", "src", "third_party", "../library"]))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "compiled")
    owns = Project([os.getcwd()]).owns
    users = "main.py net/a.py src/net/a.py bin/train vendored/mine.py ../sibling/a.py <stdin>"
    others = """
        third_party/a.py ../library/a/b.py linked/a.py ../legacy/a.py ../site/a.py ../env/bin/swift
        vendored/c/d.py vendored/six.py vendored/bin/tool .venv/lib/site-packages/a.py api_pb2.py
        compiled/ab/c.py /tmp/torchinductor_me/a.py hf/transformers_modules/a.py <eval_with_key>.1
    """
    assert [file for file in users.split() if not owns(file)] == []
    assert list(filter(owns, [*others.split(), "../an editable/a.py", json.__file__])) == []
    assert not owns(f"anywhere/b2/c{'b2x' * 17}.py")
    assert Project([os.getcwd(), "../library/train.py"]).owns("../library/a/b.py")


def test_the_tables_agree_with_torch_and_torch_npu():
    import importlib

    import torch

    import torch_npu

    for package in packages.table().values():
        for name in re.findall(r"\b(?:torch_npu|torch|F)(?:\.\w+)+", package.advice):
            root, *parts = name.split(".")
            value = {"torch": torch, "torch_npu": torch_npu, "F": torch.nn.functional}[root]
            for part in parts:
                if not hasattr(value, part):
                    importlib.import_module(f"{value.__name__}.{part}")
                value = getattr(value, part)


def test_the_calls_that_fail_under_the_vendors_transfer_agree_with_the_measured_table():
    from torch_npu._debug.check.transfer_gaps import TABLE

    gaps = json.loads(TABLE.read_text())["gaps"]
    # The others depend on arguments or on what is done with the result, which only a run sees.
    names = [name for name in gaps if re.fullmatch(r"torch\.cuda(\.[a-z_]+)+", name)]
    names.remove("torch.cuda.get_device_capability")
    write({"main.py": "import torch\n" + "".join(f"{name}()\n" for name in names)})
    severities = {row["name"]: row["severity"] for row in scan(PYTHON, True)}
    assert severities == {name: "fails" if gaps[name] else "advice" for name in names}


def check(*arguments):
    command = [os.path.join(os.path.dirname(sys.executable), "torch-npu"), "check", *arguments]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NPU_EMU_")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    with open("npu-check/report.json", encoding="utf-8") as file:
        return done, json.load(file)["findings"]


@pytest.mark.emulator
def test_one_run_names_everything_once_and_changes_nothing():
    files = {
        "main.py": """
            import importlib, importlib.util, sys, types
            import torch, torch_npu
            assert torch.cuda.empty_cache is torch.cuda.memory.empty_cache
            try:
                torch.cuda.current_stream()
            except Exception:
                print("handled")
            spec = importlib.util.find_spec("lazy")
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules["lazy"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["lazy"])
            getattr(importlib.import_module("plug" + "in"), "step")(torch.ones(1, device="npu"))
            from apex.optimizers import FusedAdam  # package fails
            import xformers.ops  # package fails
            torch.cuda.synchronize()  # cuda fails
        """,
        "plugin.py": """
            def step(x):
                if x.neg().device.type == "cuda":  # branch changes-results
                    x.half()
            def unused(x):
                if x.neg().device.type == "cuda":  # branch advice
                    x.half()
        """,
        "lazy.py": "print('loaded')",
    }
    marked = write(files)
    done, findings = check("main.py")
    assert found(findings) == marked, done.stderr
    assert done.returncode == 3
    assert "handled" in done.stdout
    assert "loaded" not in done.stdout
