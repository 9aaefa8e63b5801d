"""The command lines that triton-ascend gives to the two programs, from its backend/compiler.py."""

from collections.abc import Mapping

from torch_npu._core import settings

Options = Mapping[str, object]

# A kernel's options that become a flag of bishengir-compile.
_FLAGS = {
    "multibuffer": "enable-auto-multi-buffer",
    "enable_auto_bind_sub_block": "enable-auto-bind-sub-block",
    "enable_hivm_auto_cv_balance": "enable-hivm-auto-cv-balance",
    "sync_solver": "enable-hivm-graph-sync-solver",
    "unit_flag": "enable-hivm-unit-flag-sync",
    "inject_barrier_all": "enable-hivm-inject-barrier-all-sync",
    "inject_block_all": "enable-hivm-inject-block-all-sync",
    "limit_auto_multi_buffer_only_for_local_buffer": (
        "limit-auto-multi-buffer-only-for-local-buffer"
    ),
    "limit_auto_multi_buffer_of_local_buffer": "limit-auto-multi-buffer-of-local-buffer",
    "set_workspace_multibuffer": "set-workspace-multibuffer",
    "disable_auto_inject_block_sync": "disable-auto-inject-block-sync",
}
_FLAGS_BEFORE_950 = {
    "tile_mix_vector_loop": "tile-mix-vector-loop",
    "tile_mix_cube_loop": "tile-mix-cube-loop",
    "enable_ubuf_saving": "enable-ubuf-saving",
    "disable_size_align_for_cast": "disable-size-align-for-cast",
}
# The compiler does not list these chips. Their siblings have the same cores.
_TARGETS = {
    "Ascend910_9363": "Ascend910_9362",
    "Ascend950DT_9581x": "Ascend950DT_9581",
    "Ascend950DT_9582x": "Ascend950DT_9582",
}


def is_950(soc: str) -> bool:
    """Return whether a chip is an Ascend950, which has a compiler of its own."""
    return soc.startswith("Ascend950")


def loops_over_programs() -> bool:
    """Return whether each core runs its share of the grid in a loop, which lifts the grid limit."""
    return settings.text("TRITON_ALL_BLOCKS_PARALLEL").lower() in ("true", "1")


def adapter_flags(soc: str, options: Options) -> list[str]:
    """Return the passes that turn TTIR into linalg."""
    target = f"compile-on-910-95={is_950(soc)}"
    template = options.get("compile_mode") == "unstructured_in_simt"
    simt = f"force-simt-template={bool(template or options.get('force_simt_template'))}"
    return [
        *(["--triton-linearize"] if options.get("enable_linearize") else []),
        f"--discrete-mask-access-conversion={target} {simt}",
        "--triton-to-annotation",
        f"--triton-to-unstructure={target} {simt}",
        "--triton-to-hivm",
        "--triton-to-hfusion",
        "--triton-to-llvm",
        "--bubble-up-operation",
        f"--triton-to-linalg=global-kernel=false named-ops=True {target} "
        f"enable-nd2nz-on-vector={bool(options.get('enable_nd2nz_on_vector'))} "
        f"enable-select-analysis={bool(options.get('enable_select_analysis', is_950(soc)))}",
    ]


def compiler_flags(soc: str, options: Options) -> list[str]:
    """Return the flags that take linalg to HIVM. An option that is None has its default."""
    names = _FLAGS if is_950(soc) else _FLAGS | _FLAGS_BEFORE_950
    values: dict[str, object] = {
        "multibuffer": not is_950(soc),
        "enable_auto_bind_sub_block": not is_950(soc),
    }
    values |= {name: options[name] for name in names if options.get(name) is not None}
    return [
        f"--target={_TARGETS.get(soc, soc)}",
        *(f"--{names[name]}={value}" for name, value in values.items()),
        *(["--enable-auto-blockify-loop"] if loops_over_programs() else []),
        "--enable-hfusion-compile=true",
        *([] if is_950(soc) else ["--enable-hivm-compile=true"]),
        "--enable-triton-kernel-compile=true",
    ]
