"""Write docs/operators.md, by calling each operator in each dtype on each emulated chip.

The calls are those that PyTorch's operator database makes on the CPU. What the registered kernel
and the chip's limits make of one shows in the trace.
"""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CHIPS = {"A2": "Ascend910B3", "A3": "Ascend910_9392", "950DT": "Ascend950DT", "310P": "Ascend310P3"}
DTYPES = {
    torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.float64: "f64",
    torch.complex64: "c64", torch.int32: "i32", torch.int64: "i64", torch.bool: "bool",
}  # fmt: skip
HELPERS = {"InplaceCopy", "InplaceFillScalar", "InplaceOne", "InplaceZero"}
WAYS = ("native", "composed", "CPU")
PAGE = Path(__file__).resolve().parents[1] / "docs/operators.md"

HEADER = """# Operators

`make operators` writes this page: it calls each operator with one sample of each dtype on each
emulated chip, and reads the [trace](emulator.md#traces). Other arguments may take another way.

- **Native**: one aclnn entry computes it, if need be in a wider dtype.
- **Composed**: several operators on the device do.
- **CPU**: it [falls back](using.md#how-an-operator-runs).

The columns are for the A2. The last has what differs on other chips; the 310P also lacks bf16. A
dtype that is not named is one that PyTorch's samples lack. In-place and `out=` forms go the way of
their operator. Operators that PyTorch itself composes are not listed.

| Operator | aclnn entry | Native | Composed | CPU | Other chips |
|---|---|---|---|---|---|
"""

Calls = dict[tuple[str, str], tuple[str, Any]]  # by operator and dtype: the overload, its arguments
Ways = dict[tuple[str, str], tuple[str, str]]  # by operator and dtype: the way, the entry


def operators_with(key: str) -> set[str]:
    """Their names, without the underscore of an in-place form."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {base_name(name) for name in names if name.startswith("aten::")}


def base_name(name: str) -> str:
    return re.sub(r"(?<!_)_$", "", name.removeprefix("aten::").partition(".")[0])


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: Calls = {}
        composites = operators_with("CompositeExplicitAutograd") | operators_with(
            "CompositeImplicitAutograd"
        )
        self.wanted = (
            operators_with("PrivateUse1")
            | operators_with("CPU") - composites
            | {"convolution", "convolution_backward"}
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        name = base_name(func.name())
        dtype = DTYPES.get(
            tensors[0].dtype if tensors else (kwargs or {}).get("dtype", torch.uint8)
        )
        telling = all(t.layout == torch.strided for t in tensors) and all(
            t.numel() > 1 for t in tensors[:1]
        )
        if name not in self.wanted or not dtype or not telling or (name, dtype) in self.calls:
            return func(*args, **kwargs or {})
        copies = tree_map_only(torch.Tensor, lambda t: t.detach().clone(), (args, kwargs or {}))
        result = func(*args, **kwargs or {})
        if (
            all(leaf.numel() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
            or "norm" in name
        ):
            self.calls[name, dtype] = (func.name(), copies)
        return result


def record_calls() -> Calls:
    from torch.testing._internal import common_methods_invocations as database

    foreach = [
        getattr(database, f"foreach_{kind}_op_db")
        for kind in ("unary", "binary", "pointwise", "reduce", "other")
    ]
    recorder = Recorder()
    for op, dtype in itertools.product(itertools.chain(database.op_db, *foreach), DTYPES):
        grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        short = {"num_input_tensors": [2]} if op.name.startswith("_foreach") else {}
        made = op.sample_inputs("cpu", dtype, grad, **short) if dtype in op.dtypes else ()
        for sample in itertools.islice(made, 0, 14, 2):
            try:
                with recorder:
                    results = (op.op or op.inplace_variant)(
                        sample.input, *sample.args, **sample.kwargs
                    )
                    roots = [t for t in tree_leaves(results) if getattr(t, "requires_grad", False)]
                    torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])
            except Exception:
                continue  # the CPU has no answer either
    return {key: call for key, call in recorder.calls.items() if "for_cpu" not in key[0]}


def way_of(name: str, overload: str, arguments: Any, trace: Any) -> tuple[str, str] | None:
    packet, _, form = overload.removeprefix("aten::").partition(".")
    device = torch.get_device_module("npu")
    try:
        args, kwargs = tree_map_only(torch.Tensor, lambda t: t.to("npu"), arguments)
        kwargs |= {"device": "npu"} if "device" in kwargs else {}
        trace.truncate(0)
        getattr(getattr(torch.ops.aten, packet), form or "default")(*args, **kwargs)
        device.synchronize()
    except Exception as error:
        return ("CPU", "") if "FALLBACK_CPU_DISABLE" in str(error) else None
    trace.seek(0)
    launched = re.findall(r'"call":"aclnn(\w+)GetWorkspaceSize","result":0', trace.read())
    computing = [entry for entry in launched if entry not in HELPERS] or launched
    own = name.removeprefix("native_").replace("_", "")
    named = [entry for entry in computing if entry.lower().removeprefix("inplace").startswith(own)]
    if len(named) == 1 or len(computing) == 1:
        return "native", (named or computing)[0]
    return ("composed", "") if computing else None


def replay(calls_file: str, ways_file: str) -> None:
    calls: Calls = torch.load(calls_file, weights_only=False)
    with open(os.environ["NPU_EMU_TRACE"], "a+") as trace:
        ways = {key: way_of(key[0], *call, trace) for key, call in calls.items()}
    torch.save({key: way for key, way in ways.items() if way}, ways_file)


def ways_on(chip: str, folder: Path) -> Ways:
    settings = {
        "NPU_EMU_CHIP": chip,
        "NPU_EMU_TRACE": str(folder / "trace"),
        "TASK_QUEUE_ENABLE": "0",
        "TORCH_NPU_RUNTIME": "emulator",
        "TORCH_NPU_FALLBACK_CPU_DISABLE": "1",
    }
    files = [str(folder / "calls"), str(folder / "ways")]
    subprocess.run([sys.executable, __file__, *files], env=os.environ | settings, check=True)
    ways: Ways = torch.load(files[1])
    return ways


def row(name: str, ways: dict[str, Ways]) -> str:
    def dtypes(chip: str, way: str) -> list[str]:
        return [d for d in DTYPES.values() if ways[chip].get((name, d), ("",))[0] == way]

    entries = {entry for d in DTYPES.values() if (entry := ways["A2"].get((name, d), ("", ""))[1])}
    differences = defaultdict(list)
    for chip, way in itertools.product(CHIPS, WAYS):
        if changed := [d for d in dtypes(chip, way) if d not in dtypes("A2", way)]:
            differences[f"{' '.join(changed)} {way}"].append(chip)
    others = "; ".join(f"{', '.join(chips)}: {what}" for what, chips in differences.items())
    cells = [f"`{name}`", " ".join(sorted(entries)), *(" ".join(dtypes("A2", way)) for way in WAYS)]
    return f"| {' | '.join(cells)} | {others} |\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        torch.save(record_calls(), Path(scratch, "calls"))
        ways = {family: ways_on(chip, Path(scratch)) for family, chip in CHIPS.items()}
    listed = sorted({name for name, _ in ways["A2"]}, key=lambda name: (name.lstrip("_"), name))
    registered = operators_with("PrivateUse1")
    composites = operators_with("CompositeExplicitAutograd") | operators_with(
        "CompositeImplicitAutograd"
    )
    lists = {
        "These have a kernel too, but launch nothing or have no sample. For those that compute "
        "on the host, such as `fbgemm_*`, the kernel only raises:": registered,
        "These have no kernel and no sample. They are composed by PyTorch's decomposition, run on "
        "the CPU, or raise:": operators_with("CPU") - composites - registered,
    }
    text = HEADER + "".join(row(name, ways) for name in listed)
    for title, names in lists.items():
        text += f"\n{title}\n\n{', '.join(f'`{name}`' for name in sorted(names - set(listed)))}\n"
    PAGE.write_text(text)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    replay(*sys.argv[1:]) if sys.argv[1:] else main()
