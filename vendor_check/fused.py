"""Runs the test suite's cases of fused operators, in a form that the vendor's wheel accepts too."""

from typing import Any

from tests.ops import harness
from vendor_check.fractal import fractal

# Our adapter converts these weights to FRACTAL_NZ by itself, and the vendor's does not.
FRACTAL_WEIGHTS = {
    "npu_mla_prolog_v3": ("weight_dq", "weight_uq_qr", "weight_dkv_kr"),
    "npu_grouped_matmul_finalize_routing": ("w",),
}
# Our adapter makes these arguments contiguous by itself, and the vendor's does not.
CONTIGUOUS = {"npu_dense_lightning_indexer_grad_kl_loss": ("softmax_max", "softmax_sum")}
# For these defaults the vendor's adapter passes freed memory, whose contents vary between runs.
DEFAULTS = {"npu_mrope": {"mrope_section": [0, 0, 0]}}
# The same happens in this operator, to an array that no argument replaces.
UNREPEATABLE = {"npu_quant_matmul_reduce_sum"}


class PortableCase:
    """Stands in for a harness.Case, and adapts its arguments when the operator is called."""

    def __init__(self, case: Any) -> None:
        self._case = case

    def __getattr__(self, name: str) -> Any:
        return getattr(self._case, name)

    def operator(self, /, **named: Any) -> Any:
        operator = self._case.operator
        if "self" in named and all(a.name != "self" for a in operator._schema.arguments):
            named["input"] = named.pop("self")  # This is the name in the vendor's wheel.
        for name in FRACTAL_WEIGHTS.get(self._case.name, ()):
            if named[name].itemsize <= 2:
                named[name] = fractal(named[name])
        for name in CONTIGUOUS.get(self._case.name, ()):
            named[name] = named[name].contiguous()
        return operator(**DEFAULTS.get(self._case.name, {}) | named)


def cases_for(chip: str) -> list[Any]:
    cases = harness.load_cases()[0]
    return [case for case in cases if chip in case.options.chips and case.name not in UNREPEATABLE]


def check_case(case: Any) -> None:
    harness.check(PortableCase(case), as_the_vendors=True)
