"""Judges what a program does differently when a test for CUDA comes out the other way."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torch_npu_tools.check.kinds import ADVICE, CHANGES_RESULTS, FAILS, SEVERITIES
from torch_npu_tools.check.scan.guards import Guards, aborts, leaves, mentions
from torch_npu_tools.check.scan.packages import package_of
from torch_npu_tools.check.scan.sources import Function, Source, is_under, last_name, string

_MAX_DEPTH = 4
_MAX_NAMES = 4
NPU_WORD = r"(?<![a-z])(npu|hccl|ascend)(?![a-z])"
# Calls that only report.
_REPORTS = re.compile(r"\w*print\w*|log\w*|\w+_log|debug|info|warn\w*|add_scalars?|set_postfix")
# Calls that measure, wait or tune. Skipping them changes no result.
_MEASURES = re.compile(
    r"\w*(synchronize|empty_cache|memory|mem_get_info|profil|nvtx|manual_seed)\w*|range_push"
    r"|range_pop|Event|record|elapsed_time|time|perf_counter|get_device_name|get_device_properties"
    r"|barrier|collect|ipc_collect|compile|set_float32_matmul_precision|nullcontext",
    re.IGNORECASE,
)
_PURE = ("str", "int", "float", "round", "len", "max", "min", "format", "join", "dict", "bool")
# Options and variables that change only the speed.
_TUNING = re.compile(
    r"(use_)?(pin\w*|non_blocking|fused|foreach|capturable|benchmark|allow_tf32|prefetch_factor)"
    r"|\w*workers|activities|profile_memory|memory_format"
)


class Effect(NamedTuple):
    """The severity of a turned branch, and the end of a sentence that describes it."""

    severity: str
    text: str


_HARMLESS = Effect(ADVICE, "affects only reports, timing or speed")
_CUDA_ONLY = Effect(ADVICE, "skips code that needs CUDA")
_STOPS = Effect(FAILS, "stops the program")
_OTHER_VALUE = Effect(CHANGES_RESULTS, "gives another value than on CUDA")


def _worst(effects: Iterable[Effect | None]) -> Effect | None:
    order = list(SEVERITIES)
    return min(filter(None, effects), key=lambda e: order.index(e.severity), default=None)


def _calls(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Call)]


def _is_cuda_only(name: str) -> bool:
    package = package_of(name)
    is_kernel = is_under(name, "triton", "torch.utils.cpp_extension")
    return is_kernel or (package is not None and not package.is_portable)


def _is_move(statement: ast.stmt) -> bool:
    """Return whether the statement only puts something on a device, as `x = x.to(device)` does."""
    call = getattr(statement, "value", None)
    if not isinstance(call, ast.Call) or last_name(call) not in ("to", "cuda"):
        return False
    others = {last_name(inner) for inner in _calls([call])} - {"to", "cuda", "pin_memory"}
    return not others and not mentions(call, "float|half|dtype|^cpu$")


class Effects:
    """Follows a test in one file to what it controls. None means that the NPU is handled too."""

    def __init__(self, guards: Guards, source: Source) -> None:
        self._program, self._devices, self._source = guards.program, guards.devices, source

    def of(self, test: ast.AST, on_cuda: bool, depth: int = 0) -> Effect | None:
        """Return the effect of a test whose value is `on_cuda` on CUDA, and not on the NPU."""
        source = self._source
        if isinstance(test, ast.match_case):
            return self._of_case(test)
        match parent := source.parents[test]:
            case ast.UnaryOp(op=ast.Not()):
                return self.of(parent, not on_cuda, depth)
            case ast.BoolOp() if mentions(parent, NPU_WORD):
                return None
            case ast.BoolOp() | ast.NamedExpr() | ast.GeneratorExp() | ast.ListComp():
                return self.of(parent, on_cuda, depth)
            case ast.Call() if last_name(parent) in ("bool", "all", "any"):
                return self.of(parent, on_cuda, depth)
            case ast.If():
                return self._of_if(parent, on_cuda)
            case ast.IfExp() if parent.test is test:
                return self._of_choice(parent, on_cuda)
            case ast.Assert():
                return _STOPS if on_cuda else None
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if depth < _MAX_DEPTH:
                if not self._is_tuning(target) and (reads := source.reads(target)):
                    return _worst(self.of(read, on_cuda, depth + 1) for read in reads)
            case ast.Return() if depth < _MAX_DEPTH:
                if effects := list(self._of_result(parent, on_cuda, depth + 1)):
                    return _worst(effects)
            case ast.keyword(arg=str(name)) if not self._is_only_reported(test):
                call = last_name(source.parents[parent])
                return Effect(CHANGES_RESULTS, f"changes `{name}` of {call or 'a call'}")
        return _HARMLESS if self._is_only_reported(test) else _OTHER_VALUE

    def _of_result(self, result: ast.Return, on_cuda: bool, depth: int) -> Iterator[Effect | None]:
        function = self._source.scopes[result]
        if isinstance(function, Function):
            for source, call in self._program.calls_of(self._source, function):
                own, self._source = self._source, source
                effect = self.of(call, on_cuda, depth)
                self._source = own
                yield effect

    def _of_case(self, case: ast.match_case) -> Effect | None:
        statement = self._source.parents[case]
        assert isinstance(statement, ast.Match)
        if any(mentions(other.pattern, NPU_WORD) for other in statement.cases):
            return None
        last = statement.cases[-1]
        return self._of_arms(case.body, last.body if isinstance(last.pattern, ast.MatchAs) else [])

    def _of_if(self, statement: ast.If, on_cuda: bool) -> Effect | None:
        if self._handles_npu(statement):
            return None
        block = self._source.block(statement)
        rest = block[block.index(statement) + 1 :] if leaves(statement.body) else []
        if not on_cuda:
            return self._of_arms(statement.orelse or rest, statement.body)
        npu_arm = statement.orelse or rest
        while npu_arm and isinstance(other := npu_arm[0], ast.If):  # Pass `elif type == "mps"`.
            test = self._devices.test(self._source, other.test)
            if not test or not test.is_positive:
                break
            npu_arm = other.orelse or npu_arm[1:]
        return self._of_arms(statement.body, npu_arm)

    def _handles_npu(self, statement: ast.If) -> bool:
        """Return whether an `elif`, or an `if` in the same block, tests the device for the NPU."""
        source = self._source
        while isinstance(outer := source.parents[statement], ast.If) and statement in outer.orelse:
            statement = outer
        chain: list[ast.stmt] = [statement]
        while chain and isinstance(link := chain[0], ast.If):
            if mentions(link.test, NPU_WORD):
                return True
            chain = link.orelse
        conditions = (other.test for other in source.block(statement) if isinstance(other, ast.If))
        tests = (self._devices.test(source, node) for c in conditions for node in ast.walk(c))
        return any(test and test.names_npu and not test.names_cuda for test in tests)

    def _of_arms(self, cuda_arm: list[ast.stmt], npu_arm: list[ast.stmt]) -> Effect:
        if aborts(npu_arm):
            return _STOPS
        if aborts(cuda_arm):
            return Effect(ADVICE, "skips an error that is raised on CUDA")
        portable = [statement for statement in cuda_arm if not self._needs_cuda([statement])]
        if portable != cuda_arm and (npu_arm or all(map(self._is_harmless, portable))):
            return _CUDA_ONLY
        if any(map(_is_move, npu_arm)):  # Both arms put the data on the device.
            cuda_arm = [s for s in cuda_arm if not _is_move(s) and not mentions(s, "^set_device")]
            npu_arm = [s for s in npu_arm if not _is_move(s)]
        skipped = [s for s in cuda_arm if not self._is_harmless(s)]
        if not skipped and all(self._is_harmless(s) or self._is_default(s) for s in npu_arm):
            return _HARMLESS
        names = [name for name in map(last_name, _calls(skipped)) if not self._is_quiet(name)]
        names = [name for name in names if not hasattr(builtins, name) and not hasattr(str, name)]
        stores = (
            n for s in skipped for n in ast.walk(s) if isinstance(n, ast.Name | ast.Attribute)
        )
        names += [f"setting {last_name(n)}" for n in stores if isinstance(n.ctx, ast.Store)]
        # Classes such as DistributedDataParallel say the most, so they come first.
        names = sorted(dict.fromkeys(filter(None, names)), key=lambda name: not name[0].isupper())
        listed = ", ".join(names[:_MAX_NAMES])
        return Effect(CHANGES_RESULTS, f"skips {listed}" if names else "takes the other branch")

    def _of_choice(self, choice: ast.IfExp, on_cuda: bool) -> Effect | None:
        outer = self._source.parents[choice]
        if mentions(outer if isinstance(outer, ast.IfExp) else choice, NPU_WORD):
            return None
        cuda_value = choice.body if on_cuda else choice.orelse
        if self._needs_cuda([cuda_value]):
            return _CUDA_ONLY
        if self._is_measurement(cuda_value) or self._is_only_reported(choice):
            return _HARMLESS
        npu_value = choice.orelse if on_cuda else choice.body
        lost, taken = (self._source.text_of(value) for value in (cuda_value, npu_value))
        return Effect(CHANGES_RESULTS, f"chooses `{taken}` instead of `{lost}`")

    def _needs_cuda(self, arm: Iterable[ast.AST]) -> bool:
        """Return whether the arm, or a function that it calls, uses a CUDA package or kernel."""
        parts = [(self._source, node) for node in arm]
        for call in _calls(arm):
            definitions, is_certain = self._program.resolve(self._source, call.func)
            parts += ((d.source, d.node) for d in definitions if is_certain)
        for source, part in parts:
            for node in ast.walk(part):
                names = [source.qualified(node), getattr(node, "module", None) or ""]
                names += [node.name] if isinstance(node, ast.alias) else []
                if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript):
                    names += ["triton"] if "triton" in source.aliases else []  # kernel[grid](...)
                if any(map(_is_cuda_only, names)):
                    return True
        return False

    def _is_quiet(self, name: str) -> bool:
        return bool(_REPORTS.fullmatch(name) or _MEASURES.fullmatch(name)) or name in _PURE

    def _is_tuning(self, target: ast.expr) -> bool:
        name = self._source.qualified(target)
        is_setting = is_under(name, "torch.backends", "torch._inductor", "torch._dynamo")
        is_setting = is_setting or bool(re.match(r"(PYTORCH_)?(CUDA|NCCL)_", last_name(target)))
        return is_setting or bool(_TUNING.fullmatch(last_name(target)))

    def _is_measurement(self, value: ast.expr) -> bool:
        """Return whether the value is a measurement, a function that takes one, or tuning."""
        match value:
            case ast.Dict(keys=keys) if keys:
                return all(_TUNING.fullmatch(string(key)) for key in keys)
            case ast.Call(args=[], keywords=keywords) if last_name(value) == "dict" and keywords:
                return all(_TUNING.fullmatch(keyword.arg or "") for keyword in keywords)
            case ast.Attribute() if self._source.qualified(value):
                return bool(_MEASURES.fullmatch(value.attr) or mentions(value, "^ProfilerActivity"))
        names = list(map(last_name, _calls([value])))
        decides = any(isinstance(node, ast.IfExp | ast.Compare) for node in ast.walk(value))
        measures = any(_MEASURES.fullmatch(name) for name in names)
        return measures and all(map(self._is_quiet, names)) and not decides

    def _is_default(self, statement: ast.stmt) -> bool:
        """Return whether the statement is like `peak = 0` or `return None` in the other arm."""
        is_simple = isinstance(statement, ast.Assign | ast.Return)
        return is_simple and not _calls([statement])

    def _is_harmless(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Pass() | ast.Import() | ast.ImportFrom() | ast.Return(value=None):
                return True
            case ast.Expr(value=ast.Call() as call):
                if last_name(call) in ("append", "update") and (call.args or call.keywords):
                    names = (keyword.arg or "" for keyword in call.keywords)
                    is_tuning = all(map(_TUNING.fullmatch, names))
                    return is_tuning and all(map(self._is_measurement, call.args))
                return self._is_quiet(last_name(call))
            case ast.Assign(targets=[target, *_]) | ast.AugAssign(target=target):
                if self._is_tuning(target) or self._is_measurement(statement.value):
                    return True
                return self._is_only_reported(statement.value)
            case ast.Return(value=value) if value:
                return self._is_measurement(value)
            case ast.If() | ast.For() | ast.With() | ast.Try():
                inner = [*statement.body, *getattr(statement, "orelse", [])]
                items = [item.context_expr for item in getattr(statement, "items", [])]
                are_quiet = all(self._is_quiet(last_name(item)) for item in items)
                return are_quiet and all(map(self._is_harmless, inner))
        return False

    def _is_only_reported(self, value: ast.AST, depth: int = 0) -> bool:
        """Return whether a value ends up only in reports and in options for speed."""
        source, node = self._source, value
        for outer in source.ancestors(value):
            match outer:
                case ast.keyword(arg=str(name)) if _TUNING.fullmatch(name):
                    return True
                case ast.Dict(keys=keys, values=values):
                    pairs = zip(keys, values, strict=True)
                    if any(v is node and _TUNING.fullmatch(string(k)) for k, v in pairs):
                        return True
                case ast.Call() if last_name(outer) not in _PURE:
                    return self._is_quiet(last_name(outer))
                case ast.Assign(targets=[target]) | ast.AugAssign(target=target):
                    reads = source.reads(target) if depth < _MAX_DEPTH else []
                    are_reported = (self._is_only_reported(read, depth + 1) for read in reads)
                    return self._is_tuning(target) or (bool(reads) and all(are_reported))
                case ast.stmt():
                    return False
            node = outer
        return False
