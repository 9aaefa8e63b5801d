// The interface that torch.accelerator.Graph requires of a backend. Older releases lack it, so we
// declare it here for NPUGraph to use.
#pragma once

#if __has_include(<ATen/core/GraphImplInterface.h>)
#include <ATen/core/GraphImplInterface.h>
#else
#include <string>

#include "csrc/compat/pool_id.h"

namespace at {

enum class GraphCaptureMode : int8_t { Default, Global, ThreadLocal, Relaxed };

struct GraphImplArgs {
  bool keep_graph = false;
};

struct GraphImplInterface {
  virtual ~GraphImplInterface() = default;
  virtual void capture_begin(c10::MempoolId_t pool, GraphCaptureMode mode) = 0;
  virtual void capture_end() = 0;
  virtual void instantiate() = 0;
  virtual void enable_debug_mode() = 0;
  virtual void replay() = 0;
  virtual void reset() = 0;
  virtual c10::MempoolId_t pool() const = 0;
  virtual void debug_dump(const std::string& path) = 0;
};

}  // namespace at

#define REGISTER_GRAPH_IMPL(key, impl)
#endif
