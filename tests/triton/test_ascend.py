"""triton-ascend on the emulator. It is also imported as `triton`, so it needs its own process."""

from pathlib import Path

import pytest

from tests.triton.support import needs_triton_ascend, pytest_script, under_triton_ascend

pytestmark = [needs_triton_ascend, pytest.mark.emulator]


def test_its_language_and_runtime(run_python):
    kernels = Path(__file__).with_name("ascend_kernels.py")
    run_python(pytest_script(kernels), **under_triton_ascend())


def test_it_may_be_imported_before_torch_and_a_card_keeps_its_classes(run_python):
    def script():
        import triton

        entry = triton.backends.backends["ascend"]
        from unittest import mock

        import torch

        import torch_npu

        assert not torch.npu.is_initialized()
        with mock.patch.object(torch_npu._C, "is_emulated", return_value=False):
            assert triton.backends.backends["ascend"].compiler is entry.compiler
        assert type(triton.runtime.driver.active.utils).__module__.startswith("torch_npu.")

    run_python(script, head="", **under_triton_ascend())


def test_another_release_is_refused_by_name(run_python, tmp_path):
    def script():
        import pytest
        import triton
        from triton.backends.compiler import GPUTarget
        from triton.compiler.compiler import make_backend

        refusal = r"triton-ascend 3\.2\.2, only 3\.2\.0"
        with pytest.raises(RuntimeError, match=refusal):
            triton.runtime.driver.active.get_current_target()
        with pytest.raises(RuntimeError, match=refusal):
            make_backend(GPUTarget("npu", "Ascend910B3", 0))

    (record := tmp_path / "triton_ascend-3.2.2.dist-info").mkdir()
    (record / "METADATA").write_text("Name: triton-ascend\nVersion: 3.2.2\n")
    run_python(script, PYTHONPATH=f"{tmp_path}:{under_triton_ascend()['PYTHONPATH']}")


def test_a_release_that_reads_entry_points_keeps_one_backend_for_a_card(run_python):
    """Those after 3.2 find their backends as upstream Triton does, so that stands in for them."""

    def script():
        from importlib import metadata
        from unittest import mock

        import torch_npu

        points = [
            metadata.EntryPoint("ascend", "triton.backends.amd", "triton.backends"),
            metadata.EntryPoint("npu", "torch_npu_autoload.triton_backend", "triton.backends"),
        ]
        with mock.patch.object(metadata, "entry_points", lambda: metadata.EntryPoints(points)):
            from triton.backends import backends
        assert list(backends) == ["ascend"]
        with mock.patch.object(torch_npu._C, "is_emulated", return_value=False):
            assert backends["ascend"].compiler.__module__ == "triton.backends.amd.compiler"

    run_python(script)
