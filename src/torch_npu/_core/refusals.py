"""Tells CANN's refusal of a call, which another route may avoid, from other errors."""

_PHRASES = ("CANN refuses", "the installed CANN")


def is_refusal(error: RuntimeError) -> bool:
    return any(phrase in str(error) for phrase in _PHRASES)
