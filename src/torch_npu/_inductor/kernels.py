"""The functions that Inductor's generated module calls to compile and launch kernels."""

import ctypes
import re
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from torch._inductor.async_compile import AsyncCompile, get_compile_threads
from torch._inductor.codecache import LambdaFuture

from torch_npu import _C
from torch_npu._inductor import libraries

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
# The entry point for a CPU kernel. No exception may cross ctypes, so it returns the error message.
_HOST_ENTRY = """
extern "C" const char* host_entry(void* const* tensors, const int64_t* scalars) {
  static thread_local std::string message;
  try {
    npu_entry(tensors, scalars);
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}
"""


def _role(cpp_type: str) -> str:
    """Classify a parameter: "r" or "w" for a tensor, "d" or "i" for a float or integer scalar."""
    if cpp_type.endswith("*"):
        return "r" if cpp_type.startswith("const") else "w"
    return "d" if "float" in cpp_type or "double" in cpp_type else "i"


def _with_entry(cpp_types: list[str], source: str) -> str:
    """Return the source plus an entry point, an aclnn::CompiledFunction that calls the kernel."""
    roles = [_role(cpp_type) for cpp_type in cpp_types]
    tensors = sorted((i for i, role in enumerate(roles) if role in "rw"), key=roles.__getitem__)
    scalars = [i for i in range(len(roles)) if i not in tensors]
    arguments = {i: f"({cpp_types[i]})tensors[{place}]" for place, i in enumerate(tensors)}
    for place, i in enumerate(scalars):
        arguments[i] = (
            f"c10::bit_cast<double>(scalars[{place}])" if roles[i] == "d" else f"scalars[{place}]"
        )
    # An exception that escaped an OpenMP block, such as for a bad index, would end the process.
    guarded = _PARALLEL_BLOCK.sub(r"\1try \2catch (...) { npu_keep_failure(); }\n", source)
    return f"""#include <exception>
#include <mutex>
#include <utility>
{_FAILURE}{guarded}
extern "C" void npu_entry(void* const* tensors, const int64_t* scalars) {{
  kernel({", ".join(arguments[i] for i in range(len(cpp_types)))});
  const std::lock_guard lock(npu_failure_mutex);
  if (npu_failure) std::rethrow_exception(std::exchange(npu_failure, nullptr));
}}
"""


def _when_compiled(source: str, bind: Callable[[ctypes.CDLL], Callable[..., None]]) -> Any:
    load = libraries.loader(source)
    if get_compile_threads() <= 1:  # With one thread, Inductor does not wait for futures.
        return bind(load())
    library = AsyncCompile.submit(load)
    return LambdaFuture(lambda: bind(library.result()))


def compile_kernel(cpp_types: list[str], source: str) -> Any:
    """Compile a kernel for the NPU, and return its launcher or a future of it."""

    def bind(library: ctypes.CDLL) -> Callable[..., None]:
        address = ctypes.cast(library.npu_entry, ctypes.c_void_p).value
        return partial(_C.launch_compiled, address or 0, "".join(map(_role, cpp_types)))

    return _when_compiled(_with_entry(cpp_types, source), bind)


def _call_on_host(entry: Any, roles: list[str], *arguments: Any) -> None:
    pairs = list(zip(roles, arguments, strict=True))
    tensors = [x for wanted in "rw" for role, x in pairs if role == wanted]
    if not all(tensor.is_cpu for tensor in tensors):
        raise RuntimeError(
            "Inductor gave an NPU tensor to a kernel for the CPU. Move the function's CPU tensors "
            "to the NPU, and report this as a bug of torch_npu."
        )
    pointers = [struct.pack("P", tensor.data_ptr()) for tensor in tensors]
    scalars = [struct.pack("q" if role == "i" else "d", x) for role, x in pairs if role in "id"]
    if message := entry(b"".join(pointers), b"".join(scalars)):
        raise RuntimeError(message.decode())


def compile_host_kernel(cpp_types: list[str], source: str) -> Any:
    """Compile a kernel for the CPU part of a graph, and return its launcher or a future of it."""

    def bind(library: ctypes.CDLL) -> Callable[..., None]:
        library.host_entry.restype = ctypes.c_char_p
        return partial(
            _call_on_host, library.host_entry, [_role(cpp_type) for cpp_type in cpp_types]
        )

    return _when_compiled(_with_entry(cpp_types, source) + _HOST_ENTRY, bind)
