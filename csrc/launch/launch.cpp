// The launch path: checks the operands, runs the first phase, and runs or queues the second.
#include "csrc/launch/launch.h"

#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "abi/aclnn/fusion.h"
#include "abi/aclnn_errors.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/launch/call.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/known_calls.h"
#include "csrc/launch/request.h"
#include "csrc/memory/allocator.h"
#include "csrc/stream/capture.h"

namespace npu::detail {
namespace {

using aclnn::Kind;

MaybeRefusal look_up(aclnn::Declaration& entry) {
  const std::string name = entry.name;
  void* run = cann::find_operator(name);
  void* plan = cann::find_operator(name + "GetWorkspaceSize");
  if (run == nullptr || plan == nullptr) {
    return c10::str("the installed CANN ", cann::version(), " has no ", name,
                    "; a newer CANN, with the operator package for this chip, may have it, "
                    "and custom operators are looked up in ASCEND_CUSTOM_OPP_PATH");
  }
  entry.run = run;
  entry.plan.store(plan, std::memory_order_release);
  return std::nullopt;
}

// With TASK_QUEUE_ENABLE=2 the first phase runs on the queue's thread, where it is too late to fall
// back. So a call is queued that early only if CANN has accepted one that differs from it only in
// sizes and scalars.
class AcceptedCalls {
 public:
  explicit AcceptedCalls(const Request& request) : key_(aclnn::to_word(&request.entry)) {
    const auto mix = [&](uint64_t value) {
      key_ = (std::rotl(key_, 23) ^ value) * 0x9e3779b97f4a7c15;
    };
    for (size_t i = 0; i < request.entry.kinds.size(); ++i) {
      const Argument& argument = request.arguments[i];
      const Kind kind = request.entry.kinds[i];
      mix(kind > Kind::kText ? argument.word : argument.count);
      if (kind == Kind::kIntArray) std::ranges::for_each(argument.items<int64_t>(), mix);
      if (kind > Kind::kTensorList) continue;
      for (In tensor : argument.items<Tensor>())
        mix(static_cast<int>(tensor.scalar_type()) << 8 | tensor.dim());
    }
  }

  bool contains_similar() const { return slot().load(std::memory_order_relaxed) == key_; }
  void remember() const { slot().store(key_, std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t>& slot() const {
    static std::array<std::atomic<uint64_t>, 4096> keys{};
    return keys[key_ >> 52];
  }

  uint64_t key_;
};

// Whether CANN has no kernel for the call, or cannot tile it.
bool is_kernel_refusal(aclnnStatus status) {
  return status == ACLNN_ERR_INNER || status == ACLNN_ERR_INNER_INFERSHAPE_ERROR ||
         status == ACLNN_ERR_INNER_TILING_ERROR || status == ACLNN_ERR_INNER_FIND_KERNEL_ERROR ||
         status == ACLNN_ERR_INNER_NULLPTR;
}

// In the first phase, many entries report a kernel's refusal as a null pointer or a runtime error.
bool is_refusal(aclnnStatus status) {
  return is_kernel_refusal(status) || status == ACLNN_ERR_PARAM_INVALID ||
         status == ACLNN_ERR_PARAM_NULLPTR || status == ACLNN_ERR_RUNTIME_ERROR;
}

std::string refusal(const Request& request, const Call& call) {
  const std::string message = take_cann_message();
  std::string reason = c10::str("CANN refuses ", call.describe(), ": ", message);
  // A collective's refusal may depend on its communicator, and one with a workspace on its size.
  if (request.how != Launch::kAlways && request.workspace == nullptr)
    remember_refusal(request, reason);
  return reason;
}

// Note [Late refusals]
// The first phase of some entries ignores a failure to find or tile a kernel, and their second
// phase then fails. The queue's thread could not fall back, so such a call runs on the caller's
// thread until an identical call has succeeded. By the time it fails, the entry may have queued
// other kernels. So the failure counts as a refusal only if those cannot have modified an input.
bool preserves_inputs(const Request& request) {
  const aclnn::Declaration& entry = request.entry;
  bool is_preserved = entry.written.bits == entry.write_only.bits && request.how != Launch::kAlways;
  request.for_each_tensor([&](size_t position, In result) {
    if (!entry.written.contains(position)) return;
    request.for_each_tensor([&](size_t other, In input) {
      is_preserved = is_preserved && (entry.written.contains(other) || !result.is_alias_of(input));
    });
  });
  return is_preserved;
}

MaybeRefusal run_second_phase(const Request& request, Call& call, Stream stream) {
  const LaunchScope launching(stream);
  const aclnnStatus status = call.try_run();
  if (status == ACL_SUCCESS) [[likely]] {
    return std::nullopt;
  }
  if (!is_kernel_refusal(status) || !preserves_inputs(request))
    throw_cann_error(status, call.describe());
  return refusal(request, call);
}

void* first_phase(const Request& request) {
  void* largest = nullptr;
  if (request.workspace != nullptr && request.workspace->only_measure) [[unlikely]] {
    largest = cann::find_operator(c10::str(request.entry.name, "GetMaxWorkspaceSize"));
  }
  return largest != nullptr ? largest : request.entry.plan.load(std::memory_order_relaxed);
}

void shrink_outputs(const Request& request, const Call& call) {
  request.for_each_tensor([&](size_t position, In tensor) {
    if (!request.entry.written.contains(position)) return;
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(call.shape_of(position));
  });
}

}  // namespace

MaybeRefusal launch_once(const Request& request) {
  return has_observers() ? launch_observed(request) : launch_unobserved(request);
}

MaybeRefusal launch_unobserved(const Request& request) {
  const Stream stream = Stream::current(request.device);
  Device& device = stream.device();
  TaskQueue* queue = stream.queue();
  const LaunchSettings& settings = launch_settings();
  if (request.entry.plan.load(std::memory_order_acquire) == nullptr) [[unlikely]] {
    if (MaybeRefusal missing = look_up(request.entry)) return missing;
  }
  device.set_deterministic(
      at::globalContext().deterministicAlgorithms() ? deterministic_level.load() : 0);
  if (request.how == Launch::kResizing && stream.is_recording_graph()) [[unlikely]] {
    refuse_during_capture(c10::str(request.entry.name, ", whose output's shape depends on data,"));
  }

  if (MaybeRefusal refused = earlier_refusal(request)) return refused;
  const bool is_trial = queue != nullptr && may_be_refused_late(request);

  Call call(request.entry, request.planner, request.arguments, stream.handle());
  auto cleanup = c10::make_scope_exit([&] { call.release(); });
  const auto enqueue = [&] {
    const LaunchScope launching(stream);
    queue->push(call, call.used_bytes());
    cleanup.release();
    return std::nullopt;
  };

  std::optional<AcceptedCalls> accepted;
  if (queue != nullptr && settings.queue_level == 2 && request.how != Launch::kResizing &&
      request.workspace == nullptr && !is_trial) {
    if (accepted.emplace(request).contains_similar()) return enqueue();
  }
  device.bind();
  if (const aclnnStatus status = call.plan(first_phase(request)); status != ACL_SUCCESS)
      [[unlikely]] {
    if (!is_refusal(status)) throw_cann_error(status, call.describe());
    return refusal(request, call);
  }
  if (accepted) accepted->remember();

  c10::DataPtr workspace;
  if (Workspace* held = request.workspace) [[unlikely]] {
    held->needed = call.workspace_size;
    if (held->only_measure) return std::nullopt;
    TORCH_CHECK(held->needed <= held->memory.size(),
                "The workspace is too small: ", request.entry.name, " needs ",
                held->needed - held->memory.size(), " more bytes");
    if (held->needed > 0) call.workspace = held->memory.data();
  } else if (call.workspace_size > 0) {
    workspace = allocate(call.workspace_size, stream);
    call.workspace = workspace.get();
  }
  if (queue != nullptr && request.how != Launch::kResizing && !is_trial) return enqueue();

  if (request.how != Launch::kResizing) {
    if (is_trial) stream.flush();
    if (MaybeRefusal refused = run_second_phase(request, call, stream)) return refused;
    if (is_trial) remember_success(request);
    stream.synchronize_if_blocking();
    return std::nullopt;
  }
  // CANN synchronizes inside such a launch, where Ctrl-C cannot interrupt it, so we wait first.
  check_sync_debug_mode(request.entry.name);
  stream.synchronize(request.entry.name);
  if (MaybeRefusal refused = run_second_phase(request, call, stream)) return refused;
  stream.wait_until_idle(request.entry.name);
  shrink_outputs(request, call);
  return std::nullopt;
}

MaybeRefusal try_launch(aclnn::Declaration& entry, Planner planner, const Argument* arguments,
                        Launch how, Workspace* workspace) {
  Request request{entry, planner, arguments, how, workspace};
  std::optional<c10::Device> other_device;
  std::optional<ScalarType> unsupported_dtype;
  bool has_work = how == Launch::kAlways;
  bool needs_staging = false;
  request.for_each_tensor([&](size_t position, In tensor) {
    const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
    const c10::Device device = impl.device();
    const bool written = entry.written.contains(position);
    if (acl_dtype(tensor.scalar_type()) == ACL_DT_UNDEFINED)
      unsupported_dtype = tensor.scalar_type();
    if (device.type() != kNpu || (request.device >= 0 && device.index() != request.device))
        [[unlikely]] {
      if (written || !is_host_scalar(tensor)) other_device = device;
      needs_staging = true;
      return;
    }
    request.device = device.index();
    needs_staging |= request.needs_contiguous_copy(position, tensor) || is_fractal(tensor);
    if (!written) return;
    has_work |= impl.numel() > 0;
    impl.unsafe_storage().mutable_data();  // materializes a copy-on-write storage
  });
  if (other_device) throw_mixed_devices({kNpu, request.device}, *other_device, entry.name);
  if (unsupported_dtype) return c10::str("CANN has no dtype ", *unsupported_dtype);
  if (!has_work) return std::nullopt;
  if (needs_staging && workspace != nullptr)
    return "With a workspace, all tensors must be on the NPU, in plain formats";
  if (needs_staging) return launch_staged(request);
  // Lazy fusion launches its programs with locks held.
  if (&entry != &aclnn::RunBytecode) Stream::current(request.device).wait_for_capacity();
  if (hooks::lazy_fusion != nullptr && hooks::lazy_fusion(request)) return std::nullopt;
  MaybeRefusal refused = launch_once(request);
  return refused ? retry_in_other_dtypes(request, *refused) : std::nullopt;
}

void launch(aclnn::Declaration& entry, Planner planner, const Argument* arguments, Launch how,
            Workspace* workspace) {
  if (const MaybeRefusal refused = try_launch(entry, planner, arguments, how, workspace))
    throw Refusal(*refused);
}

}  // namespace npu::detail
