"""Builds examples/extensions against the installed headers, as a user would, and runs them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.scripts import script_source
from tests.support import assert_matches, on_npu
from torch_npu.utils import cpp_extension

TESTS = Path(__file__).parent


def build_all():
    import runpy

    import setuptools
    from torch.utils.cpp_extension import BuildExtension

    from torch_npu.utils.cpp_extension import NpuExtension

    runpy.run_path("setup.py")
    setuptools.setup(
        name="probe",
        ext_modules=[NpuExtension("probe", ["extension_probe.cpp"], libraries=["ascendcl"])],
        cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
    )


def run(folder, *command, **settings):
    """Run a build step or a program. Nothing is optimized, and ccache helps if it is there."""
    environment = {
        "PATH": os.pathsep.join(
            [os.path.dirname(sys.executable), "/usr/lib/ccache", os.environ["PATH"]]
        ),
        "CXXFLAGS": "-O0 -g0",
        "MAX_JOBS": "1",
        "CCACHE_BASEDIR": str(folder),
        "CCACHE_NOHASHDIR": "1",
    }
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions")
    built_by_hand = shutil.ignore_patterns("build", "*.so")
    shutil.copytree(
        TESTS.parents[1] / "examples/extensions", folder, ignore=built_by_hand, dirs_exist_ok=True
    )
    return folder


@pytest.fixture(scope="module")
def built(examples):
    shutil.copy(TESTS / "extension_probe.cpp", examples)
    run(examples, sys.executable, "-c", script_source(build_all), "build_ext", "--inplace")
    return examples


@pytest.fixture(scope="module")
def ops(built):
    torch.npu.init()
    for name in ("operators.so", "stable.so", "probe.so"):
        torch.ops.load_library(built / name)
    return torch.ops


@pytest.fixture(scope="module")
def demo_output(built):
    return run(built, sys.executable, "demo.py")


@pytest.fixture
def package(built, demo_output):
    """The custom operator package that the demo has built."""
    return built / "build/custom"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize(
    "view", [lambda t: t, lambda t: t.T[1:, ::2], lambda t: t[:0], lambda t: t[2, 3]]
)
def test_an_extension_launches_an_operator_of_cann(ops, dtype, view):
    x, y = (torch.randn(2, 6, 5) * 9).to(dtype)
    got = ops.example.scaled_add(view(x.npu()), view(y.npu()), 3)
    assert_matches(got, torch.add(view(x), view(y), alpha=3))


LAUNCHES = {
    "cat": lambda x, y: [torch.cat([x, y], 1)],
    "sum": lambda x, y: [x.sum(0, keepdim=True)],
    "mm": lambda x, y: [x @ y],
    "gelu_backward": lambda x, y: [torch.ops.aten.gelu_backward(x, y, approximate="tanh")],
    "scale_each": lambda x, y: [x * 2, y * -3],
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_each_kind_of_argument_arrives(ops, name):
    operands = [torch.randn(4, 4), torch.randn(4, 4)]
    assert_matches(ops.probe.launch(name, on_npu(operands)), LAUNCHES[name](*operands), 1e-5)


def test_one_call_site_takes_a_tensor_or_none(ops):
    x, weight = torch.randn(3, 8), torch.randn(8)
    for rest in ([weight], [], [weight]):
        got = ops.probe.launch("layer_norm", on_npu([x, *rest]))
        assert_matches(got, [F.layer_norm(x, (8,), *rest, eps=0.25)])


def test_bad_launches_say_why(ops):
    x = torch.ones(4, 4, device="npu")
    with pytest.raises(RuntimeError, match=r"no aclnnNobodyWroteThis.*ASCEND_CUSTOM_OPP_PATH"):
        ops.probe.launch("unknown", [x])
    with pytest.raises(RuntimeError, match="same device"):
        ops.example.scaled_add(x, x.cpu(), 1)
    with pytest.raises(RuntimeError, match="aclnnMm needs a tensor on the NPU"):
        ops.probe.launch("mm", [x.cpu(), x.cpu()])
    with pytest.raises(RuntimeError, match=r"CANN refuses aclnnMm\(x="):
        ops.probe.launch("mm", [x.long(), x.long()])
    with pytest.raises(RuntimeError, match=r"(?s)must be on the NPU.*ERR00001"):
        ops.probe.copy(x.cpu(), 0)
    with pytest.raises(RuntimeError, match="ProbeCopy failed"):
        ops.probe.copy(x, 4)
    assert_matches(ops.example.scaled_add(x, x, 1), torch.full((4, 4), 2.0))


def test_guards_switch_streams_and_restore_them(ops):
    first, other = torch.npu.current_stream(), torch.npu.Stream()
    want = [stream.npu_stream for stream in (first, other, other, first)]
    assert ops.probe.handles_under_guards(other) == want


def test_a_c_function_fails_with_a_status(ops, capfd, recwarn):
    with pytest.raises(RuntimeError, match="the C function failed"):
        ops.probe.devices_under_guards(99)
    assert "99" in capfd.readouterr().err + "".join(str(w.message) for w in recwarn)


def test_an_extension_sees_settings_and_formats(ops, monkeypatch):
    for allowed in (True, False):
        monkeypatch.setattr(torch.npu.matmul, "allow_hf32", allowed)
        monkeypatch.setattr(torch.npu.conv, "allow_hf32", not allowed)
        monkeypatch.setattr(torch.npu.config, "allow_internal_format", not allowed)
        assert ops.probe.settings() == [allowed, not allowed, not allowed]
    x = torch.randn(20, 40).half()
    fractal, number = ops.probe.cast(x.npu(), 29)
    assert number == torch_npu.get_npu_format(fractal) == torch_npu.Format.FRACTAL_NZ
    assert_matches(fractal, x, 0)
    assert_matches(ops.probe.upload(1.5), torch.tensor(1.5).half())


def test_an_extension_adds_to_the_flop_count(ops):
    counter = torch_npu.utils.FlopsCounter()
    counter.start()
    ops.probe.count(21)
    counted = counter.get_flops()
    counter.stop()
    assert list(counted) == [42, 42]


@pytest.mark.parametrize("shift", [0, 3, -4, 45])
def test_the_stable_extension_rolls(ops, shift):
    for x in (torch.randn(4, 5), torch.arange(24).view(4, 6).T[1:], torch.empty(0, 3)):
        assert_matches(ops.stable_example.roll(x.npu(), shift), x.roll(shift), 0)


def test_the_stable_extension_imports_only_c_functions(built):
    listed = run(
        built, "nm", "--dynamic", "--undefined-only", "--just-symbols", "stable.so"
    ).split()
    from_the_system = "@(GLIBC|CXXABI|GCC)|^_ZN[KRO]*St|^_ITM_|^__gmon"
    imported = {name for name in listed if not re.search(from_the_system, name)}
    assert {"aoti_torch_get_current_npu_stream", "aclrtMemcpyAsync"} < imported
    assert not [name for name in imported if not re.match("aoti_torch_|torch_|aclrt", name)]


@pytest.mark.emulator
def test_the_demo(demo_output):
    lines = dict(line.split(": ") for line in demo_output.splitlines())
    got = {name: torch.tensor(json.loads(values)) for name, values in lines.items()}
    x = torch.arange(5.0)
    torch.testing.assert_close(
        got, {"scaled_add": 11 * x, "soft_cap": 2 * (x / 2).tanh(), "roll": x.roll(2)}
    )


@pytest.mark.emulator
@pytest.mark.parametrize("queue", [0, 2])
def test_extensions_stay_in_order_with_queued_operators(run_python, built, package, queue):
    def script():
        torch.npu.init()
        for name in ("operators.so", "stable.so", "probe.so"):
            torch.ops.load_library(built / name)
        ops = torch.ops
        assert ops.probe.devices_under_guards(1) == [0, 1, 1, 0]

        def step(x):
            return ops.example.soft_cap(
                ops.stable_example.roll(ops.probe.copy(x + 1, 0) * 2, 1).T, 3.0
            )

        def formula(x):
            return 3 * torch.tanh(((x.double() + 1) * 2).roll(1).T / 3)

        for device in ("npu:0", "npu:1"):
            with torch.npu.stream(torch.npu.Stream(device)):
                for dtype, limit in [(torch.float32, 1e-5), (torch.float16, 1e-2)] * 8:
                    x = torch.randn(7, 5).to(dtype)
                    got = step(x.to(device))
                    assert got.device == torch.device(device) and got.dtype == dtype
                    torch.testing.assert_close(got.cpu().double(), formula(x), atol=limit, rtol=0)

        x, graph = torch.zeros(7, 5, device="npu"), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            out = step(x)
        x.normal_()
        graph.replay()
        torch.testing.assert_close(out.cpu(), formula(x.cpu()).float())

    run_python(
        script,
        ASCEND_CUSTOM_OPP_PATH=f"/nowhere: {package} :",
        TASK_QUEUE_ENABLE=queue,
        NPU_EMU_DEVICES=2,
        NPU_EMU_JITTER=1,
    )


def test_a_broken_package_is_named(run_python, tmp_path):
    library = tmp_path / "op_api/lib/libcust_opapi.so"
    library.parent.mkdir(parents=True)
    library.write_text("not a library")
    errors = run_python(
        "torch.ones(2, device='npu')", status=1, ASCEND_CUSTOM_OPP_PATH=tmp_path
    ).stderr
    assert str(library) in errors
    assert "ASCEND_CUSTOM_OPP_PATH" in errors
    assert "Reinstall CANN" not in errors


def test_a_failed_build_keeps_the_package(tmp_path):
    library = tmp_path / "op_api/lib/libcust_opapi.so"
    library.parent.mkdir(parents=True)
    library.write_text("the last build")
    (tmp_path / "typo.cpp").write_text("int x = misspelled;")
    with pytest.raises(RuntimeError, match=r"typo.cpp:1.*misspelled"):
        cpp_extension.build_emulated_operators([tmp_path / "typo.cpp"], tmp_path)
    assert list(library.parent.iterdir()) == [library]
    assert library.read_text() == "the last build"


def test_bad_build_arguments_say_why(tmp_path, monkeypatch):
    build = cpp_extension.build_emulated_operators
    with pytest.raises(TypeError, match="sources must be a list"):
        build("kernel.cpp", tmp_path)
    with pytest.raises(ValueError, match="sources is empty"):
        build([], tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent\.cpp"):
        build([tmp_path / "absent.cpp"], tmp_path)
    with pytest.raises(ValueError, match="colon"):
        build([__file__], tmp_path / "a:b")
    monkeypatch.setenv("CXX", "absent++")
    with pytest.raises(FileNotFoundError, match=r"no compiler absent\+\+"):
        build([__file__], tmp_path)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"no include/acl/acl\.h"):
        cpp_extension.NpuExtension("name", ["source.cpp"])


def test_npu_extension_leaves_the_callers_lists_alone():
    folders = ["mine"]
    extension = cpp_extension.NpuExtension("name", ["source.cpp"], include_dirs=folders)
    assert folders == ["mine"]
    assert extension.include_dirs[0] == "mine"


def test_a_cpp_program_trains(examples):
    prefix = f"-DCMAKE_PREFIX_PATH={cpp_extension.cmake_prefix_path}"
    run(examples, "cmake", "-S", "program", "-B", "program/build", "-G", "Ninja", prefix)
    run(examples, "cmake", "--build", "program/build")
    for queue in "01":
        output = run(examples, "program/build/fit_line", TASK_QUEUE_ENABLE=queue)
        found = re.fullmatch(r"on npu:0: slope (\S+), intercept (\S+)\n", output)
        assert [float(value) for value in found.groups()] == pytest.approx([3, -1], abs=1e-4)
