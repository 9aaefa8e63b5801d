"""Lets `torch-npu check` hear from the compiler, which is a higher layer."""

from collections.abc import Callable

# Each is called with an event and its detail: "inductor" with the name of the code generator that
# the program asked for, or "capture failed" with the error.
listeners: list[Callable[[str, str], None]] = []


def is_checking() -> bool:
    """Return whether a graph must call the program's own operators, so that they can be judged."""
    return bool(listeners)


def notify(event: str, detail: str) -> None:
    for listener in listeners:
        listener(event, detail)
