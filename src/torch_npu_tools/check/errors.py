"""The error with which `torch-npu check` refuses to start."""


class CannotCheck(Exception):
    """The script cannot be run at all, for example because the chip's name is unknown."""
