"""triton-ascend's compiler, with the TTIR that the translator takes in place of a binary."""

from typing import Any

from triton._C.libtriton import ir, passes
from triton.backends.ascend import compiler

from torch_npu._triton.building import fingerprint


def _serialize(module: Any, metadata: dict[str, Any]) -> bytes:
    """Return the text that a card would get, a null byte, and that text without block pointers."""
    original = str(module)
    compiler._parse_ttir_metadata(original, metadata)
    manager = ir.pass_manager(module.context)
    manager.enable_debug()
    passes.ttir.add_rewrite_tensor_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.common.add_cse(manager)
    passes.common.add_licm(manager)
    manager.run(module)
    return f"{original}\0{module}".encode()


class EmulatorBackend(compiler.AscendBackend):  # type: ignore[misc]
    """Keeps the first stage, "ttir", and replaces those that need Huawei's compilers."""

    def hash(self) -> str:
        """Return a key that differs from a card's, so that the two can share a cache folder."""
        return f"emulator-{fingerprint()}-{self.target}"

    def add_stages(self, stages: dict[str, Any], options: Any) -> None:
        if self.target.backend != "npu":
            super().add_stages(stages, options)
            return
        stages["ttir"] = lambda module, metadata: compiler.make_ttir(module, metadata, options)
        stages[self.binary_ext] = _serialize
