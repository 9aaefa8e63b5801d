"""Reports what a card would refuse about the Triton kernels that the script launches."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch

from torch_npu import _C
from torch_npu._debug.check.findings import Findings, site_fields
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.check.observer import Observer
from torch_npu._debug.check.operators import Operand
from torch_npu._debug.sites import Origin, Site, finder
from torch_npu._triton import launcher
from torch_npu._triton.judge import Kind, Place, Problem, Verdict, judge, launch_problems
from torch_npu._triton.judge.blocks import blocks_that_fit
from torch_npu._triton.judge.frontend import card_ttir, constants_of
from torch_npu_tools.check.kinds import ADVICE, FAILS

_MAX_CONSTANT_LENGTH = 60
_UNCERTAIN = "This depends on the release of triton-ascend and CANN, so try it on a card."
_TIGHT = (
    "It fits the on-chip buffers only without optimizations such as double buffering. Older "
    "compilers report an overflow instead of dropping them."
)
_SINGLE_ELEMENTS = (
    "triton-ascend 3.2.0 turns this access into a loop over single elements. Later releases avoid "
    "some such loops."
)
_USE_STRIDES = (
    "Give each axis its own tl.arange and stride, without % or //. To gather, load a whole row and "
    "use tl.gather."
)


class _Note(NamedTuple):
    """A finding about a kernel, whichever line launches it."""

    topic: str
    place: Place | None
    detail: str
    severity: str
    advice: str


def _note(problem: Problem) -> _Note:
    severity = FAILS if problem.certain else ADVICE
    advice = problem.remedy if problem.certain else f"{problem.remedy} {_UNCERTAIN}".strip()
    return _Note(problem.kind.value, problem.place, problem.message, severity, advice)


def _with_blocks(problem: Problem, launch: launcher.Launch) -> Problem:
    """Give an overflow the block sizes that fit as its remedy."""
    if not (blocks := blocks_that_fit(launch.source, launch.options, _C.chip_name())):
        return problem
    sizes = ", ".join(f"{name}={size}" for name, size in blocks.items())
    remedy = f"It fits with {sizes}. If a block must cover a whole row, loop over the row."
    return replace(problem, remedy=remedy)


def _notes(verdict: Verdict, launch: launcher.Launch) -> list[_Note]:
    notes = [_note(_with_blocks(p, launch) if p.overflow else p) for p in verdict.problems]
    if verdict.tight:
        notes.append(_Note("overflow", None, _TIGHT, ADVICE, "Use smaller blocks."))
    return notes + [
        _Note("single elements", place, _SINGLE_ELEMENTS, ADVICE, _USE_STRIDES)
        for place in verdict.scalar_loops
    ]


def _shown(value: Any) -> str:
    return str(getattr(value, "__name__", value))[:_MAX_CONSTANT_LENGTH]


def _operands(launch: launcher.Launch) -> list[Operand]:
    return [
        Operand(
            position,
            str(tensor.dtype).removeprefix("torch."),
            tensor.itemsize,
            list(tensor.shape),
            list(tensor.stride()),
            int(tensor.storage_offset()),
            tensor.untyped_storage().data_ptr(),
            tensor.get_device(),
            launcher.current_stream_handle(),
        )
        for position, tensor in enumerate(launch.arguments)
        if isinstance(tensor, torch.Tensor) and tensor.device.type == "npu"
    ]


class _Reporter:
    def __init__(self, observer: Observer, findings: Findings, journal: Journal) -> None:
        self._observer, self._findings, self._journal = observer, findings, journal
        # Both are by Triton's hash of a kernel with its constants and options.
        self._verdicts: dict[str, Verdict] = {}
        self._notes: dict[str, list[_Note]] = {}

    def _verdict(self, launch: launcher.Launch) -> Verdict:
        key = launch.options["hash"]
        if key not in self._verdicts:
            is_python = hasattr(launch.source, "fn")
            ttir = card_ttir(launch.source, launch.options, {}) if is_python else launch.ttir
            self._verdicts[key] = verdict = judge(ttir, _C.chip_name(), launch.options)
            if verdict.left_out:
                row = {"kernel": launch.name, "reason": verdict.left_out}
                self._journal.put("unjudged", {key: row})
        return self._verdicts[key]

    def _report(self, launch: launcher.Launch, notes: list[_Note]) -> None:
        origin = finder.find()[0]
        constants = {name: _shown(value) for name, value in constants_of(launch.source).items()}
        caller = site_fields(origin.site) | {"constants": constants}
        file, _, line = launch.site.rpartition(":")
        start = Site(file, int(line)) if line.isdigit() else origin.site
        for topic, place, detail, severity, advice in notes:
            site = Site(place.file, place.line) if place and place.file else start
            name = f"{launch.name} ({topic})"
            where = Origin(site, modules=origin.modules)
            self._findings.add("triton", where, name, detail, severity, advice, launch=caller)

    def _kernel_notes(self, launch: launcher.Launch) -> list[_Note]:
        verdict, key = self._verdict(launch), launch.options["hash"]
        if not launch.is_trial:
            if key not in self._notes:
                self._notes[key] = _notes(verdict, launch)
            return self._notes[key]
        # A card's autotuner passes over a config that does not compile, but not a bad option.
        options = [_note(problem) for problem in verdict.problems if problem.kind is Kind.OPTION]
        if not options and any(problem.certain for problem in verdict.problems):
            from triton import OutOfResources

            raise OutOfResources(1, 0, "what Huawei's compiler accepts")
        return options

    def observe(self, launch: launcher.Launch) -> None:
        grid_problems = launch_problems(_C.chip_name(), launch.grid)
        if notes := [*self._kernel_notes(launch), *map(_note, grid_problems)]:
            self._report(launch, notes)
        if all(launch.grid):
            self._observer.launch_kernel(launch.name, launch.roles, _operands(launch))


def watch(observer: Observer, findings: Findings, journal: Journal) -> None:
    launcher.observers.append(_Reporter(observer, findings, journal).observe)
