"""The options of the portable backends. They have the names of the vendor's npugraph_ex options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from torch_npu._compiler.dumps import Dump
from torch_npu.npu._memory_pools import PoolId

# Every value of these options is satisfied already: inputs and outputs are never overwritten,
# addresses are checked at each call, and the rest only permit optional optimizations.
_ALWAYS_SATISFIED = ("clone_input", "clone_output", "frozen_parameter", "remove_cat_ops")
_NEED_THE_VENDORS_COMPILER = (
    "deadlock_check",
    "disable_static_kernel_compile_cache",
    "static_kernel_compile",
    "super_kernel_debug_options",
    "super_kernel_optimize",
    "super_kernel_optimize_options",
)
_CHOICES = {
    "capture_error_mode": ("global", "thread_local", "relaxed"),
    "data_dump_stage": ("optimized", "original"),
}


@dataclass(frozen=True)
class Options:
    """The validated options of one compilation. docs/compile.md explains them."""

    force_eager: bool = False
    force_recapture: bool = False
    capture_limit: int = 64
    capture_error_mode: str = "thread_local"
    use_graph_pool: PoolId | None = None
    reuse_graph_pool_in_same_fx: bool = True
    pattern_fusion_pass: bool = True
    remove_noop_ops: bool = True
    inplace_pass: bool = True
    input_inplace_pass: bool = True
    post_grad_custom_pre_pass: Callable[..., object] | None = None
    post_grad_custom_post_pass: Callable[..., object] | None = None
    data_dump_stage: str = "optimized"
    dump: Dump | None = None
    lazy_fusion: bool = False
    is_for_inductor: bool = False  # The program asked for Inductor, which cannot run here.

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default is not None and type(value) is not type(field.default):
                wanted = type(field.default).__name__
                raise TypeError(f"The option {field.name} takes a {wanted}, not {value!r}")
            if value not in _CHOICES.get(field.name, (value,)):
                choices = ", ".join(_CHOICES[field.name])
                raise ValueError(f"The option {field.name} takes {choices}, not {value!r}")
        if self.capture_limit < 1:
            raise ValueError(f"capture_limit must be positive, not {self.capture_limit}")

    @property
    def are_cacheable(self) -> bool:
        """Whether a program that was compiled with these options may be cached on disk."""
        passes = (self.post_grad_custom_pre_pass, self.post_grad_custom_post_pass)
        return not any((*passes, self.use_graph_pool, self.dump))


def parse(given: Mapping[str, Any] | None) -> Options:
    """Validate the `options` of torch.compile, and return them as Options."""
    settings = {
        name: value for name, value in (given or {}).items() if name not in _ALWAYS_SATISFIED
    }
    for name in _NEED_THE_VENDORS_COMPILER:
        if settings.pop(name, None):
            raise NotImplementedError(f"The option {name} needs Huawei's compiler. Leave it out.")
    folder = settings.pop("data_dump_dir", ".")
    dump = Dump(folder) if settings.pop("dump_tensor_data", False) else None
    known = {field.name for field in fields(Options)} - {"dump", "lazy_fusion", "is_for_inductor"}
    if unknown := settings.keys() - known:
        names = ", ".join(sorted({*known, *_ALWAYS_SATISFIED, "dump_tensor_data", "data_dump_dir"}))
        raise ValueError(f"There is no option {min(unknown)!r}. The options are {names}.")
    return Options(**settings, dump=dump)
