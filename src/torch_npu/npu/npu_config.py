"""Settings that control how operators run: precision, private formats and compatibility."""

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
    """The precision of the cube (matmul) unit, for `torch.npu.matmul.cube_math_type`.

    The members are the values of the `cubeMathType` argument of CANN's operators.

    Attributes:
        KEEP_DTYPE: Compute in the operands' dtype.
        ALLOW_FP32_DOWN_PRECISION: Let the chip round float32 operands to a narrower format.
        USE_FP16: Round float32 operands to float16.
        USE_HF32: Round float32 operands to HF32.
        USE_FP32_ADD: Ask for more accurate accumulation in float32. FORCE_GRP_ACC_FOR_FP32 is an
            alias.
    """

    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    USE_FP32_ADD = 4
    FORCE_GRP_ACC_FOR_FP32 = 4


class _Cube:
    """Precision settings of the cube unit. `torch.npu.conv` holds those for convolutions."""

    __slots__ = ("_setting",)

    def __init__(self, setting: _C.CubeSetting) -> None:
        self._setting = setting

    @property
    def allow_hf32(self) -> bool:
        """Whether the chip may round float32 operands to HF32, which is like CUDA's TF32."""
        return self._setting.allow_hf32

    @allow_hf32.setter
    def allow_hf32(self, allowed: bool) -> None:
        self._setting.allow_hf32 = allowed


class _Matmul(_Cube):
    """Precision settings for matmuls, like `torch.backends.cuda.matmul`."""

    __slots__ = ()

    @property
    def cube_math_type(self) -> CubeMathType | None:
        """The precision of matmuls. Unless it is None, it overrides `allow_hf32`."""
        return CubeMathType(self._setting.math_type) if self._setting.math_type >= 0 else None

    @cube_math_type.setter
    def cube_math_type(self, chosen: CubeMathType | None) -> None:
        if chosen is not None and not isinstance(chosen, CubeMathType):
            raise TypeError(f"cube_math_type must be a torch.npu.CubeMathType, not {chosen!r}")
        self._setting.math_type = -1 if chosen is None else chosen


class _Aclnn(_Cube):
    """The counterpart of `torch.backends.cudnn`. It shares `allow_hf32` with `torch.npu.conv`."""

    __slots__ = ()

    @staticmethod
    def version() -> None:
        """Return None, since the operator library has no version apart from CANN's."""

    @contextmanager
    def flags(self, allow_hf32: bool = True) -> Iterator[None]:
        """Return a context in which `allow_hf32` has the given value."""
        previous, self.allow_hf32 = self.allow_hf32, allow_hf32
        try:
            yield
        finally:
            self.allow_hf32 = previous


class _Config:
    """General settings, available as `torch.npu.config`."""

    __slots__ = ()

    @property
    def allow_internal_format(self) -> bool:
        """Whether `npu_format_cast` may give a tensor a private format, such as FRACTAL_NZ."""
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
    """Change settings by their names in CANN. If any entry is invalid, nothing changes.

    Args:
        option: Maps "ALLOW_MATMUL_HF32", "ALLOW_CONV_HF32" or "ALLOW_INTERNAL_FORMAT" to "enable"
            or "disable". Any other name raises NotImplementedError.
    """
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
    """Choose whether `linear` records the same autograd graph as in PyTorch.

    Results follow PyTorch either way.

    Args:
        is_enable: If True, `linear` is decomposed as on other devices.
    """
    _C.use_compatible_impl(is_enable)


def are_compatible_impl_enabled() -> bool:
    """Return the setting of `use_compatible_impl`."""
    return _C.uses_compatible_impl()


def set_compile_mode(jit_compile: bool = False) -> None:
    """Accept the only supported mode, in which operators run CANN's prebuilt kernels.

    Args:
        jit_compile: Must be False. True raises NotImplementedError.
    """
    if jit_compile:
        raise NotImplementedError(
            "This torch_npu does not compile operators just in time. Pass jit_compile=False."
        )


def is_jit_compile_false() -> bool:
    """Return True, since operators are never compiled just in time."""
    return True


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    """Accept the only supported mode, in which matmuls return the plain (ND) format.

    Args:
        is_nd: Must be True. False raises NotImplementedError.
    """
    if not is_nd:
        raise NotImplementedError(
            "Matmuls never choose a private format themselves. Pass True, and cast a "
            "weight with torch_npu.npu_format_cast."
        )


def get_mm_bmm_format_nd() -> bool:
    """Return True, since matmuls always return the plain (ND) format."""
    return True
