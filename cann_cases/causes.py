"""Sort a disagreement by its cause."""

from cann_cases.reader import Expectation

# Maps words of the emulator's message to the cause of a refusal where success was expected.
_REFUSALS = {
    " to 8": "more than 8 dimensions, where the emulator stops",
    "has format": "a format that the emulator refuses",
    "outside its storage": "a view that reaches outside its storage",
    "is unknown": "a dtype that the emulator lacks",
    "not emulated": "an argument that is not emulated",
    "there is no kernel": "a chip that lacks the kernel, which the tests' stub does not know",
    " takes ": "a dtype that the emulator refuses",
    " is null": "a null pointer that the emulator refuses",
}


def cause_of(expected: Expectation, status: int, message: str) -> str:
    if status == 0:
        return "accepted, where a refusal was expected"
    if expected.status != 0 and " is null" in message:
        return "a null pointer refused with another status"
    if expected.status != 0:
        return "refused with another status"
    found = (cause for words, cause in _REFUSALS.items() if words in message)
    return next(found, "a shape or a value that the emulator refuses")
