"""Inductor's Triton scheduling. It fuses only what stays a kernel of strided copies."""

from typing import Any

import torch
from torch._inductor import config
from torch._inductor.codegen import triton
from torch._inductor.codegen.common import BackendFeature
from torch._inductor.codegen.simd import SIMDKernel
from torch._inductor.utils import Placeholder, get_fused_kernel_name
from torch._inductor.virtualized import V
from torch.utils._ordered_set import OrderedSet

from torch_npu._inductor import accuracy
from torch_npu._inductor.triton import formula
from torch_npu._inductor.triton.axes import Axes
from torch_npu._inductor.triton.kernel import Kernel
from torch_npu._inductor.triton.plan import Plan

_IMPORTS = (
    "from torch_npu._inductor.triton.blocks import Extent, Tiling",
    "from torch_npu._inductor.triton.launcher import Launcher as NpuLauncher",
)

# Triton names its files after the kernel.
_LONGEST_NAME = 150


def _accesses(plan: Plan, arguments: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the positions of the tensors that a kernel loads from, and of those it stores to."""
    real_names = V.graph.scheduler.mutation_real_name
    loaded = [step.buffer for step in plan.steps if step.operation == "load"]
    # A tensor that is updated may also be read through its output parameter.
    read = {arguments.arg_name(real_names.get(name, name)) for name in loaded}
    names = list(enumerate(definition.name for definition in arguments.python_argdefs()[0]))
    return (
        tuple(i for i, name in names if name in read or name.startswith("in_")),
        tuple(i for i, name in names if "out_ptr" in name),
    )


class Scheduling(triton.TritonScheduling):
    def __init__(self, scheduler: Any) -> None:
        super().__init__(scheduler)
        self._is_for_triton: dict[Any, bool] = {}

    @classmethod
    def get_backend_features(cls, device: torch.device) -> OrderedSet[BackendFeature]:
        return OrderedSet([BackendFeature.INPLACE_BUFFERS])

    @classmethod
    def get_tiling_and_scores(
        cls, node_schedule: Any, numel: Any, reduction_numel: Any = 1, coalesce_analysis: Any = None
    ) -> Any:
        """Return a flat tiling, which prevents no fusion. A kernel's plan has the real one."""
        return cls.create_tiling([numel], [reduction_numel]), None

    def can_fuse(self, node1: Any, node2: Any) -> bool:
        nodes = [*node1.get_nodes(), *node2.get_nodes()]
        for node in nodes:
            if node not in self._is_for_triton:
                self._is_for_triton[node] = Plan.of([node]).is_for_triton
        return (
            all(self._is_for_triton[node] for node in nodes)
            and super().can_fuse(node1, node2)
            and Axes.of(nodes) is not None
        )

    can_fuse_vertical = can_fuse_horizontal = can_fuse

    def codegen_node_schedule(self, kernel_features: Any) -> None:
        nodes = list(kernel_features.scheduler_nodes())
        plan = Plan.of(nodes)
        kernel: Any
        if is_for_triton := plan.is_for_triton:
            kernel = Kernel(plan, kernel_features)
            self.codegen_node_schedule_with_kernel(kernel_features.node_schedule, kernel)
        else:
            kernel = SIMDKernel({}, kernel_features)  # It only collects the arguments.
        with V.set_kernel_handler(kernel):
            if is_for_triton:
                kernel.codegen_body()
            with_aclnn = formula.write(plan)
            source = kernel.codegen_kernel() if is_for_triton else ""
            for node in nodes:
                node.mark_run()
        details = ", ".join(map(repr, (plan.tiling, *_accesses(plan, kernel.args))))
        name = self._define(nodes, source, f"'''\n{with_aclnn}''', {details}")
        self.codegen_comment(nodes, name)
        arguments = list(map(str, kernel.args.python_argdefs()[1]))
        V.graph.wrapper_code.generate_kernel_call(name, arguments, triton=False)
        V.graph.removed_buffers |= kernel.removed_buffers
        V.graph.inplaced_to_remove |= kernel.inplaced_to_remove
        if accuracy.is_checking():
            accuracy.write_probes(nodes, name)
        self.free_buffers_in_scheduler()

    @staticmethod
    def _define(nodes: list[Any], source: str, details: str) -> str:
        """Write a kernel's launcher into the module unless it is there, and return its name."""
        wrapper, key = V.graph.wrapper_code, source + details
        if key not in wrapper.src_to_kernel:
            fused = get_fused_kernel_name(nodes, config.triton.descriptive_names or "original_aten")
            name = f"{'triton' if source else 'aclnn'}_{fused[:_LONGEST_NAME]}"
            # The function has no number, so that Triton's cache finds it again for another graph.
            source = source.replace(str(Placeholder.KERNEL_NAME), name)
            name += f"_{wrapper.next_kernel_suffix()}"
            text = f"'''\n{source}'''" if source else "''"
            for line in _IMPORTS:
                wrapper.add_import_once(line)
            wrapper.define_kernel(name, f"NpuLauncher({name!r}, {text}, {details})")
            wrapper.src_to_kernel[key] = name
        return str(wrapper.src_to_kernel[key])
