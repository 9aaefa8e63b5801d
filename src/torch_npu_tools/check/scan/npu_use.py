"""Decides whether a program addresses the NPU itself, or needs transfer_to_npu."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torch_npu_tools.check.kinds import FAILS
from torch_npu_tools.check.scan import cuda_api
from torch_npu_tools.check.scan.commands import Command, module_files
from torch_npu_tools.check.scan.guards import CALL_ERRORS, IMPORT_ERRORS, Guard, Guards
from torch_npu_tools.check.scan.program import Program
from torch_npu_tools.check.scan.reach import Reach, Run
from torch_npu_tools.check.scan.sources import Source, Unreadable, is_under, read, string

_NPU_PACKAGES = ("torch_npu", "torchair", "mindspeed", "vllm_ascend")
# These only start the program that they are given, so their own code says nothing about it.
_LAUNCHERS = ("torch", "torch_npu_tools", "pytest", "_pytest", "coverage")
_LOOKS_FOR_NPU = re.compile(rb"(import|from) torch_npu\b|is_torch_npu_available\(")


def _is_given(command: Command, device: str) -> bool:
    """Return whether the command has an argument such as `--device=npu:0`."""
    return any(re.fullmatch(rf"(.*=)?{device}(:\d+)?", word) for word in command.words)


def _is_choice_of_npu(source: Source, node: ast.Constant) -> bool:
    """Return whether a string names the NPU for use. A test or a list of options does not."""
    if not re.fullmatch(r"npu(:\d*)?", string(node)):
        return False
    parent = source.parents[node]
    if isinstance(parent, ast.Tuple | ast.List | ast.Set | ast.Dict):
        if "cuda" in map(string, ast.iter_child_nodes(parent)):
            return False
        parent = source.parents[parent]
    if isinstance(parent, ast.Call) and getattr(parent.func, "attr", "") == "startswith":
        return False
    return not isinstance(parent, ast.Compare | ast.MatchValue | ast.Expr)


def _npu_uses(program: Program) -> Iterator[tuple[Source, ast.AST]]:
    yield from ((i.source, i.node) for i in program.imports if is_under(i.name, *_NPU_PACKAGES))
    for source in program.sources:
        for node in (*source.reads_of_name("npu"), *source.reads_of_name("is_torch_npu_available")):
            if source.qualified(node) or isinstance(source.parents[node], ast.Call):
                yield source, node
        yield from ((source, c) for c in source.nodes(ast.Constant) if _is_choice_of_npu(source, c))


def _mentions_cuda(source: Source) -> bool:
    strings = map(string, source.nodes(ast.Constant))
    names_device = any(re.fullmatch(r"cuda(:\d*)?|gpu|nccl", text) for text in strings)
    imports = any(is_under(name, "torch.cuda") for name in source.aliases.values())
    return names_device or imports or any(map(source.reads_of_name, ("cuda", "is_cuda")))


def _launched_packages(command: Command) -> set[str]:
    modules = list(command.modules)
    launchers = [file for file in command.scripts if not os.path.splitext(file)[1]]
    for launcher in {*command.launchers, *launchers}:
        with suppress(Unreadable):
            modules += (
                node.module or "" for node in Source.of_file(launcher).nodes(ast.ImportFrom)
            )
    return {module.partition(".")[0] for module in modules}.difference(_LAUNCHERS)


def _library_knows_npu(command: Command, program: Program) -> bool:
    """Return whether a library that the command starts, as `swift sft` does, looks for an NPU."""
    for package in _launched_packages(command):
        for top in module_files(package, program.search_path):
            files = Path(top).parent.rglob("*.py") if top.endswith("/__init__.py") else [top]
            for file in filter(os.path.isfile, files if not program.source_of(top) else []):
                with suppress(Unreadable):
                    if _LOOKS_FOR_NPU.search(read(str(file))):
                        return True
    return False


def uses_npu(command: list[str]) -> bool:
    """Return whether the command's program addresses the NPU itself, and so needs no transfer.

    A portable program, which tests for both devices, takes its own path for the NPU. But if the
    NPU is only one of its options, while some line always asks for CUDA, it is a CUDA program.
    If the user's code names neither device, the library that the command starts decides.
    """
    parsed = Command(command)
    program = Program(parsed)
    if _is_given(parsed, "npu"):
        return True
    if not (uses := list(_npu_uses(program))):
        asks_for_cuda = _is_given(parsed, "cuda") or any(map(_mentions_cuda, program.sources))
        return not asks_for_cuda and _library_knows_npu(parsed, program)
    reach = Reach(Guards(program, transfer=False), Run())
    guard = min(reach.guard(*use, IMPORT_ERRORS + CALL_ERRORS) for use in uses)
    if guard is Guard.NONE:
        return True
    return not _is_given(parsed, "cuda") and not any(
        use.severity == FAILS and reach.guard(source, use.call) is Guard.NONE
        for source in program.sources
        for use in cuda_api.uses(source)
    )
