"""Every operator has a docstring that agrees with its schema and with the emulator's limits."""

import contextlib
import pydoc
import re
import runpy
from pathlib import Path

import pytest
import torch

import torch_npu
from tests.ops.harness import load_cases
from torch_npu import _operator_docs

ROOT = Path(__file__).parents[2]
ALL_CHIPS = ["A2", "A3", "950", "310P"]
TEXTS = {
    name: text
    for family in _operator_docs.families().values()
    for name, text in family.operators.items()
}
LIMITS = runpy.run_path(str(ROOT / "emulator/codegen/operator_limits.py"))["read_limits"](
    *sorted(ROOT.glob("emulator/ops/**/*.ini"))
)
# Chips that have an entry, or can run a composed operator, but refuse a dtype that it needs.
REFUSING_CHIPS = {
    "_npu_narrow_cast": {"A2", "A3", "310P"},  # Cast takes the narrow dtypes only on the 950.
    "npu_alltoallv_quant_gmm": {"A2", "A3", "310P"},  # Its operands are 8-bit or 4-bit floats.
    "npu_dynamic_quant_asymmetric": {"310P"},  # DynamicQuantV2 has no offsetOut there.
    "npu_incre_flash_attention": {"950"},  # The entry exists there only to refuse.
    "npu_prompt_flash_attention": {"950"},  # Likewise.
    "npu_grouped_matmul_swiglu_quant_v2": {"310P"},  # GroupedMatmul takes only float16 there.
}


def operator_named(name):
    return getattr(torch.ops.npu if hasattr(torch.ops.npu, name) else torch.ops.atb, name)


def registered_operators():
    names = torch._C._dispatch_get_all_op_names()
    return {name[5:].partition(".")[0] for name in names if name[:5] in ("npu::", "atb::")}


def listed(name, label):
    """The items of the paragraph `label: a, b, c.`"""
    match = re.search(rf"^{label}: ([^.]*)\.$", TEXTS[name], re.MULTILINE)
    return re.split(r",\s", match[1]) if match else []


def documented_arguments(name):
    section = re.search(r"^Arguments:\n\n(.*?)\n\nReturns:\n\n- ", TEXTS[name], re.M | re.S)[1]
    heads = re.findall(r"^- ((?:`\w+`,\s+)*`\w+`):", section, re.MULTILINE)
    return re.findall(r"\w+", " ".join(heads))


def test_exactly_the_registered_operators_are_described(run_python):
    sections = [name for family in _operator_docs.families().values() for name in family.operators]
    assert len(sections) == len(TEXTS), "an operator is described in two families"
    assert set(TEXTS) <= registered_operators()

    # Other tests may add operators to the namespace, so this looks at a fresh process.
    def script():
        import sys

        import torch_npu

        assert "torch_npu._operator_docs" not in sys.modules
        for name in torch._C._dispatch_get_all_op_names():
            namespace, _, rest = name.partition("::")
            if namespace in ("npu", "atb"):
                short = rest.partition(".")[0]
                assert getattr(torch_npu, short).__doc__, f"describe {short} in _operator_docs/"

    run_python(script)


def test_the_documented_arguments_are_the_schemas():
    documented = {name: sorted(documented_arguments(name)) for name in TEXTS}
    declared = {
        name: sorted(
            {a.name for s in _operator_docs.schemas(operator_named(name)) for a in s.arguments}
        )
        for name in TEXTS
    }
    assert documented == declared


def test_the_operators_that_a_text_refers_to_exist():
    mentioned = set(re.findall(r"`(_?npu_\w+)", "\n".join(TEXTS.values())))
    assert mentioned <= set(TEXTS)


def test_the_documented_entries_are_launched_by_the_operators_family():
    sources = {path: path.read_text() for path in ROOT.glob("csrc/ops/**/*.*")}
    for name in TEXTS:
        # The names of the workspace operators are built from that of their attention operator.
        stem = name.strip("_").removesuffix("_get_max_workspace")
        folders = {path.parent for path, text in sources.items() if stem in text}
        code = "".join(text for path, text in sources.items() if path.parent in folders)
        for entry in listed(name, "CANN entries"):
            assert re.search(rf"aclnn::{entry.removeprefix('aclnn')}\b", code), (name, entry)


def test_the_chips_are_those_that_have_one_of_the_entries():
    expected = {}
    for name in TEXTS:
        entries = [LIMITS[entry.removeprefix("aclnn")] for entry in listed(name, "CANN entries")]
        chips = {chip for entry in entries for chip in entry.chips} or set(ALL_CHIPS)
        expected[name] = [c for c in ALL_CHIPS if c in chips - REFUSING_CHIPS.get(name, set())]
    assert {name: listed(name, "Chips") for name in TEXTS} == expected


def test_the_chips_include_those_on_which_the_operator_is_tested():
    for case in load_cases()[0]:
        name = case.name.partition(".")[0]
        assert name not in TEXTS or set(case.options.chips) <= set(listed(name, "Chips")), (
            case.label
        )


def test_help_shows_the_schema_and_the_text():
    assert torch_npu.npu_rms_norm is torch.ops.npu.npu_rms_norm
    shown = pydoc.render_doc(torch_npu.npu_rms_norm)
    assert "npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06)" in shown
    assert "output = self * rstd * gamma" in shown


@pytest.mark.emulator
def test_the_first_access_can_be_in_a_compiled_function(run_python):
    def script():
        import torch_npu

        assert "npu_swiglu" not in vars(torch_npu)
        x = torch.randn(2, 8, device="npu")
        compiled = torch.compile(lambda x: torch_npu.npu_swiglu(x), fullgraph=True, backend="eager")
        torch.testing.assert_close(compiled(x), torch.nn.functional.silu(x[:, :4]) * x[:, 4:])
        assert "SwiGLU" in torch_npu.npu_swiglu.__doc__

    run_python(script)


def another_value(argument):
    """A value other than the argument's default."""
    if "Tensor" in str(argument.type):
        tensor = torch.ones(1, device="npu")
        return [tensor] if "List" in str(argument.type) else tensor
    default = argument.default_value
    if isinstance(default, bool):
        return not default
    return "other" if isinstance(default, str) else (default or 0) - 1


@pytest.mark.skipif("910B" not in torch.npu.get_device_name(), reason="uses the A2's cases")
def test_a_default_only_argument_refuses_other_values():
    cases = {case.name: case for case in reversed(load_cases()[0]) if "A2" in case.options.chips}
    accepted, count = [], 0
    for name in sorted(cases.keys() & TEXTS.keys()):
        heads = re.findall(r"^- ((?:`\w+`,\s+)*`\w+`):\s+Default\s+only", TEXTS[name], re.M)
        for argument in cases[name].operator._schema.arguments:
            if f"`{argument.name}`" in " ".join(heads):
                count += 1
                arguments = cases[name].on_device() | {argument.name: another_value(argument)}
                with contextlib.suppress(RuntimeError):
                    cases[name].operator(**arguments)
                    accepted.append((name, argument.name))
    assert count > 50 and not accepted
