"""Cases for npu_prefetch."""

from tests.ops.harness import case, randn, refuses


@case("npu_prefetch", self=randn(4, 8), dependency=None, max_size=1000, offset=16)
def prefetch(**arguments):
    """Prefetching has no output and changes no argument."""


refuses(
    "npu_prefetch",
    "beyond the tensor's 64 bytes",
    self=randn(4, 8),
    dependency=None,
    max_size=1,
    offset=64,
)
