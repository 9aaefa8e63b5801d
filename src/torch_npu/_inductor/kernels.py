"""What Inductor's generated module calls: compiling a kernel, and launching it on the stream."""

import ctypes
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from torch._inductor.async_compile import AsyncCompile, get_compile_threads
from torch._inductor.codecache import CppCodeCache, LambdaFuture

from torch_npu import _C

_PARALLEL_BLOCK = re.compile(
    r"^( *#pragma omp (?:for|single)\b.*\n(?: *(?:for\(|#pragma).*\n)*)(( *)\{\n(?:.*\n)*?\3\}\n)",
    re.MULTILINE,
)
_FAILURE = """
static std::mutex npu_failure_mutex;
static std::exception_ptr npu_failure;
static void npu_keep_failure() {
  const std::lock_guard lock(npu_failure_mutex);
  npu_failure = std::current_exception();
}
"""


def _role(kind: str) -> str:
    if kind.endswith("*"):
        return "r" if kind.startswith("const") else "w"
    return "d" if "float" in kind or "double" in kind else "i"


def _with_entry(kinds: list[str], source: str) -> str:
    """Add an aclnn::CompiledFunction that calls the kernel."""
    roles = [_role(kind) for kind in kinds]
    tensors = sorted((i for i, role in enumerate(roles) if role in "rw"), key=roles.__getitem__)
    numbers = [i for i in range(len(roles)) if i not in tensors]
    arguments = {i: f"({kinds[i]})tensors[{place}]" for place, i in enumerate(tensors)}
    for place, i in enumerate(numbers):
        arguments[i] = (
            f"c10::bit_cast<double>(numbers[{place}])" if roles[i] == "d" else f"numbers[{place}]"
        )
    # An exception that left an OpenMP block, as for a bad index, would end the process.
    guarded = _PARALLEL_BLOCK.sub(r"\1try \2catch (...) { npu_keep_failure(); }\n", source)
    return f"""#include <exception>
#include <mutex>
#include <utility>
{_FAILURE}{guarded}
extern "C" void npu_entry(void* const* tensors, const int64_t* numbers) {{
  kernel({", ".join(arguments[i] for i in range(len(kinds)))});
  const std::lock_guard lock(npu_failure_mutex);
  if (npu_failure) std::rethrow_exception(std::exchange(npu_failure, nullptr));
}}
"""


def compile_kernel(kinds: list[str], source: str) -> Any:
    """Return the kernel, or its future. `kinds` are the C++ types of its parameters."""
    submit = AsyncCompile.submit if get_compile_threads() > 1 else None
    load = CppCodeCache.load_async(_with_entry(kinds, source), "cpu", submit)

    def launcher() -> Callable[..., None]:
        # ctypes never unloads a library, so the address stays good for a captured graph.
        address = ctypes.cast(load().npu_entry, ctypes.c_void_p).value
        return partial(_C.launch_compiled, address or 0, "".join(map(_role, kinds)))

    # With one thread, Inductor does not wait for futures.
    return LambdaFuture(launcher) if submit else launcher()
