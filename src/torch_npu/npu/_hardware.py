"""Names that need a card's own hardware or tools. This torch_npu drives none of those."""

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
    _refuse("check_uce_in_memory", "a card's record of uncorrectable memory errors")


def stress_detect(detect_type: str = "aic") -> NoReturn:
    _refuse(
        "stress_detect",
        "a card's voltage and link stress test",
        " NPU_ASD_CONFIG and torch_npu.matmul_checksum look for wrong results on any device.",
    )


def init_dump() -> NoReturn:
    _refuse("init_dump", _DUMP, _DUMP_INSTEAD)


def set_dump(cfg_file: str) -> NoReturn:
    _refuse("set_dump", _DUMP, _DUMP_INSTEAD)


def finalize_dump() -> NoReturn:
    _refuse("finalize_dump", _DUMP, _DUMP_INSTEAD)


def set_aoe(dump_path: str) -> NoReturn:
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
    _refuse("obfuscation_initialize", _OBFUSCATION)


def obfuscation_calculate(
    fd: torch.Tensor, x: torch.Tensor, param: torch.Tensor, *, obf_coefficient: float = 1.0
) -> NoReturn:
    _refuse("obfuscation_calculate", _OBFUSCATION)


def obfuscation_finalize(fd_to_close: torch.Tensor) -> NoReturn:
    _refuse("obfuscation_finalize", _OBFUSCATION)
