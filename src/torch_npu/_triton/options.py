"""The options that a launch may pass to upstream Triton's compiler for the target "npu"."""

import hashlib
from collections.abc import Mapping
from typing import Any

# What Triton itself reads.
_DEFAULTS: dict[str, Any] = {
    "allowed_dot_input_precisions": ("ieee", "hf32", "tf32", "tf32x3", "bf16x3", "bf16x6"),
    "backend_name": "npu",
    "cluster_dims": (1, 1, 1),
    "debug": False,
    "default_dot_input_precision": "ieee",
    "deprecated_fp8_dot_operand_dtypes": (),
    "enable_fp_fusion": True,
    "extern_libs": (),
    "instrumentation_mode": "",
    "ir_override": None,
    "launch_cooperative_grid": False,
    "max_num_imprecise_acc_default": 0,
    "num_ctas": 1,
    "num_stages": 1,
    "num_warps": 4,
    "sanitize_overflow": True,
    "supported_fp8_dtypes": ("fp8e4b15", "fp8e4b8", "fp8e4nv", "fp8e5", "fp8e5b16"),
    "warp_size": 32,
}

# These tune the code for a card, and cannot change what the emulator computes. `maxnreg` is part of
# `triton.Config`, and the others are triton-ascend's.
_TUNING = frozenset(
    """
    add_auto_scheduling allow_fp8e4nv auto_blockify_size auto_tile_and_bind_subblock
    auto_vectorize_v2_max_fused_ops_num bisheng_options compile_mode compile_on_910_95
    disable_auto_inject_block_sync disable_fma disable_size_align_for_cast
    disable_tightly_coupled_buffer_reuse enable_auto_bind_sub_block enable_auto_vectorize_v2
    enable_bishengir_simt_optimization enable_cce_vf_auto_sync enable_cce_vf_remove_membar
    enable_drop_unit_dims enable_flatten enable_hivm_auto_cv_balance enable_linearize
    enable_mask_fallback_conversion enable_mixed_cv enable_nd2nz_on_vector enable_persistent
    enable_select_analysis enable_simt_reorder_instruction enable_sync_block_lock
    enable_ubuf_saving enable_vf_fusion enable_warp_specialization force_simt_only
    force_simt_template hfusion_enable_multiple_consumer_fusion inject_barrier_all inject_block_all
    limit_auto_multi_buffer_of_local_buffer limit_auto_multi_buffer_only_for_local_buffer maxnreg
    mix_mode multibuffer num_buffers_warp_spec num_consumer_groups optimize_dynamic_offset
    optimize_epilogue parallel_mode prevec_max_fused_ops_num reg_dec_producer reg_inc_consumer
    set_workspace_multibuffer shared_mem_dynamic_size simt_stack_limit sync_solver
    tile_mix_cube_loop tile_mix_vector_loop unit_flag use_bytecode vf_merge_level
    """.split()  # noqa: SIM905
)


class Options:
    """Has an attribute for each option. Triton refuses any other keyword argument."""

    def __init__(self, given: Mapping[str, Any], chip: str) -> None:
        options: dict[str, Any] = dict.fromkeys(sorted(_TUNING)) | _DEFAULTS
        for name, value in given.items():
            if name in options and value is not None:
                options[name] = value
        if options["launch_cooperative_grid"]:
            raise NotImplementedError(
                "launch_cooperative_grid is not supported: not all programs run at once."
            )
        options["extern_libs"] = tuple(dict(options["extern_libs"]).items())
        vars(self).update(options, arch=chip)

    def hash(self) -> str:
        """Return the options' part of Triton's cache key."""
        return hashlib.sha256(repr(sorted(vars(self).items())).encode()).hexdigest()
