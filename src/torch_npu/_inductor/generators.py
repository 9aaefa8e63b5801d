"""Chooses the code generator for a graph, and has the settings that Inductor needs for each."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from torch_npu import _C
from torch_npu._core import settings
from torch_npu._core.compat import COMPILER_IS_OLD, TRITON_GENERATOR_IS_OLD
from torch_npu._debug import compile_hooks

config: Any = torch._inductor.config
_NAMES = ("default", "triton", "dvm", "mlir", "ascendc")
# The A2, the A3 and the 950.
_TRITON_CHIPS = ("Ascend910B", "Ascend910_9", "Ascend950")
_INSTEAD = "torch.compile calls aclnn operators instead, and fused ones where it can."

_COMMON_CONFIG = {
    # These assume a GPU's kernels, or its timers.
    "loop_index_inversion_in_fusion": False,
    "loop_ordering_after_fusion": False,
    "loop_reindexing_after_fusion": False,
    "benchmark_fusion": False,
    "combo_kernels": False,
    # In eager mode, each operator rounds its 16-bit result.
    "emulate_precision_casts": True,
    # Constant folding turns x * 0 into 0 even if x is NaN, and x + 0 into x even if x is then
    # mutated.
    "joint_graph_constant_folding": False,
}
CONFIGS: dict[str, dict[str, Any]] = {
    # Inductor takes `cuda_backend` for every device that it does not know.
    "cpp": _COMMON_CONFIG | {"cuda_backend": "cpp"},
    "triton": _COMMON_CONFIG
    | {
        "cuda_backend": "triton",
        "npu_backend": "triton",
        # aclnn draws the random numbers, so that they follow the NPU's generator.
        "fallback_random": True,
        # Huawei's compiler crashes on reductions of several values at once.
        "mtia.disable_welford_reduction": True,
        "online_softmax": False,
        # These would bring back divisions in indices, or loops other than those of our kernels.
        "split_reductions": False,
        "layout_optimization": False,
        "expand_dimension_for_pointwise_nodes": False,
        "triton.coalesce_tiling_analysis": False,
        "triton.mix_order_reduction": False,
        "triton.nested_reduction": False,
        "triton.native_matmul": False,
        "triton.codegen_upcast_to_fp32": True,
    },
}


def is_generating_triton() -> bool:
    """Return whether the graph that this thread is compiling gets Triton kernels."""
    return bool(config.npu_backend == "triton")


@lru_cache
def warn_once(message: str) -> None:
    settings.warn(message)


def _has_triton_ascend() -> bool:
    spec = find_spec("triton")
    folders = (spec and spec.submodule_search_locations) or ()
    return any(Path(folder, "backends", "ascend").is_dir() for folder in folders)


def _chip_has_triton() -> bool:
    # The first 910 has a model "Ascend910B" too, without a number.
    return _C.chip_name().startswith(_TRITON_CHIPS) and _C.chip_name() != "Ascend910B"


def _card_defaults_to_triton() -> bool:
    return (
        not (_C.is_emulated() or TRITON_GENERATOR_IS_OLD)
        and settings.text("TORCH_NPU_GENERATED_KERNELS") != "0"
        and _chip_has_triton()
        and _has_triton_ascend()
    )


def _require_triton() -> None:
    if TRITON_GENERATOR_IS_OLD:
        raise RuntimeError('npu_backend="triton" needs torch 2.13 or newer.')
    if not _chip_has_triton():
        raise RuntimeError(
            f'npu_backend="triton" needs an A2, an A3 or a 950, not an {_C.chip_name()}.'
        )
    if not _C.is_emulated() and not _has_triton_ascend():
        raise RuntimeError('On a card, npu_backend="triton" needs `pip install triton-ascend`.')
    if find_spec("triton") is None:
        raise RuntimeError('npu_backend="triton" needs Triton. Run `pip install "triton<3.9"`.')


def choose() -> str:
    """Return the code generator to use: "cpp", "triton", "dvm" or "none"."""
    given = config.npu_backend or settings.text("TORCHINDUCTOR_NPU_BACKEND")
    name = given.strip().lower() or "default"
    if name not in _NAMES:
        raise ValueError(
            f"npu_backend and TORCHINDUCTOR_NPU_BACKEND take {', '.join(_NAMES)}, not {given!r}"
        )
    compile_hooks.notify("inductor", name)
    if name == "triton":
        _require_triton()
        # `check` judges the operators on which a card would fall back.
        return "none" if compile_hooks.is_checking() else "triton"
    if name != "dvm" and _card_defaults_to_triton():
        generator = "triton"
    elif not _C.offers_generated_kernels():
        warn_once(f"This device runs no generated kernels. {_INSTEAD}")
        return "none"
    elif name == "dvm":
        return "dvm"
    elif COMPILER_IS_OLD:
        warn_once(f"Inductor's kernels need torch 2.10. {_INSTEAD}")
        return "none"
    else:
        generator = "cpp"
    if name != "default":
        language = "C++" if generator == "cpp" else "Triton"
        warn_once(
            f"The generator {name!r} is not available. "
            f"Inductor's {language} generator runs instead."
        )
    return generator
