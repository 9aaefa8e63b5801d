"""Compares samples of OpInfo with the CPU. opinfo_known.ini lists the exceptions."""

import pytest
import torch
from torch.testing._internal.common_utils import noncontiguous_like
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.ops.opinfo import OPERATORS, first_dtype, has_values, known, on_device, samples
from tests.support import assert_matches, on_npu, with_gradients

pytestmark = pytest.mark.filterwarnings("ignore")

# That of float64 is tight enough to show a detour through float32.
TOLERANCE = {torch.float16: 2e-2, torch.bfloat16: 1e-1, torch.float64: 1e-10}
DTYPES = [
    "float32",
    "float16",
    "bfloat16",
    "float64",
    "complex64",
    "int64",
    "int32",
    "uint8",
    "bool",
]


def cases(check, applies=lambda op: True):
    def marks(row):
        if row is None or "compare" in row:
            return []
        if row.getboolean("falls back", False):
            return [pytest.mark.falls_back]
        return [pytest.mark.xfail(reason=row["reason"], strict=True)]

    return [
        pytest.param(op, check, id=f"{check}-{name}", marks=marks(known(name, check)))
        for name, op in OPERATORS.items()
        if applies(op)
    ]


def arguments(sample):
    return (sample.input, *sample.args), sample.kwargs


def make_noncontiguous(values):
    def strided(tensor):
        return noncontiguous_like(tensor) if tensor.layout == torch.strided else tensor

    return tree_map_only(torch.Tensor, strided, values)


def assert_same(op, sample, got, want, dtype, tolerance=None):
    if not isinstance(sample.input, torch.Tensor | list) and not sample.kwargs.get("device"):
        got = on_npu(got)  # no argument named a device, so the result is on the CPU
    if not has_values(op, sample):
        got, want = tree_map_only(torch.Tensor, torch.zeros_like, (got, want))
    assert_matches(got, want, tolerance or TOLERANCE.get(dtype, 1e-3))


def in_float32(op, sample, dtype):
    """Compute the sample on the CPU in float32, and round only the result."""

    def cast(values, old, new):
        return tree_map_only(torch.Tensor, lambda t: t.to(new) if t.dtype == old else t, values)

    wide = cast(arguments(sample), dtype, torch.float32)
    return cast(with_gradients(on_device(op, op, "cpu"), *wide), torch.float32, dtype)


def compare(op, dtype, count, arrange=lambda values: values, comparison=None):
    grad = op.supports_autograd and dtype in (torch.float32, torch.float64)
    # The gradient of eigenvectors is defined only for some losses.
    grad = grad and dtype in op.supported_backward_dtypes("cpu") and op.name != "linalg.eig"
    for sample in samples(op, dtype, count, grad):
        if comparison == "in float32":
            want = in_float32(op, sample, dtype)
        else:
            want = with_gradients(on_device(op, op, "cpu"), *arguments(sample))
        got = with_gradients(on_device(op, op, "npu"), *arrange(on_npu(arguments(sample))))
        if comparison == "first result":
            got, want = got[0], want[0]
        assert_same(op, sample, got, want, dtype, 1e-6 if comparison == "to six digits" else None)


@pytest.mark.parametrize(
    ("op", "check"),
    [case for d in DTYPES for case in cases(d, lambda op, d=d: getattr(torch, d) in op.dtypes)],
)
def test_values_and_gradients_match_the_cpu(op, check):
    comparison = (known(op.full_name, check) or {}).get("compare")
    compare(op, getattr(torch, check), 12 if check == "float32" else 3, comparison=comparison)


@pytest.mark.parametrize(("op", "check"), cases("strided", lambda op: op.name != "view_as_complex"))
def test_noncontiguous_inputs_match_the_cpu(op, check):
    compare(op, first_dtype(op), 4, make_noncontiguous)


@pytest.mark.parametrize(("op", "check"), cases("in-place", lambda op: op.inplace_variant))
def test_in_place_forms_write_through_views(op, check):
    for sample in samples(op, first_dtype(op), 4):
        if sample.broadcasts_input or not isinstance(sample.input, torch.Tensor):
            continue
        try:
            want = op.inplace_variant(
                make_noncontiguous(sample.input.clone()), *sample.args, **sample.kwargs
            )
        except RuntimeError:
            continue  # the result has another dtype
        (first, *rest), named = on_npu(arguments(sample))
        target = make_noncontiguous(first)
        assert op.inplace_variant(target, *rest, **named) is target
        assert_same(op, sample, target, want, torch.float32)


def make_empty(tensor):
    return tensor.new_empty(0 if tensor.layout == torch.strided else (0, 0))


@pytest.mark.parametrize(("op", "check"), cases("out", lambda op: op.supports_out))
def test_out_forms_fill_views_and_resize_empty_tensors(op, check):
    for sample in samples(op, first_dtype(op), 3):
        model = on_device(op, op, "cpu")(sample.input, *sample.args, **sample.kwargs)
        if not all(map(torch.is_tensor, tree_leaves(model))):
            continue
        model = model if torch.is_tensor(model) else tuple(model)
        for make_out in (torch.ones_like, make_empty):
            on_host, got = make_noncontiguous(
                tree_map_only(torch.Tensor, make_out, (model, on_npu(model)))
            )
            try:
                on_device(op, op, "cpu")(sample.input, *sample.args, **sample.kwargs, out=on_host)
            except (RuntimeError, TypeError):
                continue  # some out= forms do not resize, or take other arguments
            args, named = on_npu(arguments(sample))
            on_device(op, op, "npu")(*args, **named, out=got)
            assert_same(op, sample, got, model, torch.float32)


def failure(op, sample, device):
    try:
        args, named = arguments(sample) if device == "cpu" else on_npu(arguments(sample))
        on_device(op, op, device)(*args, **named)
        torch.npu.synchronize()
    except Exception as error:
        return error
    return None


@pytest.mark.parametrize(("op", "check"), cases("errors", lambda op: op.error_inputs_func))
def test_bad_input_raises_the_cpus_exception(op, check):
    for bad in op.error_inputs("cpu"):
        tensors = [t for t in tree_leaves(arguments(bad.sample_input)) if torch.is_tensor(t)]
        # Moving the tensors would undo an overlap, which test_operator_semantics.py covers.
        if "memory location" in str(bad.error_regex) or "unsupported operation" in str(
            bad.error_regex
        ):
            continue
        if any(tensor.is_meta for tensor in tensors) or not failure(op, bad.sample_input, "cpu"):
            continue
        error = failure(op, bad.sample_input, "npu")
        assert isinstance(error, bad.error_type | torch.AcceleratorError), (bad.error_regex, error)


@pytest.mark.emulator
def test_no_operator_downloads_more_than_a_scalar(run_python, tmp_path, request):
    """This shows that no operator computes on the host, independently of the fallback count."""

    def script():
        import json
        import os
        import warnings

        from tests.ops.opinfo import OPERATORS, first_dtype, known, on_device, samples
        from tests.support import on_npu, with_gradients

        warnings.simplefilter("ignore")
        trace = open(os.environ["NPU_EMU_TRACE"], "a+")  # noqa: SIM115
        largest, launches = {}, 0
        for name, op in OPERATORS.items():
            if known(name, "float32") or known(name, "downloads"):
                continue
            dtype = first_dtype(op)
            for sample in samples(op, dtype, 2, op.supports_autograd and dtype == torch.float32):
                args, named = on_npu(((sample.input, *sample.args), sample.kwargs))
                trace.truncate(0)
                with_gradients(on_device(op, op, "npu"), args, named)
                trace.seek(0)
                for line in trace:
                    launches += "GetWorkspaceSize" in line
                    if line.startswith('{"call":"aclrtMemcpy'):
                        copy = json.loads(line)["args"]
                        if copy["kind"] == 2 and copy["count"] > 16:
                            largest[name] = copy["count"]
        assert launches > 5000 and not largest, largest

    run_python(
        script,
        NPU_EMU_TRACE=tmp_path / "calls.jsonl",
        TASK_QUEUE_ENABLE=0,
        PYTHONPATH=request.config.rootpath,
    )
