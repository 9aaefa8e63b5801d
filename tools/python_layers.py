"""Check that each Python module under src/ imports only its own layer and earlier ones.

Every import statement counts, also inside a function, and so does `import_module` with a literal
name. A package's `__getattr__` may still load a computed name, since it does so for the user.
"""

import ast
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"

# From the lowest layer to the highest. A name covers its submodules, and the longest match wins.
# The exception is "torch_npu", which covers only itself, so that a new subpackage needs an entry.
LAYERS = (
    ("torch_npu_autoload.settings", "torch_npu._built_for", "torch_npu._C"),
    ("torch_npu._core", "torch_npu._operator_docs", "torch_npu.version"),
    ("torch_npu_tools",),
    ("torch_npu.npu",),
    ("torch_npu._kernels", "torch_npu._triton"),
    ("torch_npu.distributed", "torch_npu.multiprocessing"),
    ("torch_npu._debug", "torch_npu.asd", "torch_npu.profiler"),
    ("torch_npu._compiler",),
    ("torch_npu._inductor", "torch_npu.npu.npugraph_ex"),
    ("torchair",),
    ("torch_npu.utils", "torch_npu.dynamo"),
    ("torch_npu.optim", "torch_npu.contrib", "torch_npu.onnx", "torch_npu.testing"),
    ("torch_npu._patches",),
    ("torch_npu._startup",),
    ("torch_npu",),
    # Entry points, which use the finished package as a program does. No other layer imports them.
    (
        "torch_npu.__main__",
        "torch_npu.op_plugin",
        "torch_npu_autoload",
        "torch_npu_tools.doctor.stages",
        "torch_npu_tools.pytest_plugin",
    ),
)

# These only re-export names. Library code imports the module that defines a name instead.
FACADES = ("torch_npu", "torch_npu.npu")
# torch_npu registers torch_npu.npu.
FACADE_USERS = ("torch_npu", *LAYERS[-1])

_RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def layer_entry(module: str) -> str | None:
    """Return the name in LAYERS that covers the module."""
    covering = [
        name
        for name in _RANKS
        if module == name or (name != "torch_npu" and module.startswith(f"{name}."))
    ]
    return max(covering, key=len, default=None)


def find_modules(sources: Path) -> dict[str, Path]:
    """Map module names to files. A stub stands for a module that the build makes."""
    return {
        ".".join(path.relative_to(sources).with_suffix("").parts).removesuffix(".__init__"): path
        for path in sorted([*sources.rglob("*.pyi"), *sources.rglob("*.py")])
    }


def imports(module: str, modules: dict[str, Path]) -> Iterator[tuple[int, str]]:
    """Yield the line and the imported module of each import in the module."""
    path = modules[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield node.lineno, alias.name
                if alias.asname is None:  # `import a.b` binds the name `a`.
                    yield node.lineno, alias.name.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{base}.{alias.name}"
                yield node.lineno, submodule if submodule in modules else base
        elif isinstance(node, ast.Call) and node.args:
            function, name = ast.unparse(node.func).rpartition(".")[2], node.args[0]
            if function in ("import_module", "__import__") and isinstance(name, ast.Constant):
                yield node.lineno, resolve_name(str(name.value), package)


def violations(sources: Path = SOURCES) -> list[str]:
    """Return one message for each forbidden import, and for each module without a layer."""
    modules = find_modules(sources)
    found = []
    for module, path in modules.items():
        file, own = path.relative_to(sources.parent), layer_entry(module)
        if own is None:
            found.append(f"{file}: {module} belongs to no layer of tools/python_layers.py")
            continue
        for line, imported in sorted(set(imports(module, modules))):
            other = layer_entry(imported)
            if imported in FACADES and {module, own}.isdisjoint(FACADE_USERS):
                found.append(
                    f"{file}:{line}: imports the facade {imported}; "
                    "import the module that defines the name"
                )
            elif other is not None and _RANKS[other] > _RANKS[own]:
                found.append(f"{file}:{line}: imports {imported}, which is in a later layer")
    return found


def main() -> None:
    sys.exit("\n".join(violations()) or 0)


if __name__ == "__main__":
    main()
