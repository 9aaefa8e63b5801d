"""Names the places where a program builds or defines CUDA kernels."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torch_npu_tools.check.kinds import ADVICE, FAILS
from torch_npu_tools.check.report import Row, finding
from torch_npu_tools.check.scan.guards import Guard
from torch_npu_tools.check.scan.program import Program
from torch_npu_tools.check.scan.reach import Reach
from torch_npu_tools.check.scan.sources import Source, Unreadable, is_under, last_name, string

_ADVICE = (
    "Write the kernel with torch's operators or a fused operator of torch_npu, or port it to "
    "Ascend C and build it with torch_npu.utils.cpp_extension.NpuExtension."
)
_EXTENSIONS = "torch.utils.cpp_extension"
_COMPILERS = (
    f"{_EXTENSIONS}.CUDAExtension",
    "cupy.ElementwiseKernel",
    "cupy.RawKernel",
    "cupy.RawModule",
    "cupy.ReductionKernel",
    "numba.cuda.jit",
    "pycuda.compiler.SourceModule",
    "torch.cuda._compile_kernel",
    "torch.cuda.jiterator",
)


def _strings(program: Program, source: Source, node: ast.AST, depth: int = 2) -> Iterator[str]:
    """Yield all strings in an expression, and in the variables that it reads."""
    for inner in ast.walk(node):
        yield string(inner)
        if isinstance(inner, ast.Name) and depth:
            for other, value in program.values(source, inner):
                yield from _strings(program, other, value, depth - 1)


def _cuda_files(program: Program, source: Source, call: ast.AST) -> list[str]:
    return sorted({s for s in _strings(program, source, call) if re.fullmatch(r"\S*\.cu", s)})


def _is_given(call: ast.Call, name: str, position: int) -> bool:
    values = [k.value for k in call.keywords if k.arg == name] + call.args[position : position + 1]
    return any(getattr(value, "value", getattr(value, "elts", True)) for value in values)


def _builds_cuda(program: Program, source: Source, call: ast.Call) -> bool:
    name = source.qualified(call.func)
    if name == f"{_EXTENSIONS}.load_inline":
        return _is_given(call, "cuda_sources", 2)
    if name == f"{_EXTENSIONS}.load":
        return bool(_cuda_files(program, source, call))
    if is_under(name, "subprocess", "os.system") and call.args:
        words = " ".join(_strings(program, source, call.args[0]))
        return bool(re.search(r"\bnvcc\b", words) and re.search(r"\.cu\b", words))
    return is_under(name, *_COMPILERS)


def _kernels(program: Program, source: Source) -> Iterator[tuple[ast.AST, str, str]]:
    for call in source.nodes(ast.Call):
        if _builds_cuda(program, source, call):
            files = ", ".join(_cuda_files(program, source, call)[:5])
            yield call, last_name(call), f"It builds {files or 'a kernel'} for CUDA."
    for function in source.functions():
        for decorator in function.decorator_list:
            if is_under(source.qualified(decorator), *_COMPILERS):
                yield decorator, function.name, "It is a CUDA kernel."


def _prebuilt_extensions(program: Program) -> dict[str, str]:
    """Map the modules that a setup.py of the project builds for CUDA to that file."""
    top = Path.cwd()
    folders = {top, *(Path(source.folder) for source in program.sources)}
    folders |= {outer for f in folders for outer in f.parents if outer.is_relative_to(top)}
    modules: dict[str, str] = {}
    for path in filter(os.path.isfile, sorted(str(folder / "setup.py") for folder in folders)):
        with suppress(Unreadable):  # The program does not run this file.
            setup = Source.of_file(path)
            for call in setup.nodes(ast.Call):
                if last_name(call) == "CUDAExtension":
                    names = [*call.args[:1], *(k.value for k in call.keywords if k.arg == "name")]
                    modules |= {string(name): path for name in names if string(name)}
    return modules


def findings(reach: Reach) -> Iterator[Row]:
    """Yield a finding for each CUDA kernel, and for each import of a CUDA extension."""
    program = reach.program
    found = [(s, *kernel) for s in program.sources for kernel in _kernels(program, s)]
    for module, setup in _prebuilt_extensions(program).items():
        for source, node, name, _ in program.imports:
            # `from . import _C` names only the end of `package._C`.
            tail = name.lstrip(".").partition(".")[0]
            if is_under(name, module) or (name[0] == "." and module.endswith(f".{tail}")):
                found.append((source, node, module, f"{setup} builds it for CUDA."))
    for source, node, name, detail in found:
        guard = reach.guard(source, node, ("ImportError", "OSError", "RuntimeError"))
        if guard is not Guard.DEAD:
            severity = FAILS if guard is Guard.NONE else ADVICE
            yield finding("cuda", name, detail, source.location(node), severity, _ADVICE)
