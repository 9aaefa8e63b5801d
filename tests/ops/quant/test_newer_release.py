"""The quantization modes that the 950 gains after CANN 9.1."""

from pathlib import Path

import pytest


@pytest.mark.emulator
def test_the_cases_that_need_a_newer_release(run_python):
    def script():
        from tests.ops.harness import check
        from tests.ops.quant.cases_block_quantize import AFTER_9_1, GROUPED_MX
        from tests.ops.test_fused_operators import CASES, test_opcheck

        cases = [case for case in CASES if case.options is AFTER_9_1]
        assert cases
        for case in cases:
            check(case)
        # opcheck cannot compare the FP8 outputs that this operator is limited to before 9.2.
        test_opcheck(next(case for case in cases if case.name == GROUPED_MX))

    root = Path(__file__).parents[3]
    run_python(
        script,
        NPU_EMU_CHIP="Ascend950DT",
        NPU_EMU_CANN="9.2.0",
        PYTHONPATH=root,
        FUSED_FAMILIES="quant",
    )
