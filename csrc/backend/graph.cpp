// Captures and replays graphs, and manages their memory pools.
#include "csrc/backend/graph.h"

#include <c10/util/ScopeExit.h>

#include "csrc/core/errors.h"
#include "csrc/memory/allocator.h"
#include "csrc/memory/device_cache.h"
#include "csrc/memory/pinned_memory.h"
#include "csrc/stream/activity.h"
#include "csrc/stream/fault_sites.h"

namespace npu {
namespace {

aclmdlRICaptureMode cann_mode(at::GraphCaptureMode mode) {
  if (mode == at::GraphCaptureMode::Relaxed) return ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
  return mode == at::GraphCaptureMode::ThreadLocal ? ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL
                                                   : ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;
}

}  // namespace

Graph::~Graph() {
  if (is_alive()) warn_on_failure([this] { reset(); });
}

void Graph::capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode mode) {
  TORCH_CHECK(!capture_, "This NPUGraph already holds a capture. Call reset(), or make another.");
  static std::atomic<c10::CaptureId_t> captures = 0;
  host_pool_ = {++captures, 0};
  const Stream stream = Stream::current();
  auto capture = std::make_shared<Capture>(stream, pool == c10::MempoolId_t() ? host_pool_ : pool,
                                           cann_mode(mode));
  DeviceCache& cache = device_cache(stream.device().index());
  cache.retain_pool(capture->pool());
  auto undo = c10::make_scope_exit([&] { cache.release_pool(capture->pool()); });
  capture->begin();
  undo.release();
  begin_pinned_pool(host_pool_, [own = capture.get()](c10::Stream user) {
    return Stream(user).capture() == own;
  });
  capture_ = std::move(capture);
}

void Graph::capture_end() {
  TORCH_CHECK(capture_ && model_ == nullptr, "capture_end() needs a capture_begin() first.");
  capture_->check_thread();
  end_pinned_pool(host_pool_);
  auto discard = c10::make_scope_exit([this] { reset(); });
  model_ = capture_->end();
  discard.release();
}

void Graph::instantiate() {
  check_captured("instantiate()");
  TORCH_CHECK(keep_graph_, "instantiate() is for a graph that was made with keep_graph=True.");
}

void Graph::replay() {
  check_captured("replay()");
  const Stream stream = Stream::current(capture_->origin().device().index());
  if (stream.is_recording_graph()) refuse_during_capture("NPUGraph.replay()");
  stream.wait_for_capacity();
  const LaunchScope launching(stream);
  capture_->before_replay(stream);
  log::write(log::kAclGraph, log::kDebug, "replaying graph ", model_, " on stream ", stream.id());
  const Activity activity(Activity::kKernel, "NPUGraph.replay", stream);
  stream.submit(
      [model = model_, on = stream.handle()] { call(cann::aclmdlRIExecuteAsync, model, on); });
  if (is_observed_by(Observer::kFaultSites)) record_launch(stream, "NPUGraph.replay");
  // Never synchronizes, even with ASCEND_LAUNCH_BLOCKING: the graph may wait for an update that the
  // caller has yet to send.
}

void Graph::reset() {
  if (!capture_) return;
  if (capture_->origin().capture() == capture_.get()) capture_end();
  Device& device = capture_->origin().device();
  device.release_when_idle([&device, capture = std::exchange(capture_, {}), host_pool = host_pool_,
                            model = std::exchange(model_, nullptr)] {
    device_cache(device.index()).release_pool(capture->pool());
    release_pinned_pool(host_pool);
    if (model != nullptr) call(cann::aclmdlRIDestroy, model);
  });
}

c10::MempoolId_t Graph::pool() const {
  TORCH_CHECK(capture_, "pool() needs a graph that has been captured.");
  return capture_->pool();
}

void Graph::debug_dump(const std::string& path) {
  check_captured("debug_dump()");
  capture_->origin().device().bind();
  call(needed(cann::aclmdlRIDebugJsonPrint), model_, path.c_str(), 0);
}

void Graph::check_captured(const char* method) const {
  TORCH_CHECK(model_ != nullptr, method, " needs a graph whose capture has succeeded.");
  initialize();  // throws in a forked child
}

}  // namespace npu

namespace at {
REGISTER_GRAPH_IMPL(NPU, npu::Graph)
}  // namespace at
