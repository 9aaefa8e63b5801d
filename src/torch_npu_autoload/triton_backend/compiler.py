"""Triton's compiler for the target "npu". Its binary is TTIR, built at the first launch."""

from types import ModuleType
from typing import Any

from triton.backends.compiler import BaseBackend, GPUTarget


class NPUBackend(BaseBackend):  # type: ignore[misc]
    """Implements Triton's interface with `torch_npu._triton.lowering`."""

    binary_ext = "npuir"

    def __init__(self, target: GPUTarget) -> None:
        from torch_npu._triton import lowering

        super().__init__(target)
        self._lowering = lowering

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == "npu")

    def hash(self) -> str:
        from torch_npu._triton.building import fingerprint

        return f"{fingerprint()}-{self.target.arch}"

    def parse_options(self, options: dict[str, Any]) -> object:
        from torch_npu._triton.options import Options

        return Options(options, self.target.arch)

    def add_stages(self, stages: dict[str, Any], options: object, language: Any) -> None:
        if language.name != "TRITON":
            raise NotImplementedError(
                "Gluon kernels are specific to GPUs, and cannot run on an NPU."
            )
        stages["ttir"] = self._lowering.simplify
        stages[self.binary_ext] = self._lowering.serialize

    def load_dialects(self, context: object) -> None:
        """Load nothing, since Triton's own dialects suffice."""

    def get_module_map(self) -> dict[str, ModuleType]:
        from torch_npu._triton import libdevice

        return {"triton.language.extra.libdevice": libdevice}

    def get_codegen_implementation(self, options: object) -> dict[str, Any]:
        return self._lowering.CODEGEN_FUNCTIONS

    def pack_metadata(self, metadata: object) -> tuple[()]:
        return ()
