"""The autotuner's timer. The emulator's speed says nothing of a card's, so the first config wins.

A config is passed over only if it raises an error that the autotuner catches, such as a failed
`static_assert`. The winner runs once on trial, so that a kernel which lacks `restore_value` or
`reset_to_zero` goes wrong as it does on a card. Later configs are neither compiled nor run.
"""

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

# True while the autotuner tries a config. It then moves on if the launch raises `OutOfResources`.
is_trial = ContextVar("is_trial", default=False)


class _Decided(dict[str, Any]):
    """The arguments of a call for which a config has won. The autotuner drops them afterwards."""


def benchmark(
    call: Callable[[], object], quantiles: Sequence[float] | None = None, **options: Any
) -> Any:
    """Take the place of `triton.testing.do_bench`, and return 1 ms for every config."""
    # Triton does not tell the timer which call it is tuning.
    tuner = inspect.getclosurevars(call).nonlocals.get("self") if inspect.isfunction(call) else None
    arguments = getattr(tuner, "nargs", None)
    if tuner is None or arguments is None:  # The caller is not the autotuner, and wants real times.
        from triton.testing import do_bench

        return do_bench(call, quantiles=quantiles, **options)
    if not isinstance(arguments, _Decided):
        token = is_trial.set(True)
        try:
            call()
        finally:
            is_trial.reset(token)
        tuner.nargs = _Decided(arguments)
    return [1.0] * len(quantiles) if quantiles else 1.0
