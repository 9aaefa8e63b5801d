"""The vendor's module for bug reports. Running it runs `torch-npu doctor`."""

from torch_npu import _C
from torch_npu_tools import doctor

__all__ = ["get_cann_version", "main"]


def get_cann_version() -> str:
    return _C.cann_version()


def main() -> None:
    doctor.run(as_json=False)


if __name__ == "__main__":
    main()
