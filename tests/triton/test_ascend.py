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
