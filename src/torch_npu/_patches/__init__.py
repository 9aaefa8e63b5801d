"""Every change that torch_npu makes to torch or Python outside their supported hooks.

`PATCHES` is the one list of them. `install` applies its rows, docs/differences.md is generated from
it, and tests/runtime/test_patches.py fails on a change that it lacks. To add a patch, write a
function in a module of this package and add a row. A module is imported only when one of its rows
is applied.

`transfer_to_npu` and `torch-npu check` patch more, but only on request.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from torch_npu._core.import_hooks import when_imported
from torch_npu._core.triggers import Trigger, attach, fire


def replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """Set the target to `function(original)`."""
    setattr(owner, name, function(getattr(owner, name)))


def add(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """Create the target, a new name in a module, as `function()`."""
    setattr(owner, name, function())


def edit(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """Let `function(target)` change the target, a table of torch, in place."""
    function(getattr(owner, name))


class Patch(NamedTuple):
    """One row of the table."""

    trigger: Trigger
    action: Callable[[Any, str, Callable[..., Any]], None]  # `replace`, `add` or `edit`
    target: str  # "module:attribute", or "module:Class.attribute"
    function: str  # "module.function" within this package
    reason: str

    def locate(self) -> tuple[Any, str]:
        """Return the object that holds the target, and the target's name in it."""
        module, _, path = self.target.partition(":")
        *owners, name = path.split(".")
        root = sys.modules.get(module) or importlib.import_module(module)
        return reduce(getattr, owners, root), name

    def apply(self) -> None:
        module, _, name = self.function.partition(".")
        function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        self.action(*self.locate(), function)


_AUTOGRAD_CACHE = "torch._functorch._aot_autograd.autograd_cache:AOTAutogradCache"
_GRAPH_CACHE = "torch._inductor.codecache:FxGraphCache"
_UNCHECKED_ENTRIES = "Torch would run a cache entry that is corrupted, or that another user wrote."
_PRIVATE_ENTRIES = "An entry must be written atomically, for this user alone."
_FILE_IN_USE = "`torch.load` and `torch.save` must wait while the file is still being written."
_NO_EXIT_HANDLERS = "It skips the exit handlers that wait for the save and report its failure."
_COPIES_BETWEEN_DEVICES = (
    "broadcast",
    "broadcast_coalesced",
    "broadcast_out",
    "gather",
    "gather_out",
    "scatter",
    "scatter_out",
)

PATCHES = (
    Patch(
        Trigger.IMPORT,
        add,
        "torch.version:__getattr__",
        "new_names.version_getattr",
        "Provides `torch.version.cann`, on demand because reading it loads CANN.",
    ),
    Patch(
        Trigger.IMPORT,
        add,
        "torch.distributed:is_hccl_available",
        "new_names.hccl_availability_check",
        "Libraries look for it there, as they do for NCCL's.",
    ),
    Patch(
        Trigger.IMPORT,
        add,
        "torch.distributed:ProcessGroupHCCL",
        "new_names.hccl_process_group",
        "Libraries look for it there, as they do for NCCL's.",
    ),
    Patch(
        Trigger.IMPORT,
        edit,
        "torch:ops.npu",
        "out_lists.accept_out_lists",
        "Five of our own operators take their outputs as `out=[...]`, as the vendor's do.",
    ),
    Patch(
        Trigger.IMPORT,
        replace,
        "torch.multiprocessing.reductions:reduce_tensor",
        "tensor_sharing.redirect_reduce_tensor",
        "Torch shares device memory only for CUDA, and frameworks call this function directly.",
    ),
    *(
        Patch(
            Trigger.IMPORT,
            add,
            f"torch._C:_{name}",
            f"data_parallel.{name}_function",
            "`DataParallel` and `torch.nn.parallel.comm` need it, and torch has it only for CUDA.",
        )
        for name in _COPIES_BETWEEN_DEVICES
    ),
    Patch(
        Trigger.FIRST_USE,
        replace,
        "torch.nn.parallel.data_parallel:parallel_apply",
        "data_parallel.keep_autocast",
        "Torch passes only CUDA's autocast state on to the replicas' threads.",
    ),
    Patch(
        Trigger.FIRST_USE,
        replace,
        "torch.cuda.nccl:is_available",
        "data_parallel.skip_nccl",
        "`DataParallel`'s backward pass would warn that torch lacks NCCL.",
    ),
    Patch(
        Trigger.FIRST_USE,
        replace,
        "torch:Tensor.__dlpack_device__",
        "dlpack.wrap_device_query",
        "Torch looks for the device name `privateuse1`, and raises for `npu`.",
    ),
    Patch(
        Trigger.FIRST_USE,
        replace,
        "torch:Tensor.__dlpack__",
        "dlpack.wrap_export",
        "Torch orders the consumer's stream only for CUDA, and does not know `FRACTAL_NZ`.",
    ),
    Patch(
        Trigger.FIRST_USE,
        edit,
        "multiprocessing.reduction:ForkingPickler._extra_reducers",
        "tensor_sharing.register_reducers",
        "Queues and pipes have one reducer for all tensors, so ours displaces torch's.",
    ),
    Patch(
        Trigger.FIRST_USE,
        replace,
        "torch.distributed:ProcessGroup._register_backend",
        "distributed.wrap_register_backend",
        "Unless a group names one backend, torch makes Gloo its default, even if it has none.",
    ),
    Patch(
        Trigger.FIRST_USE,
        replace,
        "torch:UntypedStorage._byteswap",
        "storages.wrap_byteswap",
        "Torch would read device memory from the host.",
    ),
    Patch(
        Trigger.FIRST_USE,
        replace,
        "torch._C:PyTorchFileWriter.write_record",
        "storages.wrap_write_record",
        "Torch would read device memory from the host.",
    ),
    Patch(
        Trigger.DTENSOR_IMPORT,
        edit,
        "torch.distributed.tensor:DTensor._op_dispatcher._custom_op_handlers",
        "dtensor.add_handlers",
        "`register_sharding` can neither redistribute keyword arguments nor divide a head count.",
    ),
    Patch(
        Trigger.DTENSOR_IMPORT,
        edit,
        "torch.distributed.tensor:DTensor._op_dispatcher.sharding_propagator",
        "dtensor.add_strategies",
        "Libraries extend the vendor's strategies for `aten.matmul` and `aten.matmul_backward`.",
    ),
    Patch(
        Trigger.SAVE_ASYNC,
        replace,
        "torch.serialization:_open_file_like",
        "save_async.wait_before_open",
        _FILE_IN_USE,
    ),
    Patch(
        Trigger.SAVE_ASYNC,
        replace,
        "torch.serialization:_open_zipfile_writer",
        "save_async.wait_before_open",
        _FILE_IN_USE,
    ),
    Patch(
        Trigger.SAVE_ASYNC,
        replace,
        "os:_exit",
        "save_async.wait_before_exit",
        _NO_EXIT_HANDLERS,
    ),
    Patch(
        Trigger.SAVE_ASYNC,
        replace,
        "os:execv",
        "save_async.wait_before_exec",
        _NO_EXIT_HANDLERS,
    ),
    Patch(
        Trigger.SAVE_ASYNC,
        replace,
        "os:execve",
        "save_async.wait_before_exec",
        _NO_EXIT_HANDLERS,
    ),
    Patch(
        Trigger.DYNAMO_IMPORT,
        replace,
        "torch.utils._triton:has_triton",
        "triton.count_npu",
        "It has a fixed list of devices, and Dynamo traces Triton kernels only if it is true.",
    ),
    Patch(
        Trigger.DYNAMO_IMPORT,
        replace,
        "torch._higher_order_ops.triton_kernel_wrap:ttir_to_functions",
        "triton.count_all_writes",
        "Torch overlooks some of the ways in which a kernel writes, and then drops its launch.",
    ),
    Patch(
        Trigger.DYNAMO_IMPORT,
        edit,
        "torch._ops:_HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS",
        "dynamo.add_autocast_key",
        "Higher-order operators, such as `torch.cond`, know only the built-in devices' autocast.",
    ),
    Patch(
        Trigger.DYNAMO_IMPORT,
        edit,
        "torch._ops:_higher_order_ops",
        "dynamo.support_autocast",
        "The same for those that exist already, and for autograd in those that launch Triton "
        "kernels. `flex_attention` casts its operands.",
    ),
    Patch(
        Trigger.DYNAMO_IMPORT,
        edit,
        "torch._dynamo.trace_rules:get_torch_obj_rule_map",
        "dynamo.drop_cuda_rules",
        "After `transfer_to_npu`, four functions of `torch.npu` would have CUDA's tracing rules.",
    ),
    Patch(
        Trigger.DYNAMO_IMPORT,
        edit,
        "torch._dynamo.variables.user_defined:UserDefinedClassVariable._in_graph_classes",
        "dynamo.add_stream_classes",
        "Dynamo constructs only the built-in devices' streams and events in a graph.",
    ),
    Patch(
        Trigger.PARTITIONER_IMPORT,
        replace,
        "torch._functorch.partitioners:has_recomputable_rng_ops",
        "checkpointing.save_random_values",
        "To recompute a random operator, torch restores only the built-in devices' generators.",
    ),
    Patch(
        Trigger.INDUCTOR_CONFIG_IMPORT,
        edit,
        "torch._inductor.config:_config",
        "inductor_entry.add_options",
        "`torch.compile` rejects an option, such as `npu_backend`, that is not in this table.",
    ),
    Patch(
        Trigger.INDUCTOR_IMPORT,
        replace,
        "torch._inductor.compile_fx:compile_fx",
        "inductor_entry.route_npu_graphs",
        "Inductor replays graphs only for CUDA, and cannot work without a code generator.",
    ),
    Patch(
        Trigger.INDUCTOR_IMPORT,
        replace,
        "torch._inductor.scheduler:has_triton",
        "triton.with_npu",
        "The module may have imported the function before it was replaced.",
    ),
    *(
        Patch(
            Trigger.INDUCTOR_IMPORT,
            replace,
            f"torch._inductor.{module}:has_triton",
            "triton.without_npu",
            "It keeps torch's own function, whose answer also affects graphs for the CPU.",
        )
        for module in ("compile_fx", "runtime.autotune_cache")
    ),
    Patch(
        Trigger.FLEX_ATTENTION_IMPORT,
        replace,
        "torch.nn.attention.flex_attention:_validate_device",
        "flex_attention.admit_npu",
        "It has a fixed list of devices.",
    ),
    Patch(
        Trigger.FLEX_ATTENTION_IMPORT,
        edit,
        "torch._ops:_higher_order_ops",
        "flex_attention.add_kernels",
        "`torch.library` cannot give `flex_attention` and its backward pass kernels for the NPU.",
    ),
    Patch(
        Trigger.ONNX_IMPORT,
        replace,
        "torch.onnx._internal.exporter._decomp:create_onnx_friendly_decomposition_table",
        "onnx.add_decompositions",
        "The exporter's only other source of decompositions would change `torch.compile` too.",
    ),
    Patch(
        Trigger.ONNX_IMPORT,
        replace,
        "torch.onnx._internal.torchscript_exporter.utils:_trace_and_get_graph_from_model",
        "onnx.trace_formulas",
        "The exporter of `dynamo=False` takes no decompositions.",
    ),
    *(
        Patch(
            Trigger.TRITON_IMPORT,
            edit,
            f"triton.runtime.{target}.run",
            "triton.hide_launch",
            "After a graph break, Dynamo would trace Triton's compiler and the NPU's launcher.",
        )
        for target in ("autotuner:Autotuner", "jit:JITFunction")
    ),
    Patch(
        Trigger.TRITON_ASCEND_IMPORT,
        edit,
        "triton.backends:backends",
        "triton_ascend.add_emulator",
        "It has no plugins, and its compiler and driver need a card. On a card they are kept.",
    ),
    Patch(
        Trigger.TRITON_MATH_IMPORT,
        add,
        "triton.language.math:__getattr__",
        "triton_language.math_getattr",
        "On an NPU, libraries import `tanh` from there, where only triton-ascend has it.",
    ),
    Patch(
        Trigger.INDUCTOR_COMPILE,
        replace,
        "torch._inductor.ir:UserDefinedTritonKernel.codegen",
        "triton.launch_through_triton",
        "Inductor would compile a copy of a user's Triton kernel, without Ascend's options.",
    ),
    Patch(
        Trigger.INDUCTOR_COMPILE,
        edit,
        "torch._inductor.fx_passes.post_grad:pass_patterns",
        "inductor_passes.keep_cumsum",
        "The closed form for a constant's `cumsum` fails for a 0-d tensor, and ignores `dtype`.",
    ),
    Patch(
        Trigger.INDUCTOR_COMPILE,
        replace,
        "torch._inductor.compile_fx:min_cut_rematerialization_partition",
        "inductor_passes.wrap_partitioner",
        "The backward pass could recompute a value from an input that has been overwritten.",
    ),
    Patch(
        Trigger.INDUCTOR_COMPILE,
        replace,
        "torch._inductor.fx_passes.post_grad:remove_noop_ops",
        "inductor_passes.replace_remove_noop_ops",
        "It loses track of aliases, so that writes to inputs and copies of them get lost.",
    ),
    Patch(
        Trigger.INDUCTOR_COMPILE,
        replace,
        "torch._inductor.fx_passes.post_grad:reinplace_inplaceable_ops",
        "inductor_passes.replace_reinplace",
        "It loses track of aliases, so that writes to inputs and copies of them get lost.",
    ),
    Patch(
        Trigger.COMPILE_CACHE,
        replace,
        f"{_AUTOGRAD_CACHE}.find_guarded_entry",
        "compile_cache.wrap_autograd_lookup",
        _UNCHECKED_ENTRIES,
    ),
    Patch(
        Trigger.COMPILE_CACHE,
        replace,
        f"{_AUTOGRAD_CACHE}._write_to_local_cache",
        "compile_cache.wrap_autograd_write",
        _PRIVATE_ENTRIES,
    ),
    Patch(
        Trigger.COMPILE_CACHE,
        replace,
        f"{_GRAPH_CACHE}.find_guarded_entry",
        "compile_cache.wrap_graph_lookup",
        _UNCHECKED_ENTRIES,
    ),
    Patch(
        Trigger.COMPILE_CACHE,
        replace,
        f"{_GRAPH_CACHE}._write_to_local_cache",
        "compile_cache.wrap_graph_write",
        _PRIVATE_ENTRIES,
    ),
    Patch(
        Trigger.COMPILE_CACHE,
        replace,
        "torch._inductor.codecache:get_path",
        "compile_cache.wrap_get_path",
        "Torch would run any generated Python module that it finds on disk.",
    ),
)

# Maps a torch module's name to the trigger that fires when the module is imported.
_IMPORT_TRIGGERS = {
    "torch.distributed.tensor": Trigger.DTENSOR_IMPORT,
    "torch._dynamo": Trigger.DYNAMO_IMPORT,
    "torch._functorch.partitioners": Trigger.PARTITIONER_IMPORT,
    "torch._inductor.config": Trigger.INDUCTOR_CONFIG_IMPORT,
    "torch._inductor.compile_fx": Trigger.INDUCTOR_IMPORT,
    "torch.nn.attention.flex_attention": Trigger.FLEX_ATTENTION_IMPORT,
    "triton": Trigger.TRITON_IMPORT,
    "triton.backends": Trigger.TRITON_ASCEND_IMPORT,
    "triton.language.math": Trigger.TRITON_MATH_IMPORT,
}


def install() -> None:
    """Attach each patch to its trigger, and apply those that are due already."""
    for patch in PATCHES:
        attach(patch.trigger, patch.apply)
    fire(Trigger.IMPORT)
    for module, trigger in _IMPORT_TRIGGERS.items():
        when_imported(module, partial(fire, trigger))
