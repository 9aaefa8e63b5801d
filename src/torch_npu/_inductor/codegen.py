"""Registers the NPU with Inductor, and adapts its wrapper and its C++ scheduling to the stream."""

from typing import Any

import torch
from torch._inductor.codegen import common, cpp, wrapper
from torch._inductor.codegen.cpu_device_op_overrides import CpuDeviceOpOverrides
from torch._inductor.custom_graph_pass import CustomGraphModulePass
from torch._inductor.virtualized import V

from torch_npu import _C
from torch_npu._compiler.cache import fingerprint
from torch_npu._core.compat import schedules_on_streams
from torch_npu._inductor import accuracy, devices, fallbacks, generators

# Marks a kernel as the NPU's, which also keeps it apart from an identical one for the CPU.
_MARK = "// for the NPU\n"


class _CppScheduling(cpp.CppScheduling):
    def define_kernel(self, src_code: str, nodes: Any, kernel_args: Any = None) -> Any:
        return super().define_kernel(_MARK + src_code, nodes, kernel_args)

    def codegen_node(self, node: Any) -> None:
        super().codegen_node(node)
        # Without a flush, the following nodes would join the same kernel.
        if accuracy.is_checking() or schedules_on_streams(self.scheduler):
            self.flush()

    def flush(self) -> None:
        nodes = self.kernel_group.scheduled_nodes
        super().flush()
        if accuracy.is_checking() and nodes:
            accuracy.write_probes(nodes, list(V.graph.wrapper_code.src_to_kernel.values())[-1])


class Scheduling:
    """Creates the scheduling for the generator in use, since a device can register only one."""

    def __new__(cls, scheduler: Any) -> Any:
        if not generators.is_generating_triton():
            return _CppScheduling(scheduler)
        from torch_npu._inductor.triton import scheduling

        return scheduling.Scheduling(scheduler)


def _stream_at(number: int) -> str:
    """Return the code for a scheduler's stream: one of the user's, or else the current one."""
    index = V.graph.scheduler.stream_idx_to_user_obj_idx.get(number)
    return "torch.npu.current_stream()" if index is None else f"npu_user_object({index})"


class _WrapperMixin:
    """The overrides that the wrappers of a graph and of its subgraphs share."""

    def define_kernel(self, kernel_name: str, kernel_body: str, *args: Any, **kwargs: Any) -> None:
        compiler = "compile_npu_kernel(" if _MARK in kernel_body else "compile_host_kernel("
        kernel_body = kernel_body.replace("async_compile.cpp_pybinding(", compiler, 1)
        super().define_kernel(kernel_name, kernel_body, *args, **kwargs)  # type: ignore[misc]

    def _generate_kernel_call_helper(self, name: str, arguments: Any, **settings: Any) -> None:
        # The kernel is called in the same way as one for the CPU.
        settings["device"] = torch.device("cpu")
        super()._generate_kernel_call_helper(name, arguments, **settings)  # type: ignore[misc]

    def make_allocation(self, name: str, device: torch.device, *args: Any, **kwargs: Any) -> str:
        line: str = super().make_allocation(name, device, *args, **kwargs)  # type: ignore[misc]
        return line.replace("device='npu'", f"device=npu_devices[{device.index}]")

    def codegen_cuda_stream_enter(self: Any, stream_idx: int) -> Any:
        self.writeline(f"{wrapper.get_stream_name(stream_idx)} = {_stream_at(stream_idx)}")
        return super().codegen_cuda_stream_enter(stream_idx)  # type: ignore[misc]


class Wrapper(_WrapperMixin, wrapper.PythonWrapperCodegen):  # type: ignore[misc]
    @staticmethod
    def create(is_subgraph: bool, *args: Any, **kwargs: Any) -> Any:
        return _SubgraphWrapper(*args, **kwargs) if is_subgraph else Wrapper()

    def write_header(self) -> None:
        super().write_header()
        self.header.splice(
            f"""
            from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index as npu_user_object
            from torch_npu._inductor.accuracy import probe as npu_probe
            from torch_npu._inductor.kernels import compile_host_kernel
            from torch_npu._inductor.kernels import compile_kernel as compile_npu_kernel
            npu_devices = [torch.device("npu", index) for index in range({_C.device_count()})]
            """,  # noqa: E501
            strip=True,
        )


class _SubgraphWrapper(_WrapperMixin, wrapper.SubgraphPythonWrapperCodegen):  # type: ignore[misc]
    pass


class _DeviceOperations(CpuDeviceOpOverrides):
    def synchronize(self) -> str:
        return "torch.npu.synchronize()"


class _FallbackPass(CustomGraphModulePass):
    def __call__(self, gm: torch.fx.GraphModule) -> None:
        devices.upload_scalars(gm.graph)
        fallbacks.round_fill_values(gm.graph)
        fallbacks.mark(gm.graph)

    def uuid(self) -> str:
        return fingerprint()


def register() -> None:
    common.register_backend_for_device(
        "npu", Scheduling, Wrapper, device_custom_pass=_FallbackPass()
    )
    common.register_device_op_overrides("npu", _DeviceOperations())
