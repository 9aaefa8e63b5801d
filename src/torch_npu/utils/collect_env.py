"""The vendor's module for bug reports. Running it runs `torch-npu doctor`."""

from torch_npu import _C
from torch_npu_tools import doctor

__all__ = ["get_cann_version", "main"]


def get_cann_version() -> str:
    """Return the version of the CANN in use, or the version that the emulator reports."""
    return _C.cann_version()


def main() -> None:
    """Print the report of `torch-npu doctor`."""
    doctor.run(as_json=False)


if __name__ == "__main__":
    main()
