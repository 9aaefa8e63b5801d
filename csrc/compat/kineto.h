// Includes Kineto, and defines the macro that registers a profiler on releases of torch that lack
// it.
#pragma once

#define USE_KINETO
#define FMT_HEADER_ONLY
#include <libkineto.h>
#include <output_base.h>

#if __has_include(<torch/csrc/profiler/standalone/privateuse1_profiler.h>)
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>
#else
#define REGISTER_PRIVATEUSE1_PROFILER(Profiler)                                            \
  const bool is_registered = [] {                                                          \
    libkineto::api().registerProfilerFactory([] { return std::make_unique<Profiler>(); }); \
    return true;                                                                           \
  }()
#endif
