"""Generate docs/operators.md by calling each ATen operator in each dtype on each emulated chip.

The calls are recorded while PyTorch's OpInfo samples run on the CPU. A subprocess for each chip
replays them on the NPU, and the emulator's trace shows which aclnn entries each one launched.
"""

import functools
import itertools
import os
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_npu

CHIPS = {"A2": "Ascend910B3", "A3": "Ascend910_9392", "950DT": "Ascend950DT", "310P": "Ascend310P3"}
DTYPES = {
    torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.float64: "f64",
    torch.complex64: "c64", torch.int32: "i32", torch.int64: "i64", torch.bool: "bool",
}  # fmt: skip
COPY_AND_FILL_ENTRIES = {"InplaceCopy", "InplaceFillScalar", "InplaceOne", "InplaceZero"}
KINDS = ("native", "composed", "CPU")
PAGE = Path(__file__).resolve().parents[1] / "docs/operators.md"

HEADER = """# Operators

This page shows how each ATen operator runs on the NPU. The `torch_npu.npu_*` operators are in the
[API reference](api/README.md).

`make docs` writes this page: it calls each operator with one sample of each dtype on each emulated
chip, and reads the [trace](emulator.md#traces). Other arguments may take another code path.

- **Native**: one aclnn entry computes it, in a wider dtype if necessary.
- **Composed**: several operators on the device compute it.
- **CPU**: it [falls back](using.md#how-an-operator-runs) to the CPU.

The columns describe the A2. The last one lists what differs on other chips; the 310P also lacks
bf16. A dtype that is not named has no sample in PyTorch. In-place and `out=` variants run like
their functional operator. Operators that PyTorch itself decomposes are not listed.

| Operator | aclnn entry | Native | Composed | CPU | Other chips |
|---|---|---|---|---|---|
"""


class Implementation(NamedTuple):
    """How one call ran: one of `KINDS`, and the aclnn entry if it was native."""

    kind: str
    entry: str = ""


# Both are keyed by operator name and dtype. A call is an overload's name with (args, kwargs).
Calls = dict[tuple[str, str], tuple[str, Any]]
Implementations = dict[tuple[str, str], Implementation]


@functools.cache
def base_name(name: str) -> str:
    """Strip the namespace, the overload and the underscore of an in-place variant."""
    return re.sub(r"(?<!_)_$", "", name.removeprefix("aten::").partition(".")[0])


def operators_with(dispatch_key: str) -> set[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(dispatch_key)
    return {base_name(name) for name in names if name.startswith("aten::")}


def operators_that_need_a_kernel() -> set[str]:
    """Return the operators that have a CPU kernel and no composite implementation."""
    return (
        operators_with("CPU")
        - operators_with("CompositeExplicitAutograd")
        - operators_with("CompositeImplicitAutograd")
    )


class CallRecorder(TorchDispatchMode):
    """Keeps the first representative call of each operator in each dtype."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: Calls = {}
        self.wanted = (
            operators_with("PrivateUse1")
            | operators_that_need_a_kernel()
            | {"convolution", "convolution_backward"}
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = base_name(func.name())
        if name not in self.wanted:
            return func(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        dtype = DTYPES.get(tensors[0].dtype if tensors else kwargs.get("dtype", torch.uint8))
        # Sparse, empty and one-element inputs often take special code paths.
        representative = all(t.layout == torch.strided for t in tensors) and all(
            t.numel() > 1 for t in tensors[:1]
        )
        if not dtype or not representative or (name, dtype) in self.calls:
            return func(*args, **kwargs)
        copies = tree_map_only(torch.Tensor, lambda t: t.detach().clone(), (args, kwargs))
        result = func(*args, **kwargs)
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        # Norms return empty statistics in ordinary calls.
        if all(output.numel() for output in outputs) or "norm" in name:
            self.calls[name, dtype] = (func.name(), copies)
        return result


def samples_of(op: Any, dtype: torch.dtype) -> Any:
    """Return seven of the OpInfo's samples, which are the same in every run.

    `op.sample_inputs` would inspect the call stack and reseed every device for each sample, which
    takes longer than the samples do.
    """
    if dtype not in op.dtypes:
        return ()
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    requires_grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    short_lists = {"num_input_tensors": [2]} if op.name.startswith("_foreach") else {}
    samples = op.sample_inputs_func(op, "cpu", dtype, requires_grad, **short_lists)
    return itertools.islice(samples, 0, 14, 2)


def record_calls() -> Calls:
    from torch.testing._internal import common_methods_invocations as database

    foreach = [
        getattr(database, f"foreach_{kind}_op_db")
        for kind in ("unary", "binary", "pointwise", "reduce", "other")
    ]
    recorder = CallRecorder()
    for op, dtype in itertools.product(itertools.chain(database.op_db, *foreach), DTYPES):
        for sample in samples_of(op, dtype):
            try:
                with recorder:
                    outputs = (op.op or op.inplace_variant)(
                        sample.input, *sample.args, **sample.kwargs
                    )
                    roots = [t for t in tree_leaves(outputs) if getattr(t, "requires_grad", False)]
                    torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])
            except Exception:
                continue  # The CPU does not support this sample either.
    return {key: call for key, call in recorder.calls.items() if "for_cpu" not in key[0]}


def classify(name: str, overload: str, arguments: Any, trace: TextIO) -> Implementation | None:
    """Run one call on the NPU. Return None if it fails or launches nothing."""
    packet, _, variant = overload.removeprefix("aten::").partition(".")
    try:
        args, kwargs = tree_map_only(torch.Tensor, lambda t: t.to("npu"), arguments)
        kwargs |= {"device": "npu"} if "device" in kwargs else {}
        trace.truncate(0)
        getattr(getattr(torch.ops.aten, packet), variant or "default")(*args, **kwargs)
        torch_npu.npu.synchronize()
    except Exception as error:
        return Implementation("CPU") if "FALLBACK_CPU_DISABLE" in str(error) else None
    trace.seek(0)
    launched = re.findall(r'"call":"aclnn(\w+)GetWorkspaceSize","result":0', trace.read())
    computing = [entry for entry in launched if entry not in COPY_AND_FILL_ENTRIES] or launched
    prefix = name.removeprefix("native_").replace("_", "")
    named = [e for e in computing if e.lower().removeprefix("inplace").startswith(prefix)]
    if len(named) == 1 or len(computing) == 1:
        return Implementation("native", (named or computing)[0])
    return Implementation("composed") if computing else None


def replay(calls_file: str, results_file: str) -> None:
    """Classify the recorded calls. This runs in the subprocess of one chip."""
    torch.manual_seed(0)
    calls: Calls = torch.load(calls_file, weights_only=False)
    with open(os.environ["NPU_EMU_TRACE"], "a+") as trace:
        results = {key: classify(key[0], *call, trace) for key, call in calls.items()}
    torch.save({key: tuple(result) for key, result in results.items() if result}, results_file)


def implementations_on(chip: str, folder: Path) -> Implementations:
    settings = {
        "NPU_EMU_CHIP": chip,
        "NPU_EMU_TRACE": str(folder / "trace"),
        "OMP_NUM_THREADS": "1",  # The samples are tiny.
        "PYTHONWARNINGS": "ignore",
        "TASK_QUEUE_ENABLE": "0",
        "TORCH_NPU_RUNTIME": "emulator",
        "TORCH_NPU_FALLBACK_CPU_DISABLE": "1",
    }
    files = [str(folder / "calls"), str(folder / "results")]
    subprocess.run([sys.executable, __file__, *files], env=os.environ | settings, check=True)
    return {key: Implementation(*result) for key, result in torch.load(files[1]).items()}


def row(name: str, by_chip: dict[str, Implementations]) -> str:
    def found(chip: str, dtype: str) -> Implementation:
        return by_chip[chip].get((name, dtype), Implementation(""))

    def dtypes(chip: str, kind: str) -> list[str]:
        return [dtype for dtype in DTYPES.values() if found(chip, dtype).kind == kind]

    entries = {found("A2", dtype).entry for dtype in DTYPES.values()} - {""}
    differences = defaultdict(list)
    for chip, kind in itertools.product(CHIPS, KINDS):
        if changed := [dtype for dtype in dtypes(chip, kind) if dtype not in dtypes("A2", kind)]:
            differences[f"{' '.join(changed)} {kind}"].append(chip)
    others = "; ".join(f"{', '.join(chips)}: {what}" for what, chips in differences.items())
    cells = [f"`{name}`", " ".join(sorted(entries)), *(" ".join(dtypes("A2", k)) for k in KINDS)]
    return f"| {' | '.join(cells)} | {others} |\n"


def table() -> str:
    """Return the page's text."""
    registered = operators_with("PrivateUse1")
    unlisted = {
        "These also have a kernel, but launch nothing or have no sample. For those that compute "
        "on the host, such as `fbgemm_*`, the kernel only raises an error:": registered,
        "These have no kernel and no sample. They run through PyTorch's decomposition, fall back "
        "to the CPU, or raise an error:": operators_that_need_a_kernel() - registered,
    }
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.save(record_calls(), Path(scratch, "calls"))
        by_chip = {name: implementations_on(chip, Path(scratch)) for name, chip in CHIPS.items()}
    listed = sorted({name for name, _ in by_chip["A2"]}, key=lambda name: (name.lstrip("_"), name))
    text = HEADER + "".join(row(name, by_chip) for name in listed)
    for title, names in unlisted.items():
        text += f"\n{title}\n\n{', '.join(f'`{name}`' for name in sorted(names - set(listed)))}\n"
    return text


if __name__ == "__main__":
    replay(*sys.argv[1:])
