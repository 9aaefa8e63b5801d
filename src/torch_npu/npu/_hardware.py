"""The vendor's functions that need a card's own hardware or tools. All of them raise."""

from typing import NoReturn

import torch

from torch_npu import _C

_DUMP = "CANN's dump of a card's kernels"
_DUMP_INSTEAD = (
    " On a card, name a file with a dump section in TORCH_ACL_INIT_CONFIG_PATH; on the emulator, "
    "NPU_EMU_TRACE records every call."
)
_OBFUSCATION = "the obfuscation engine in a card's trusted execution environment"


def _refuse(name: str, needs: str, instead: str = "") -> NoReturn:
    if _C.is_emulated():
        state = "The emulator has none, and this torch_npu does not implement it on a card either."
    else:
        state = "This torch_npu does not implement it."
    raise NotImplementedError(f"torch.npu.{name} needs real hardware: {needs}. {state}{instead}")


def check_uce_in_memory(device_id: int) -> NoReturn:
    """Raise NotImplementedError. The vendor's version looks for uncorrectable memory errors."""
    _refuse("check_uce_in_memory", "a card's record of uncorrectable memory errors")


def stress_detect(detect_type: str = "aic") -> NoReturn:
    """Raise NotImplementedError. The vendor's version runs a stress test of the card.

    To look for wrong results, use NPU_ASD_CONFIG or `torch_npu.matmul_checksum`.
    """
    _refuse(
        "stress_detect",
        "a card's voltage and link stress test",
        " NPU_ASD_CONFIG and torch_npu.matmul_checksum look for wrong results on any device.",
    )


def init_dump() -> NoReturn:
    """Raise NotImplementedError. The vendor's version starts CANN's dump of kernel data."""
    _refuse("init_dump", _DUMP, _DUMP_INSTEAD)


def set_dump(cfg_file: str) -> NoReturn:
    """Raise NotImplementedError. The vendor's version configures CANN's dump of kernel data.

    On a card, name a file with a dump section in TORCH_ACL_INIT_CONFIG_PATH instead. On the
    emulator, NPU_EMU_TRACE records every call.
    """
    _refuse("set_dump", _DUMP, _DUMP_INSTEAD)


def finalize_dump() -> NoReturn:
    """Raise NotImplementedError. The vendor's version ends CANN's dump of kernel data."""
    _refuse("finalize_dump", _DUMP, _DUMP_INSTEAD)


def set_aoe(dump_path: str) -> NoReturn:
    """Raise NotImplementedError. The vendor's version dumps operators for its autotuner, AOE."""
    _refuse("set_aoe", "a card on which to tune operators that are compiled just in time")


def obfuscation_initialize(
    hidden_size: int,
    tp_rank: int,
    cmd: int,
    *,
    data_type: torch.dtype | None = None,
    model_obf_seed_id: int = 0,
    data_obf_seed_id: int = 0,
    thread_num: int = 4,
    obf_coefficient: float = 1.0,
) -> NoReturn:
    """Raise NotImplementedError. The vendor's version starts the card's obfuscation engine."""
    _refuse("obfuscation_initialize", _OBFUSCATION)


def obfuscation_calculate(
    fd: torch.Tensor, x: torch.Tensor, param: torch.Tensor, *, obf_coefficient: float = 1.0
) -> NoReturn:
    """Raise NotImplementedError. The vendor's version obfuscates a tensor on the card."""
    _refuse("obfuscation_calculate", _OBFUSCATION)


def obfuscation_finalize(fd_to_close: torch.Tensor) -> NoReturn:
    """Raise NotImplementedError. The vendor's version releases the card's obfuscation engine."""
    _refuse("obfuscation_finalize", _OBFUSCATION)
