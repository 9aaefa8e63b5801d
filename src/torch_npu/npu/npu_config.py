"""What users can choose about how operators run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum

from torch_npu import _C
from torch_npu.npu._limits import get_device_limit as get_device_limit
from torch_npu.npu._limits import get_stream_limit as get_stream_limit
from torch_npu.npu._limits import reset_stream_limit as reset_stream_limit
from torch_npu.npu._limits import set_device_limit as set_device_limit
from torch_npu.npu._limits import set_stream_limit as set_stream_limit


class CubeMathType(IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    USE_FP32_ADD = 4
    FORCE_GRP_ACC_FOR_FP32 = 4


class _Cube:
    __slots__ = ("_setting",)

    def __init__(self, setting: _C.CubeSetting) -> None:
        self._setting = setting

    @property
    def allow_hf32(self) -> bool:
        return self._setting.allow_hf32

    @allow_hf32.setter
    def allow_hf32(self, allowed: bool) -> None:
        self._setting.allow_hf32 = allowed


class _Matmul(_Cube):
    __slots__ = ()

    @property
    def cube_math_type(self) -> CubeMathType | None:
        """Unless this is None, it overrules `allow_hf32`."""
        return CubeMathType(self._setting.math_type) if self._setting.math_type >= 0 else None

    @cube_math_type.setter
    def cube_math_type(self, chosen: CubeMathType | None) -> None:
        if chosen is not None and not isinstance(chosen, CubeMathType):
            raise TypeError(f"cube_math_type must be a torch.npu.CubeMathType, not {chosen!r}")
        self._setting.math_type = -1 if chosen is None else chosen


class _Aclnn(_Cube):
    """What torch.backends.cudnn is for CUDA."""

    __slots__ = ()

    @staticmethod
    def version() -> None:
        """The operator library has no version apart from CANN's."""

    @contextmanager
    def flags(self, allow_hf32: bool = True) -> Iterator[None]:
        previous, self.allow_hf32 = self.allow_hf32, allow_hf32
        try:
            yield
        finally:
            self.allow_hf32 = previous


class _Config:
    __slots__ = ()

    @property
    def allow_internal_format(self) -> bool:
        return _C.allows_private_formats()

    @allow_internal_format.setter
    def allow_internal_format(self, allowed: bool) -> None:
        _C.allow_private_formats(bool(allowed))


matmul = _Matmul(_C.matmul)
conv = _Cube(_C.conv)
aclnn = _Aclnn(_C.conv)
config = _Config()

_SWITCHES = {
    "ALLOW_MATMUL_HF32": (matmul, "allow_hf32"),
    "ALLOW_CONV_HF32": (conv, "allow_hf32"),
    "ALLOW_INTERNAL_FORMAT": (config, "allow_internal_format"),
}


def set_option(option: Mapping[str, str]) -> None:
    """Set the switches above by their names in CANN, to "enable" or "disable"."""
    for name, value in option.items():
        if name not in _SWITCHES:
            raise NotImplementedError(
                f"The option {name} is not supported, since this torch_npu does not compile "
                f"operators just in time. The options are {', '.join(_SWITCHES)}."
            )
        if value not in ("enable", "disable"):
            raise ValueError(f'{name} must be "enable" or "disable", not {value!r}')
    for name, value in option.items():
        setattr(*_SWITCHES[name], value == "enable")


def _option(name: str) -> bytes | None:
    if name not in _SWITCHES:
        return None
    return b"enable" if getattr(*_SWITCHES[name]) else b"disable"


def use_compatible_impl(is_enable: bool) -> None:
    """Results follow PyTorch either way. With True, `linear` has PyTorch's autograd graph too."""
    _C.use_compatible_impl(is_enable)


def are_compatible_impl_enabled() -> bool:
    return _C.uses_compatible_impl()


def set_compile_mode(jit_compile: bool = False) -> None:
    """Operators always run CANN's prebuilt kernels, so only False is accepted."""
    if jit_compile:
        raise NotImplementedError(
            "This torch_npu does not compile operators just in time. Pass jit_compile=False."
        )


def is_jit_compile_false() -> bool:
    return True


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    """Matrix products always give plain (ND) results, so only True is accepted."""
    if not is_nd:
        raise NotImplementedError(
            "Matrix products never choose a private format themselves. Pass True, and cast a "
            "weight with torch_npu.npu_format_cast."
        )


def get_mm_bmm_format_nd() -> bool:
    return True
