// A captured graph.
#pragma once

#include "csrc/compat/graph_interface.h"
#include "csrc/stream/capture.h"

namespace npu {

// Implements both NPUGraph and torch.accelerator.Graph. See Note [Capture].
class Graph final : public at::GraphImplInterface {
 public:
  explicit Graph(const at::GraphImplArgs& arguments = {}) : keep_graph_(arguments.keep_graph) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() override;

  void capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode mode) override;
  void capture_end() override;
  // CANN's model is ready as soon as it is captured, and can always be dumped.
  void instantiate() override;
  void enable_debug_mode() override {}

  void replay() override;
  void reset() override;
  c10::MempoolId_t pool() const override;
  void debug_dump(const std::string& path) override;

 private:
  void check_captured(const char* method) const;

  bool keep_graph_;
  std::shared_ptr<Capture> capture_;
  c10::MempoolId_t host_pool_;
  aclmdlRI model_ = nullptr;
};

}  // namespace npu
