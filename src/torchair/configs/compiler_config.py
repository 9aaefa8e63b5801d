"""TorchAir's tree of options, and its translation into the portable compiler's options."""

import re
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from torch_npu._compiler.dumps import Dump
from torch_npu._compiler.options import Options


@dataclass(frozen=True)
class _Option:
    default: Any
    choices: tuple[Any, ...] | None = None


def _flags(default: bool, names: str) -> dict[str, _Option]:
    return dict.fromkeys(names.split(), _Option(default, (False, True)))


def _default_only(**defaults: Any) -> dict[str, _Option]:
    """Declare options whose other values only Huawei's graph engine could honour."""
    return {name: _Option(default, (default,)) for name, default in defaults.items()}


_TREE: dict[str, Any] = {
    "mode": _Option("max-autotune", ("max-autotune", "reduce-overhead", "npugraph_ex")),
    "post_grad_custom_pre_pass": _Option(None),
    "post_grad_custom_post_pass": _Option(None),
    "debug": {
        **_flags(False, "run_eagerly"),
        **_default_only(deadlock_check=False),
        "data_dump": {
            "type": _Option(None, (None, "npy")),
            "path": _Option(None),
            "filter": _Option(None),
        },
        "graph_dump": _default_only(type=None, path=None),
        "fx_summary": _default_only(type=None, path=None, skip_compile=True),
        "aclgraph": {
            **_flags(False, "disable_mempool_reuse_in_same_fx enable_output_clone"),
            **_flags(False, "disable_reinplace_inplaceable_ops_pass"),
            **_flags(False, "disable_reinplace_input_mutated_ops_pass"),
            **_flags(True, "clone_input remove_cat_ops"),
            "static_capture_size_limit": _Option(64),
        },
    },
    "dump_config": {
        **_flags(False, "enable_dump"),
        **_default_only(quant_dumpable=False, dump_data="tensor", dump_config_path=None),
        "dump_path": _Option("./"),
        "dump_mode": _Option("all", ("input", "output", "all")),
        "dump_step": _Option(""),
        "dump_layer": _Option(""),
        "data_dump_stage": _Option("optimized", ("optimized", "original")),
    },
    "experimental_config": {
        **_flags(False, "frozen_parameter"),
        **_flags(True, "remove_noop_ops pattern_fusion_pass enable_view_optimize"),
        **_default_only(
            cc_parallel_enable=False,
            enable_ref_data=False,
            jit_compile="auto",
            keep_inference_input_mutations=True,
            memory_efficiency=False,
            npu_fx_pass=False,
            static_model_ops_lower_limit=None,
            tiling_schedule_optimize=False,
            topology_sorting_strategy="DFS",
        ),
        "aclgraph": _default_only(_aclnn_static_shape_kernel=False, _super_kernel_optimize=False),
    },
    "aclgraph_config": {"use_custom_pool": _Option(None)},
    "aoe_config": _default_only(aoe_mode=None, work_path="./", aoe_config_file=None),
    "export": _default_only(export_mode=False, export_path_dir="./", export_name=None),
    "fusion_config": _default_only(fusion_switch_file=None),
    "ge_config": {
        **_flags(False, "enable_single_stream"),
        **_default_only(aicore_num=None, oo_level="O3", optimization_switch=None),
        **_default_only(oo_constant_folding=None, oo_dead_code_elimination=None),
        **_default_only(export_compile_stat="2"),
    },
    "inference_config": _default_only(dynamic_gears_merge_policy="zip"),
}


class _Section:
    """A node of the option tree, which validates each assignment."""

    def __init__(self, path: str, tree: dict[str, Any]) -> None:
        vars(self).update(_path=path, _tree=tree)
        for name, entry in tree.items():
            is_option = isinstance(entry, _Option)
            vars(self)[name] = entry.default if is_option else _Section(f"{path}{name}.", entry)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"CompilerConfig has no option {vars(self).get('_path', '')}{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        entry = self._tree.get(name)
        if not isinstance(entry, _Option):
            raise AttributeError(f"CompilerConfig has no option {self._path}{name}")
        if entry.choices is not None and value not in entry.choices:
            if len(entry.choices) == 1:
                raise NotImplementedError(
                    f"{self._path}{name}={value!r} needs Huawei's graph engine"
                )
            raise ValueError(f"{self._path}{name} takes one of {entry.choices}, not {value!r}")
        vars(self)[name] = value


@dataclass(frozen=True)
class _Steps:
    """The steps to dump, written like 0|3-5|10."""

    text: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\d+(-\d+)?(\|\d+(-\d+)?)*", self.text):
            raise ValueError(
                f"dump_config.dump_step={self.text!r} is not valid. Set it like 0|3-5."
            )

    def __contains__(self, step: Any) -> bool:
        ranges = [part.split("-") for part in self.text.split("|")]
        return any(int(ends[0]) <= step <= int(ends[-1]) for ends in ranges)


class CompilerConfig(_Section):
    """The options of `get_npu_backend`, as nested attributes with TorchAir's names.

    Every `mode` compiles with npugraph_ex. Setting an unknown option raises AttributeError, and a
    value that needs Huawei's graph engine raises NotImplementedError.

    Example:
        >>> config = torchair.CompilerConfig()
        >>> config.debug.run_eagerly = True
        >>> backend = torchair.get_npu_backend(compiler_config=config)
    """

    def __init__(self) -> None:
        super().__init__("", _TREE)

    def _dump(self) -> Dump | None:
        eager, engine = self.debug.data_dump, self.dump_config
        if eager.type:
            return Dump(eager.path or ".", eager.filter)
        if not engine.enable_dump:
            return None
        layers = engine.dump_layer.lower().split()

        def is_layer(node: Node) -> bool:
            return node.name in layers

        return Dump(
            engine.dump_path,
            is_layer if layers else None,
            ("INPUT", "OUTPUT") if engine.dump_mode == "all" else (engine.dump_mode.upper(),),
            _Steps(engine.dump_step) if engine.dump_step else None,
        )

    def _options(self) -> Options:
        graphs = self.debug.aclgraph
        return Options(
            force_eager=self.debug.run_eagerly,
            capture_limit=graphs.static_capture_size_limit,
            use_graph_pool=self.aclgraph_config.use_custom_pool,
            reuse_graph_pool_in_same_fx=not graphs.disable_mempool_reuse_in_same_fx,
            pattern_fusion_pass=self.experimental_config.pattern_fusion_pass,
            remove_noop_ops=self.experimental_config.remove_noop_ops,
            inplace_pass=not graphs.disable_reinplace_inplaceable_ops_pass,
            input_inplace_pass=not graphs.disable_reinplace_input_mutated_ops_pass,
            post_grad_custom_pre_pass=self.post_grad_custom_pre_pass,
            post_grad_custom_post_pass=self.post_grad_custom_post_pass,
            data_dump_stage=self.dump_config.data_dump_stage,
            dump=self._dump(),
        )
