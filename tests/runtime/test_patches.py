"""torch_npu changes torch only through supported hooks, and as the table in `_patches` says."""

import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import threading
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from torch_npu._core.triggers import CallQueue, Trigger
from torch_npu._patches import PATCHES

# Maps each supported hook that torch_npu calls to the names that torch then changes.
HOOKS = {
    "rename_privateuse1_backend": """
        torch.utils.backend_registration._privateuse1_backend_name
        torch._C._autograd.DeviceType.* torch._C._profiler.ProfilerActivity.*
    """,
    "_register_device_module": "torch.npu",
    "generate_methods_for_privateuse1_backend": """
        torch.Tensor.*npu torch.nn.modules.module.Module.npu torch.nn.utils.rnn.PackedSequence.*npu
        torch.storage.TypedStorage.*npu torch.storage._StorageBase.*npu
    """,
    "torch.library, and the first access to an operator": """
        torch.library._defs torch.library._impls torch._library.custom_ops.OPDEF_TO_LIB
        torch.jit._builtins._builtin_table
        torch.ops._dir torch.ops.atb torch.ops.npu torch.ops.npu_dtensor torch.ops.npu_inductor
        torch.ops.npu_compiler torch.ops.npu_flex
    """,
    "Backend.register_backend": "torch.distributed.distributed_c10d.Backend.*",
    "register_interface_for_device": "torch._dynamo.device_interface.device_interfaces",
    "substitute_in_graph": "torch._dynamo.trace_rules._polyfilled_function_ids",
    "has_side_effect": "torch.fx.*._side_effectful_functions",
    "torch.compiler.config.patch, which writes the old value back": "torch.compiler.config._config",
}

# Dynamo records the current stream here whenever it traces with an accelerator present. The
# control run has none, so it cannot show that these changes are torch's own.
DYNAMO_STREAM_STATE = {
    "torch._dynamo.graph_bytecode_inputs.index_to_bytecode_constructor",
    "torch._dynamo.graph_bytecode_inputs.index_to_external_object_weakref",
}

# The stage of torch_snapshot.py in which each trigger fires. The others fire at import, since the
# program has loaded their modules by then.
STAGE_OF_TRIGGER = {
    Trigger.FIRST_USE: "first_use",
    Trigger.SAVE_ASYNC: "save",
    Trigger.INDUCTOR_COMPILE: "compile",
    Trigger.COMPILE_CACHE: "compile",
    Trigger.ONNX_IMPORT: "onnx",
}
STAGES = ("import", "first_use", "process_group", "save", "compile", "onnx")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Run the program on the NPU, and as a control on the CPU without torch_npu."""
    folder = tmp_path_factory.mktemp("snapshots")
    environment = os.environ | {
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
        "GLOO_SOCKET_IFNAME": "lo",
        # A cache hit would skip the compiler's code, in one run and perhaps not in the other.
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
        "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    program = Path(__file__).with_name("torch_snapshot.py")
    runs = {
        device: subprocess.Popen(
            [sys.executable, program, device, f"{device}.json"], cwd=folder, env=environment
        )
        for device in ("npu", "cpu")
    }
    assert [run.wait() for run in runs.values()] == [0, 0]
    return {device: json.loads((folder / f"{device}.json").read_text()) for device in runs}


def unexplained(reports, stage):
    """Return the stage's changes that are not the table's, a hook's, or torch's own."""
    by_torch = {name for s in reports["cpu"]["stages"].values() for name in s["unlisted"]}
    by_torch |= DYNAMO_STREAM_STATE
    patterns = " ".join(HOOKS.values()).split()
    return {
        name
        for name in set(reports["npu"]["stages"][stage]["unlisted"]) - by_torch
        if not any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def test_torch_changes_only_as_the_table_says(reports):
    assert {stage: unexplained(reports, stage) for stage in STAGES} == {s: set() for s in STAGES}

    # A module that is loaded after the first snapshot cannot be compared.
    unwatched = {device: set(report["unwatched_modules"]) for device, report in reports.items()}
    assert unwatched["npu"] - unwatched["cpu"] == {"torch.npu"}

    for patch in PATCHES:
        # torch.ops.npu does not exist before torch_npu is imported. The snapshots omit Triton.
        if patch.target != "torch:ops.npu" and not patch.target.startswith("triton"):
            stage = STAGE_OF_TRIGGER.get(patch.trigger, "import")
            assert patch.target in reports["npu"]["stages"][stage]["listed"]

    # The last stage plants patches that the table lacks, and each must be found.
    assert unexplained(reports, "unlisted_patches") == {
        "torch.load",
        "torch.nn.modules.module.Module.planted",
        "torch.nn.functional.relu",
        "torch._inductor.utils.GPU_TYPES",
        "torch.distributed.tensor.DTensor._op_dispatcher",
        "torch._dynamo.variables.user_defined.UserDefinedClassVariable._constant_fold_classes",
    }


def test_the_documented_list_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/patch_table.py"))
    assert tool["PAGE"].read_text() == tool["table"](), "Run tools/patch_table.py."


def test_a_call_that_raises_is_retried_and_the_others_run_once():
    calls, queue = [], CallQueue()

    def fail_once():
        calls.append("second")
        if calls.count("second") == 1:
            raise ValueError

    for call in (lambda: calls.append("first"), fail_once, lambda: calls.append("third")):
        queue.add(call)
    with pytest.raises(ValueError):
        queue.run()
    queue.run()
    queue.run()
    assert calls == ["first", "second", "second", "third"]


def test_a_forked_child_does_not_wait_for_a_thread_of_its_parent():
    queue, started, finish = CallQueue(), threading.Event(), threading.Event()
    queue.add(lambda: (started.set(), finish.wait()))
    thread = threading.Thread(target=queue.run)
    thread.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=queue.run)
    child.start()
    finish.set()
    thread.join()
    child.join(60)
    status = child.exitcode
    child.kill()
    assert status == 0
