"""Generate docs/api/ from the signatures and docstrings of torch_npu and torchair.

A module is public if no part of its name starts with an underscore. If its package has `__all__`,
the module must also be listed there or have an `__all__` of its own. An object that several modules
export is described under the shortest name, and the other pages link to it.
"""

import ast
import enum
import functools
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverloadPacket

from torch_npu import _operator_docs

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "docs/api"
PACKAGES = ("torch_npu", "torchair")
# Importing this module patches torch, so only its source is read.
NOT_IMPORTED = ("torch_npu.contrib.transfer_to_npu",)
NOTICE = "<!-- `make docs` writes this page from the docstrings. Do not edit it. -->\n\n"

INDEX = """# API reference

These pages hold the same texts that `help()` shows. [Operators](../operators.md) covers PyTorch's
own operators.

## Modules

| Module | Contents |
|---|---|
{modules}
## Operators

Each operator is available as `torch_npu.NAME`, and in `torch.ops.npu` or `torch.ops.atb`.

- An argument named `self` can also be passed as `input`.
- "Default only" marks an argument that raises an error unless it has its default value.
- An operator has a gradient only if its description says that it is differentiable.
- An `int` argument that names a dtype takes a PyTorch dtype, or one such as `torch_npu.hifloat8`.
  See [the dtypes that PyTorch lacks](../fused-operators.md#dtypes-that-pytorch-lacks).
- "Chips" lists the chip families that have the operator. The 310P has no bfloat16. The limits come
  from CANN's documents and sources, and have not been checked on a card.
- "CANN entries" lists the aclnn functions that the operator chooses from.

| Family | Operators |
|---|---|
{families}"""


class Entry(NamedTuple):
    """A public name, with the module that exports it."""

    module: str
    name: str
    value: Any

    @property
    def link(self) -> str:
        return f"[`{title(self.module)}.{self.name}`]({page_name(self.module)}#{self.name.lower()})"


def title(module: str) -> str:
    """Return the name under which users import the module."""
    return re.sub(r"^torch_npu\.npu\b", "torch.npu", module)


def page_name(module: str) -> str:
    return f"{title(module)}.md"


def module_of(value: Any) -> str:
    """Return the module that defines a function or class, or an instance's class."""
    owner = value if inspect.isclass(value) or inspect.isroutine(value) else type(value)
    return getattr(owner, "__module__", None) or ""


def is_defined_here(value: Any) -> bool:
    return module_of(value).partition(".")[0] in PACKAGES


@functools.cache
def public_modules() -> dict[str, Path]:
    """Map each public module to its source, with packages before their submodules."""
    sources = {
        ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for package in PACKAGES
        for path in (ROOT / "src" / package).rglob("*.py")
    }

    def is_public(name: str) -> bool:
        if "._" in name:
            return False
        if name in NOT_IMPORTED or sources[name].stem == "__init__":
            return True
        package, _, last = name.rpartition(".")
        listed = getattr(importlib.import_module(package), "__all__", [last])
        return last in listed or hasattr(importlib.import_module(name), "__all__")

    ordered = sorted(sources, key=lambda name: (name.count("."), name))
    return {name: sources[name] for name in ordered if is_public(name)}


def exports(module: ModuleType) -> Iterator[Entry]:
    """Yield the public names of a module, except submodules and operators."""
    listed = getattr(module, "__all__", None)
    is_package = hasattr(module, "__path__")
    for name in sorted(listed or (name for name in dir(module) if not name.startswith("_"))):
        value = getattr(module, name)
        if isinstance(value, ModuleType | OpOverloadPacket):
            continue
        # Without `__all__`, this leaves out what the module imported for its own use.
        origin = module_of(value)
        reexported = is_defined_here(value) or origin.partition(".")[0] in ("torch", "builtins")
        if listed or origin == module.__name__ or (is_package and reexported):
            yield Entry(module.__name__, name, value)


@functools.cache
def entries() -> dict[str, list[Entry]]:
    """Map each public module to its public names."""
    return {
        name: [] if name in NOT_IMPORTED else list(exports(importlib.import_module(name)))
        for name in public_modules()
    }


@functools.cache
def homes() -> dict[int, Entry]:
    """Map the id of each object that these packages define to the entry that describes it."""
    found: dict[int, Entry] = {}
    for module_entries in entries().values():
        # Of an object's names in one module, prefer the one that it was defined with.
        for entry in sorted(
            module_entries, key=lambda e: e.name != getattr(e.value, "__name__", "")
        ):
            if is_defined_here(entry.value):
                found.setdefault(id(entry.value), entry)
    return found


def class_of(value: Any) -> type:
    return value if inspect.isclass(value) else type(value)


def own_docstring(value: Any) -> str:
    """Return the docstring without any inheritance. An instance has that of its class."""
    if inspect.isroutine(value) or isinstance(value, property | functools.cached_property):
        return inspect.cleandoc(value.__doc__ or "")
    return inspect.cleandoc(vars(class_of(value)).get("__doc__") or "")


def members(value: Any) -> dict[str, Any]:
    """Return the public methods and properties of a class or instance.

    Those of a base class are included unless that class is described elsewhere. An override without
    a docstring is left out, since the base class describes it.
    """
    if inspect.isroutine(value):
        return {}
    cls = class_of(value)
    found = {}
    for owner in reversed(cls.__mro__):
        if not is_defined_here(owner) or (owner is not cls and id(owner) in homes()):
            continue
        for name, attribute in vars(owner).items():
            member = getattr(attribute, "__func__", attribute)
            is_property = isinstance(member, property | functools.cached_property)
            if name.startswith("_") or not (inspect.isroutine(member) or is_property):
                continue
            if own_docstring(member) or not any(hasattr(base, name) for base in owner.__mro__[1:]):
                found[name] = member
    return dict(sorted(found.items()))


def class_constants(value: Any) -> list[str]:
    """Return the members of an enum, or of a class that serves as one."""
    if isinstance(value, enum.EnumMeta):
        return list(value.__members__)
    attributes = vars(value) if inspect.isclass(value) else {}
    return [name for name, item in attributes.items() if name[0].isupper() and not callable(item)]


def module_docstring(module: str) -> str:
    return ast.get_docstring(ast.parse(public_modules()[module].read_text(encoding="utf-8"))) or ""


def missing_docstrings() -> list[str]:
    """Return the public modules, functions, classes, methods and properties that have none."""
    missing = [title(module) for module in public_modules() if not module_docstring(module)]
    for entry in homes().values():
        name = f"{title(entry.module)}.{entry.name}"
        described = {name: entry.value}
        described |= {f"{name}.{key}": member for key, member in members(entry.value).items()}
        missing += [key for key, value in described.items() if not own_docstring(value)]
    return sorted(missing)


def signature(name: str, value: Any) -> str:
    """Return a code block with the call signature, or nothing if there is none."""
    is_routine = inspect.isroutine(value) and callable(value)  # A cached property is not callable.
    if not (is_routine or inspect.isclass(value)) or isinstance(value, enum.EnumMeta):
        return ""
    try:
        found = inspect.signature(value)
    except ValueError:  # Some classes and functions from C++ have no signature.
        return ""
    parameters = [p for p in found.parameters.values() if p.name not in ("self", "cls")]
    returns = found.empty if inspect.isclass(value) else found.return_annotation
    text = str(found.replace(parameters=parameters, return_annotation=returns))
    text = re.sub(r"<(\w+\.\w+): [^<>]*>", r"\1", text)  # This is the repr of an enum member.
    text = re.sub(r"<(?:<\w+>|[^<>])* at 0x\w+>", "...", text)
    text = re.sub(r"\b(?:collections\.abc|contextlib|typing|torch(?:_npu|air)[\w.]*)\.", "", text)
    # Protect every space except those before a parameter, so that lines break only there.
    text = re.sub(r"(?<!,) | (?!\*|\w+[:=])", "\0", name + text)
    lines = textwrap.wrap(text, 96, subsequent_indent="    ", break_long_words=False)
    return "```text\n" + "\n".join(lines).replace("\0", " ") + "\n```"


def as_markdown(docstring: str) -> str:
    """Convert the indented sections of a Google-style docstring to lists and code blocks."""

    def section(match: re.Match[str]) -> str:
        heading, body = match[1], textwrap.dedent(match[2]).strip("\n")
        if heading.startswith("Example"):
            body = f"```python\n{body}\n```"
        elif heading in ("Args", "Attributes", "Raises"):
            body = re.sub(r"^([\w*][\w*., ]*?)( \(.*?\))?:", r"- `\1`\2:", body, flags=re.M)
        return f"{heading}:\n\n{body}\n\n"

    headings = "Args|Attributes|Examples?|Raises|Returns|Yields"
    pattern = rf"^({headings})::?\n((?:    .*\n|\n)+)"
    return re.sub(pattern, section, docstring + "\n", flags=re.MULTILINE).strip()


def describe(entry: Entry) -> Iterator[str]:
    """Yield the paragraphs about one object."""
    value = entry.value
    yield f"## {entry.name}"
    yield signature(entry.name, value)
    if inspect.isclass(value):
        bases = [
            homes()[id(base)].link if id(base) in homes() else f"`{qualified_name(base)}`"
            for base in value.__bases__
            if id(base) in homes() or module_of(base).startswith("torch.")
        ]
        yield f"Inherits from {', '.join(bases)}." if bases else ""
    yield as_markdown(own_docstring(value))
    if constants := class_constants(value):
        yield wrapped("Constants: " + ", ".join(f"`{name}`" for name in constants) + ".")
    for name, member in members(value).items():
        yield f"### {entry.name}.{name}"
        yield signature(name, member)
        yield as_markdown(own_docstring(member))


def qualified_name(value: Any) -> str:
    return f"{module_of(value)}.{value.__name__}"


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def module_page(module: str) -> Iterator[str]:
    yield f"# {title(module)}"
    yield as_markdown(module_docstring(module))
    aliases, constants = [], []
    for entry in entries()[module]:
        home = homes().get(id(entry.value))
        if home is entry:
            yield from describe(entry)
        elif home:
            aliases.append(f"- `{entry.name}` is {home.link}.")
        elif inspect.isclass(entry.value) or inspect.isroutine(entry.value):
            aliases.append(f"- `{entry.name}` is `{qualified_name(entry.value)}`.")
        else:
            constants.append(f"`{entry.name}`")
    if aliases:
        yield "## Aliases"
        yield "\n".join(aliases)
    if constants:
        yield "## Constants and variables"
        yield wrapped(", ".join(constants))


def operator_named(name: str) -> OpOverloadPacket:
    namespace = torch.ops.npu if hasattr(torch.ops.npu, name) else torch.ops.atb
    operator: OpOverloadPacket = getattr(namespace, name)
    return operator


def public_operators(family: _operator_docs.Family) -> dict[str, str]:
    operators = family.operators.items()
    return {name: text for name, text in operators if not text.startswith("Internal:")}


def family_page(family: _operator_docs.Family) -> Iterator[str]:
    yield family.introduction
    yield "The [index](../README.md#operators) explains the conventions of this page."
    for name, text in public_operators(family).items():
        yield f"## {name}"
        yield f"```text\n{_operator_docs.signatures(operator_named(name))}\n```"
        yield text


def index_page() -> Iterator[str]:
    modules = families = ""
    for module in sorted(public_modules(), key=title):
        summary = " ".join(module_docstring(module).partition("\n\n")[0].split())
        modules += f"| [`{title(module)}`]({page_name(module)}) | {summary} |\n"
    for stem, family in _operator_docs.families().items():
        heading = family.introduction.partition("\n")[0].removeprefix("# ")
        page = f"operators/{stem}.md"
        links = (f"[`{name}`]({page}#{name.lower()})" for name in public_operators(family))
        families += f"| [{heading}]({page}) | {', '.join(links)} |\n"
    yield INDEX.format(modules=modules, families=families).strip()


def pages() -> dict[Path, str]:
    """Map each page of docs/api/ to its text."""
    paragraphs = {"README.md": index_page()}
    paragraphs |= {page_name(module): module_page(module) for module in public_modules()}
    for stem, family in _operator_docs.families().items():
        paragraphs[f"operators/{stem}.md"] = family_page(family)
    return {
        FOLDER / name: NOTICE + "\n\n".join(filter(None, parts)) + "\n"
        for name, parts in paragraphs.items()
    }
