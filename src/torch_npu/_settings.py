"""Settings from the environment that Python reads."""

import os


def flag(name: str) -> bool:
    value = os.environ.get(name, "").strip() or "0"
    if value not in ("0", "1"):
        raise ValueError(f"{name}={value} is not valid. Set it to 0 or 1.")
    return value == "1"
