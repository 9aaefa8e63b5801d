// Exports a function only if the reported CANN release has it. Each library includes this once,
// from its generated source.
//
// Note [Newer functions]
// Programs use dlsym to find out whether CANN has a function. So a function that older releases
// lack is a GNU indirect function, whose resolver returns null if NPU_EMU_CANN names such a
// release. A direct call of it then jumps to null, so the emulator's own libraries must never make
// one.
#pragma once

#include <dlfcn.h>

#include <climits>

#include "emulator/runtime/release.h"
#include "emulator/runtime/services.h"

// The loader may call a resolver while it relocates a program, before libc, the sanitizers or this
// library are initialized. Until the constructor below has run, a resolver only reads two integers.
#define EXPORT_SINCE(major, minor, name, function)                                              \
  extern "C" __attribute__((no_sanitize("address", "thread", "undefined"))) decltype(&function) \
  resolve_##name() {                                                                            \
    if (emu::reported_major > major ||                                                          \
        (emu::reported_major == major && emu::reported_minor >= minor))                         \
      return &function;                                                                         \
    emu::set_dlerror(#name);                                                                    \
    return nullptr;                                                                             \
  }                                                                                             \
  EMU_EXPORT __attribute__((ifunc("resolve_" #name))) decltype(function) name

namespace emu {

inline constinit int reported_major = INT_MAX;
inline constinit int reported_minor = INT_MAX;

// A malformed version withholds nothing. The first call that reads the settings reports it.
[[gnu::constructor]] static void read_reported_release() {
  if (const auto release = reported_release()) {
    reported_major = release->first;
    reported_minor = release->second;
  }
}

// Callers such as Python's ctypes expect a message from dlerror() whenever dlsym returns null.
// Looking the name up in the libraries after this one fails, and leaves the loader's usual message.
// RTLD_NEXT depends on the calling library, so the volatile keeps this from being a tail call.
[[gnu::noinline]] inline void set_dlerror(const char* name) {
  [[maybe_unused]] void* volatile next = dlsym(RTLD_NEXT, name);
}

}  // namespace emu
