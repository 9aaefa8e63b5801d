"""What is recorded while programs run under one adapter."""

from typing import Any, TypedDict


class Call(TypedDict):
    """The first phase of an aclnn entry. `arguments` is as in the emulator's trace."""

    entry: str
    status: int
    backward: bool
    arguments: dict[str, Any]


class Step(TypedDict):
    """One operator case, one OpInfo sample or one whole script."""

    error: str  # This is empty if the step passed.
    calls: list[Call]
    launched: list[str]  # These entries also passed their second phase.


CRASH = "crashed or hung"  # This is the error of a step that never ended.

# Maps each program's name to its steps.
Journal = dict[str, list[Step]]
