"""Samples from PyTorch's operator database (OpInfo), and the table of known mismatches."""

import configparser
import itertools
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db

_USUAL = (torch.float32, torch.int64, torch.complex64)
OPERATORS = {
    op.full_name: op
    for op in op_db
    if not op.name.startswith("jiterator") and not op.dtypes.isdisjoint(_USUAL)
}

# Their values are random, unspecified or unique only up to sign.
_SHAPES_ONLY = (
    "empty", "new_empty", "resize_", "rand", "bernoulli", "multinomial", "normal", "uniform",
    "cauchy", "exponential", "geometric", "log_normal", "svd", "pca_lowrank", "linalg.svd",
    "linalg.eig",
)  # fmt: skip


def has_values(op, sample):
    if op.name in ("linalg.svdvals", "linalg.eigvalsh"):
        return True
    random = any(word in op.name for word in ("dropout", "rrelu", "fractional", "multi_head"))
    return not (random or op.name.startswith(_SHAPES_ONLY) or sample.kwargs.get("dropout_p"))


def first_dtype(op):
    return next(d for d in _USUAL if d in op.dtypes)


def samples(op, dtype, count, grad=False):
    """Return up to `count` samples, evenly spaced among the first 8 * count."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # op.sample_inputs() would inspect the whole stack, which takes longer than most samples.
        first = list(itertools.islice(op.sample_inputs_func(op, "cpu", dtype, grad), 8 * count))
    return first[:: -(-len(first) // count) or 1]


def on_device(op, function, device):
    """Wrap `function` to use `device` where a sample says "cpu", as factory functions do."""

    def call(*args, **kwargs):
        if op.name == "tensor_split" and torch.is_tensor(args[1]):
            args = (args[0], args[1].cpu(), *args[2:])
        is_cpu = lambda value: isinstance(value, str | torch.device) and str(value) == "cpu"  # noqa: E731
        args = [device if is_cpu(value) else value for value in args]
        return function(*args, **{k: device if is_cpu(v) else v for k, v in kwargs.items()})

    return call


def _read_known():
    table = configparser.ConfigParser(interpolation=None)
    table.read(Path(__file__).with_name("opinfo_known.ini"))
    return {
        (name, check): row
        for row in table.values()
        for line in row.get("entries", "").strip().splitlines()
        for names, _, checks in [line.partition(":")]
        for name in names.split()
        for check in checks.split()
    }


_KNOWN = _read_known()


def known(name, check):
    """Return the section of opinfo_known.ini that covers this operator and check, if any."""
    return _KNOWN.get((name, check)) or _KNOWN.get((name, "all"))
