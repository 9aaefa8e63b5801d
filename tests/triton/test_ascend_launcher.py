"""What triton-ascend needs from us on a card, where it compiles and launches by itself.

Its own driver builds its own C++ launcher against our headers and library. Only CANN's low-level
runtime, which the emulator lacks, is a stand-in: see cann_runtime/.
"""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import torch_npu
from tests.support import keep_busy
from tests.triton.support import TRITON_ASCEND, needs_triton_ascend

pytestmark = pytest.mark.emulator


RUNTIME = Path(__file__).parent / "cann_runtime"


@pytest.fixture
def cann(tmp_path):
    """A folder with the emulator's headers and libraries, and those of the stand-in."""
    emulator, home = Path(torch_npu._C.emulator_home()), tmp_path / "cann"
    for folder in ("lib64", "pkg_inc/runtime"):
        (home / folder).mkdir(parents=True)
    (home / "include").symlink_to(emulator / "include")
    (home / "pkg_inc/runtime/runtime").symlink_to(RUNTIME)
    (home / "lib64/libascendcl.so").symlink_to(emulator / "lib64/libascendcl.so")
    command = [
        "c++",
        "-std=c++20",
        "-shared",
        "-fPIC",
        f"-I{home}/include",
        RUNTIME / "runtime.cpp",
    ]
    command += [f"-L{home}/lib64", "-lascendcl", "-o", home / "lib64/libruntime.so"]
    subprocess.run(command, check=True)
    return home


@needs_triton_ascend
def test_its_launcher_builds_and_launches_in_stream_order(run_python, cann, tmp_path):
    def script():
        from triton.backends.ascend.driver import NPUDriver

        torch.npu.init()
        os.environ["ASCEND_HOME_PATH"] = str(cann)
        driver = NPUDriver()
        assert driver.get_current_target().arch == torch.npu.get_device_name()
        source = SimpleNamespace(signature={0: "*i64", 1: "*i64", 2: "i32"})
        metadata = SimpleNamespace(debug=False, shared=1, mix_mode="aiv", parallel_mode="simd")
        vars(metadata).update(compile_on_910_95=False, force_simt_only=False)
        vars(metadata).update(workspace_size=64, lock_num=1, lock_init_value=-7)
        launcher = driver.launcher_cls(source, metadata)
        function = driver.utils.load_binary("copy aiv", b"binary", 1, 0)[1]

        def launch(function, x):
            out = torch.zeros(len(x) + 1, dtype=torch.int64, device="npu")
            hooks = (None, None, None)
            stream, name = driver.get_current_stream(), {"kernel_name": "copy"}
            launcher(1, 1, 1, stream, function, name, *hooks, x, out, x.nbytes)
            return out

        for stream in (torch.npu.current_stream(), torch.npu.Stream()):
            with stream:
                x = torch.arange(8, device="npu")
                keep_busy()
                # The lock gets the block of a temporary that the stream has yet to write and read.
                x = (x + 1) * 2 + (x + 2) + (x + 3)
                assert launch(function, x).tolist() == [4 * i + 7 for i in range(8)] + [-7]

    # Precompiling the launcher's header would double the time, and it is compiled only once here.
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\n[ "$2" = c++-header ] || exec c++ "$@"\n')
    compiler.chmod(0o700)
    run_python(
        script,
        CC=compiler,
        PYTHONPATH=f"{TRITON_ASCEND}:{Path(__file__).parents[2]}",
        TRITON_CACHE_DIR=tmp_path / "cache",
        LD_LIBRARY_PATH=cann / "lib64",
        TASK_QUEUE_ENABLE=1,
    )


def test_the_version_module_names_the_build():
    assert torch_npu.version.__version__ == torch_npu.__version__
    commit = torch_npu.version.git_version
    assert commit == "Unknown" or len(bytes.fromhex(commit)) in (20, 32)
