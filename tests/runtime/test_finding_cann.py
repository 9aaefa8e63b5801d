"""Loading an installed CANN, intact or broken. A copy of the emulator stands in for it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from torch_npu import _C

pytestmark = pytest.mark.emulator

QUICK_START = Path(__file__).parents[2] / "examples/quick_start.py"

# Runs a command with a private /dev that contains a card's device node.
WITH_CARD = (
    "unshare", "--map-root-user", "--mount", "sh", "-c",
    'mkdir -p dev && mount --rbind /dev dev && mount -t tmpfs none /dev && touch /dev/davinci0 && '
    'ln -s "$PWD"/dev/null "$PWD"/dev/urandom /dev && exec "$@"', "sh",
)  # fmt: skip


@pytest.fixture
def cann(tmp_path):
    return Path(shutil.copytree(_C.emulator_home(), tmp_path / "Ascend/ascend-toolkit/latest"))


@pytest.fixture(params=["a card", "TORCH_NPU_RUNTIME=cann"])
def run_wanting_cann(request, run_python, tmp_path):
    if request.param != "a card":
        return lambda script, **settings: run_python(script, TORCH_NPU_RUNTIME="cann", **settings)
    if subprocess.run([*WITH_CARD, "true"], cwd=tmp_path, capture_output=True).returncode != 0:
        pytest.skip("this system does not allow a mount namespace")
    return lambda script, **settings: run_python(
        script, prefix=WITH_CARD, TORCH_NPU_RUNTIME="auto", **settings
    )


def works_from(home):
    def script():
        assert (torch.ones(3, device="npu") * 2).sum().item() == 6
        loaded = {
            line.split()[-1]
            for line in Path("/proc/self/maps").read_text().splitlines()
            if ("/lib64/lib" in line and "emulator" in line) or "Ascend" in line
        }
        assert loaded and all(path.startswith(str(home)) for path in loaded), loaded

    return script


def refuses(message):
    def script():
        with pytest.warns(UserWarning, match=message):
            assert not torch.npu.is_available()
        with pytest.raises(RuntimeError, match=message):
            torch.ones(1, device="npu")

    return script


def rename_in(library, name):
    """Corrupt the name of a symbol or a dependency in a library."""
    library.write_bytes(library.read_bytes().replace(name + b"\0", name[:-1] + b"_\0"))


def test_cann_is_found_through_its_variable(run_wanting_cann, cann):
    run_wanting_cann(works_from(cann), ASCEND_HOME_PATH=cann)


@pytest.mark.parametrize("root", ["HOME", "CONDA_PREFIX"])
def test_cann_is_found_without_set_env(run_python, cann, tmp_path, root):
    run_python(works_from(cann), TORCH_NPU_RUNTIME="cann", ASCEND_HOME_PATH="", **{root: tmp_path})


@pytest.mark.parametrize(("chip", "runtime"), [("Ascend910B3", "v100"), ("Ascend950DT", "v200")])
def test_libraries_that_cann_loads_lazily_are_found_without_set_env(
    run_python, cann, chip, runtime
):
    def script():
        import ctypes
        import re

        assert torch.ones(1, device="npu").item() == 1
        maps = Path("/proc/self/maps").read_text()
        assert set(re.findall(r"libruntime_(v...)", maps)) == {runtime} and "libtsdclient" in maps
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        assert getenv(b"ASCEND_AICPU_PATH").decode() == str(cann)

    run_python(
        script,
        TORCH_NPU_RUNTIME="cann",
        ASCEND_HOME_PATH=cann,
        LD_LIBRARY_PATH="",
        NPU_EMU_CHIP=chip,
    )


@pytest.mark.parametrize("variable", ["HOME", "ASCEND_HOME_PATH"])
def test_a_cann_without_a_card_does_not_fall_back_to_the_emulator(
    run_python, cann, tmp_path, variable
):
    place = {variable: tmp_path if variable == "HOME" else cann}
    works = 'assert torch.ones(1, device="npu").item() == 1'
    run_python(works, TORCH_NPU_RUNTIME="auto", **place)
    (cann / "include/npu_emu_operator.h").unlink()  # now it looks like a real CANN
    run_python(refuses("sees no card.*RUNTIME=emulator"), TORCH_NPU_RUNTIME="auto", **place)
    run_python(works, TORCH_NPU_RUNTIME="emulator", **place)


def test_a_driver_without_a_card_does_not_fall_back_to_the_emulator(run_python):
    with_driver = (
        "unshare", "--map-root-user", "--mount", "sh", "-c",
        'mount -t tmpfs none /usr/local && mkdir -p /usr/local/Ascend/driver/lib64 && exec "$@"',
        "sh",
    )  # fmt: skip
    if subprocess.run([*with_driver, sys.executable, "-c", ""], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, and a Python outside /usr/local")
    run_python(refuses("Ascend/driver.*sees no card"), prefix=with_driver, TORCH_NPU_RUNTIME="auto")


def test_dependencies_are_found_without_a_library_path(run_python, cann):
    (cann / "runtime/lib64").mkdir()
    # Move the operator library to a folder that the dynamic loader does not search.
    (cann / "lib64/libopapi.so").rename(cann / "runtime/lib64/libopapi.so")
    (cann / "lib64/libnnopbase.so").rename(cann / "lib64/libopapi_math.so")
    run_python(works_from(cann), TORCH_NPU_RUNTIME="cann", ASCEND_HOME_PATH=cann)


def test_a_missing_cann_is_never_replaced_by_the_emulator(run_wanting_cann, tmp_path):
    run_wanting_cann(
        refuses("holds no lib64/libascendcl.so.*Install CANN"), ASCEND_HOME_PATH=tmp_path
    )


def test_a_missing_library(run_wanting_cann, cann):
    (cann / "lib64/libopapi.so").unlink()

    def script():
        with pytest.raises(RuntimeError, match=r"libopapi.so.*Reinstall CANN.*operator package"):
            torch.ones(1, device="npu")

    run_wanting_cann(script, ASCEND_HOME_PATH=cann)


def test_a_missing_dependency(run_wanting_cann, cann):
    rename_in(cann / "lib64/libascendcl.so", b"libgcc_s.so.1")
    run_wanting_cann(refuses("libgcc_s.so._: cannot open.*Reinstall CANN"), ASCEND_HOME_PATH=cann)


def test_a_missing_symbol(run_wanting_cann, cann):
    rename_in(cann / "lib64/libascendcl.so", b"aclrtStreamQuery")
    run_wanting_cann(
        refuses("CANN 9.1.0 .* lacks aclrtStreamQuery. Install a complete CANN"),
        ASCEND_HOME_PATH=cann,
    )


def test_a_version_that_is_too_old(run_wanting_cann, cann):
    run_wanting_cann(
        refuses("CANN 8.0.0 .* is too old. Install 8.1.RC1"),
        ASCEND_HOME_PATH=cann,
        NPU_EMU_CANN="8.0.0",
    )


def test_a_missing_operator_names_its_symbol_and_the_version(run_python, cann):
    rename_in(cann / "lib64/libopapi.so", b"aclnnErf")

    def script():
        with pytest.raises(NotImplementedError, match=r"aten::erf.*CANN 8.3.RC1 has no aclnnErf"):
            torch.ones(1, device="npu").erf()

    run_python(
        script,
        TORCH_NPU_RUNTIME="cann",
        ASCEND_HOME_PATH=cann,
        NPU_EMU_CANN="8.3.rc1",
        TORCH_NPU_FALLBACK_CPU_DISABLE=1,
    )


@pytest.mark.parametrize("version", ["8.1.RC1", "8.2.RC1", "8.3.RC1", "8.5.0", "9.0.0"])
def test_the_quick_start_trains_on_older_versions(run_python, version):
    def script():
        import ctypes
        import runpy
        import sys

        from torch_npu import _C

        assert torch.npu.get_device_properties(0).total_memory == 64 << 30
        sys.argv[1:] = ["--epochs", "3"]
        runpy.run_path(str(QUICK_START), run_name="__main__")
        operators = ctypes.CDLL(_C.emulator_home() + "/lib64/libopapi.so")
        for newer in ("aclrtGetDeviceInfo", "aclnnFastLayerNorm"):
            assert hasattr(operators, newer) == (version >= "9")
        assert _C.cann_version() == version

    done = run_python(script, NPU_EMU_CANN=version)
    assert float(done.stdout.split("accuracy ")[-1].split("%")[0]) > 95
