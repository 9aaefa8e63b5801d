"""Generate the emulator's exported C functions from the declarations and the limits.

Usage: generate_exports.py SOURCE_ROOT OUTPUT_FOLDER
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ledger import FUNCTION_PARTS, OPERATOR_PARTS, Parts, read_ledger
from limit_rules import compile_rules
from operator_limits import FAMILIES, Limits, read_limits

# Maps an array parameter to the parameter that holds its length.
ARRAY_LENGTHS = {
    "viewDims": "viewDimsNum",
    "stride": "viewDimsNum",
    "storageDims": "storageDimsNum",
    "value": "size",
}


@dataclass
class Function:
    name: str
    parameters: str
    prefix: str = ""

    @property
    def names(self) -> list[str]:
        return re.findall(r"(\w+)\s*(?:,|$)", self.parameters)


def without_comments(path: Path) -> str:
    return " ".join(re.sub(r"//.*", "", path.read_text()).split())


def read_functions(root: Path, library: str) -> list[tuple[str, Function]]:
    """Return the result type and the signature of each function of the library."""
    pattern = rf"ACL_FUNCTION\({library}, \w+, ([^,]+), (\w+),? ?([^)]*)\)"
    lists = sorted(root.glob("abi/*_functions.inc"))
    found = re.findall(pattern, " ".join(map(without_comments, lists)))
    return [(result, Function(name, parameters)) for result, name, parameters in found]


def read_operators(header: Path) -> list[Function]:
    found = re.findall(r"(ACLNN|NPU_EMU)\( ?(\w+), ([^)]*)\)", without_comments(header))
    prefixes = {"ACLNN": "aclnn", "NPU_EMU": "npuEmu"}
    return [Function(name, parameters, prefixes[macro]) for macro, name, parameters in found]


def traced(function: Function, name: str) -> str:
    """Return the expression that traces an argument. An array is paired with its length."""
    length = ARRAY_LENGTHS.get(name)
    is_array = length in function.names and "**" not in function.parameters
    return f"std::span({name}, {name} ? {length} : 0)" if is_array else name


def export(result: str, name: str, parameters: str, body: str, since: str | None) -> str:
    """Return the definition of an exported function that CANN has had since this version."""
    if not since:
        return f"EMU_EXPORT {result} {name}({parameters}) {{{body}\n}}\n"
    major, minor = since.split(".")[:2]
    return (
        f"static {result} newer_{name}({parameters}) {{{body}\n}}\n"
        f"EXPORT_SINCE({major}, {minor}, {name}, newer_{name});\n"
    )


def export_function(result: str, function: Function, since: str | None) -> str:
    call = f"emu::api::{function.name}({', '.join(function.names)})"
    fields = "".join(f'.add("{name}", {traced(function, name)})' for name in function.names)
    line = f'emu::TraceLine("{function.name}", result){fields}'
    body = f"""
  const auto result = emu::guarded([&] {{ return {call}; }});
  if (emu::is_tracing) emu::out_of_line([=] {{ {line}.write(); }});
  return result;"""
    return export(result, function.name, function.parameters, body, since)


def export_operator(operator: Function, limits: Limits) -> str:
    name, names, symbol = operator.name, operator.names, operator.prefix + operator.name
    if unknown := limits.parameters() - set(names):
        sys.exit(f"the limits of {name} name unknown parameters: {sorted(unknown)}")

    def parameter_set(chosen: list[str]) -> str:
        return f"{{{sum(1 << names.index(parameter) for parameter in chosen)}U}}"

    def parameter_limits(parameter: str) -> str:
        masks = ", ".join(f"{limits.dtype_mask(parameter, family):#x}U" for family in FAMILIES)
        low, high = limits.ranks.get(parameter, (0, 8))
        formats = f", {limits.formats[parameter]:#x}U" if parameter in limits.formats else ""
        return f"{{{{{masks}}}, {low}, {high}{formats}}}"

    def first_phase(suffix: str) -> str:
        parameters = f"{operator.parameters}, uint64_t* workspaceSize, aclOpExecutor** executor"
        body = f"""
  const aclnn::Word words[] = {{{", ".join(f"aclnn::to_word({n})" for n in names)}}};
  return emu::plan(emu::operator_{name}, words, workspaceSize, executor);"""
        return export("aclnnStatus", symbol + suffix, parameters, body, limits.since)

    second_phase = export(
        "aclnnStatus",
        symbol,
        "void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream",
        f" return emu::launch(emu::operator_{name}, workspace, workspaceSize, executor, stream);",
        limits.since,
    )
    # With a status of its own, the chip is checked by a rule instead.
    families = FAMILIES if limits.absent_status else limits.chips
    chips = sum(1 << FAMILIES.index(family) for family in families)
    shapes = limits.shapes.title().replace(" ", "")
    try:
        functions = ", ".join(compile_rules(operator.parameters, limits))
    except SyntaxError as error:
        sys.exit(f"the rules of {name} are invalid: {error.msg}")
    # A collective waits for other ranks, and a Triton program may wait for other programs.
    waits_for_peers = "char* group" in operator.parameters or name == "RunTriton"
    # The check is a weak symbol, so it is null unless a CHECK_ARGUMENTS defines it.
    return f"""
namespace emu {{
extern const Kernel kernel_{name};
namespace checks {{ [[gnu::weak, gnu::visibility("hidden")]] void {name}(const Word*); }}
constexpr ParameterLimits limits_{name}[] = {{{", ".join(map(parameter_limits, names))}}};
constexpr Operator operator_{name}{{aclnn::{name}, kernel_{name}, limits_{name}, {chips},
    Shapes::k{shapes}, {parameter_set(limits.same_dtype)}, {parameter_set(limits.tagged)},
    {str(waits_for_peers).lower()}, checks::{name}, {functions}}};
}}
{"".join(map(first_phase, limits.first_phases))}
{second_phase}"""


def lookup_names(operator: Function) -> set[str]:
    """Return the names that find the operator's parameters. See Note [Parameter names]."""
    names = set()
    for declaration, name in zip(operator.parameters.split(","), operator.names, strict=True):
        stem = name.removesuffix("Optional").removesuffix("Out").removesuffix("Ref")
        names |= {stem, stem + "Out"} if re.search(r"\b(IN)?OUT\b", declaration) else {stem}
    return names


def family_header(operators: list[Function]) -> str:
    """Return generated/FAMILY.h, with the family's parameter names and its possible checks."""
    names = sorted({name for operator in operators for name in lookup_names(operator)})
    checks = "".join(f"void {operator.name}(const aclnn::Word* words);\n" for operator in operators)
    return f"""#pragma once
#include "emulator/opapi/parameter_name.h"
namespace emu {{
namespace {{
struct FamilyParameters {{
  static constexpr std::string_view kNames[] = {{{", ".join(f'"{name}"' for name in names)}}};
}};
}}
namespace checks {{
{checks}}}
}}
"""


def read_family_limits(root: Path, family: str, operators: list[Function]) -> dict[str, Limits]:
    """Read the family's .ini files, which must cover exactly the operators of its header."""
    limits = read_limits(*sorted(root.glob(f"emulator/ops/{family}/*.ini")))
    if unmatched := {operator.name for operator in operators} ^ set(limits):
        sys.exit(
            f"each operator needs both a declaration in abi/aclnn/{family}.h and limits in "
            f"emulator/ops/{family}/: {sorted(unmatched)}"
        )
    return limits


def check_ledger(root: Path, folder: str, parts: Parts, declared: list[Function]) -> None:
    """Exit unless the folder's ledger covers exactly these functions of CANN."""
    try:
        ledger = read_ledger(root / folder, parts)
    except ValueError as error:
        sys.exit(f"the ledger in {folder}/ is invalid: {error}")
    names = {function.name for function in declared if function.prefix != "npuEmu"}
    if unmatched := names ^ set(ledger):
        sys.exit(
            f"each function needs both a declaration in abi/ and a section in a .ledger file of "
            f"{folder}/: {sorted(unmatched)}"
        )


def write_if_changed(path: Path, text: str) -> None:
    """Leave an unchanged file alone, so that what includes it is not compiled again."""
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def write(path: Path, includes: list[str], definitions: list[str]) -> None:
    common = [f"emulator/runtime/{name}.h" for name in ("call", "export_since", "trace")]
    lines = [f'#include "{header}"' for header in [*common, *includes]]
    write_if_changed(path, "\n".join([*lines, *definitions, ""]))


def main(root: Path, output: Path) -> None:
    newer = read_limits(root / "emulator/runtime/functions.ini")
    since = {name: limits.since for name, limits in newer.items()}

    def exports(library: str, folder: str) -> list[str]:
        functions = read_functions(root, library)
        check_ledger(root, folder, FUNCTION_PARTS, [function for _, function in functions])
        return [
            export_function(result, function, since.get(function.name))
            for result, function in functions
        ]

    headers = sorted((root / "abi/aclnn").glob("*.h"))
    folders = {path.parent.name for path in root.glob("emulator/ops/*/*.ini")}
    families: dict[str, list[Function]] = {folder: [] for folder in folders}
    families |= {header.stem: read_operators(header) for header in headers}
    output.mkdir(parents=True, exist_ok=True)
    limits = {
        family: read_family_limits(root, family, families[family]) for family in sorted(families)
    }
    for family, declared in sorted(families.items()):
        check_ledger(root, f"emulator/ops/{family}", OPERATOR_PARTS, declared)
        write_if_changed(output / f"{family}.h", family_header(declared))
        write(
            output / f"{family}_exports.cpp",
            ["emulator/opapi/rules.h", f"abi/aclnn/{family}.h"],
            [export_operator(entry, limits[family][entry.name]) for entry in declared],
        )

    write(output / "runtime_exports.cpp", [], exports("kRuntime", "emulator/runtime"))
    write(output / "hccl_exports.cpp", ["emulator/hccl/api.h"], exports("kHccl", "emulator/hccl"))
    write(output / "handle_exports.cpp", [], exports("kOperators", "emulator/opapi"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
