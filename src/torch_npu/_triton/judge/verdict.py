"""What the judge says about a kernel."""

import enum
from dataclasses import dataclass


class Kind(enum.Enum):
    """What a problem is about."""

    CHIP = "chip"
    GRID = "grid"
    OPTION = "option"
    DTYPE = "dtype"
    OPERATION = "operation"
    OVERFLOW = "overflow"
    PRECISION = "precision"
    # The compiler died, or failed without saying why.
    CRASH = "crash"


@dataclass(frozen=True, order=True)
class Place:
    """A line of a kernel's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Overflow:
    """An on-chip buffer, such as "UB", "L1" or "L0C", that is too small. Sizes are in bytes."""

    buffer: str
    needed: int
    available: int


@dataclass(frozen=True)
class Problem:
    """One reason why a kernel would go wrong. Without a better `place`, it has the first line."""

    kind: Kind
    message: str
    place: Place | None = None
    remedy: str = ""
    overflow: Overflow | None = None
    # Whether it is not likely to depend on the release of CANN's compiler.
    certain: bool = False


@dataclass(frozen=True)
class Verdict:
    """The result for one kernel, with its constants and options, on one chip."""

    # Whether Huawei's compiler took the kernel to HIVM, its last form before a binary.
    accepted: bool = False
    problems: tuple[Problem, ...] = ()
    # The accesses that become a loop over single elements, which is correct but slow.
    scalar_loops: tuple[Place, ...] = ()
    # Why the compiler gave no answer. It is empty if the compiler was not needed, or answered.
    left_out: str = ""
    # Whether the kernel fits only because the compiler gave up optimizations, such as double
    # buffering. Older compilers report an overflow instead.
    tight: bool = False

    @property
    def refused(self) -> bool:
        """Whether a card would refuse it. A kernel that was not judged is not refused."""
        return bool(self.problems) and not self.accepted
