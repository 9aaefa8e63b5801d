"""Parses NPU_ASD_CONFIG, the settings of the silent data corruption detector."""

from dataclasses import asdict, dataclass
from typing import Any

from torch_npu._core import settings


@dataclass(frozen=True)
class Config:
    """The keys of NPU_ASD_CONFIG; see docs/silent-corruption.md. Times are in minutes."""

    enable: bool = False
    with_checksum: bool = False
    cooldown: int = 5
    strikes_num: int = 3
    strikes_window: int = 480
    checksum_cooldown: int = 180
    upper_thresh1: int = 1_000_000
    upper_thresh2: int = 100
    grad_sample_interval: int = 3


def _value(key: str, text: str, default: int) -> int:
    if isinstance(default, bool):
        if text not in ("true", "false"):
            raise ValueError(f"NPU_ASD_CONFIG has {key}:{text}. Set {key} to true or false.")
        return text == "true"
    minimum = 3 if key.startswith("upper_thresh") else 1
    if not text.isdecimal() or int(text) < minimum:
        raise ValueError(
            f"NPU_ASD_CONFIG has {key}:{text}. Set {key} to a whole number of at least {minimum}, "
            "in digits."
        )
    return int(text)


def read_config() -> Config:
    """Return the settings in NPU_ASD_CONFIG. A key or value that is invalid raises ValueError."""
    defaults = asdict(Config())
    given: dict[str, Any] = {}
    items = "".join(settings.text("NPU_ASD_CONFIG").lower().split()).split(",")
    for item in filter(None, items):
        key, _, text = item.partition(":")
        if key not in defaults:
            raise ValueError(
                f"NPU_ASD_CONFIG has {item!r}. Write KEY:VALUE pairs between commas, "
                f"with the keys {', '.join(defaults)}."
            )
        if key in given:
            raise ValueError(f"NPU_ASD_CONFIG has {key} twice. Keep one.")
        given[key] = _value(key, text, defaults[key])
    return Config(**given)
