// Launches whose scratch memory the caller holds.
//
// An ordinary launch takes its workspace from the allocator and gives it back at once. That is
// wrong for the update of a graph's task, which runs at some later replay. So such operators take a
// tensor `workspace`, and have a twin that makes one of the right size.
#pragma once

#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/strides.h>

#include "csrc/ops/alias.h"
#include "csrc/ops/call.h"
#include "csrc/ops/custom/named_arguments.h"
#include "csrc/ops/fractal.h"
#include "csrc/ops/request.h"
#include "csrc/runtime/errors.h"

namespace npu {

class HeldWorkspace {
 public:
  enum Purpose : uint8_t {
    kRunning,    // in the argument `workspace`, or without it as any operator
    kMeasuring,  // launches nothing, and finds out what is needed
  };

  explicit HeldWorkspace(Arguments& a, Purpose purpose = kRunning)
      : a_(a), memory_(a.tensor("workspace")), measuring_(purpose == kMeasuring) {
    a.check(!memory_.defined() || a.is_meta() || (is_npu(memory_) && memory_.is_contiguous()),
            "workspace must be a contiguous tensor on the NPU");
  }

  // In bytes, after measuring.
  int64_t needed() const { return needed_; }

  // A temporary tensor, which stays clear of later launches' scratch memory.
  Tensor take(IntArrayRef sizes, ScalarType dtype) {
    const auto item = static_cast<int64_t>(c10::elementSize(dtype));
    const int64_t start = taken_;
    taken_ += (c10::multiply_integers(sizes) * item + kAlignment - 1) / kAlignment * kAlignment;
    require(0);
    if (!memory_.defined()) return a_.result(c10::fromIntArrayRefSlow(sizes), dtype);
    const int64_t offset = memory_.storage_offset() * memory_.element_size() + start;
    return tensor_over(memory_.storage(), sizes, c10::contiguous_strides(sizes),
                       (offset + item - 1) / item, dtype);
  }

  template <class... Parameters>
  void launch(aclnn::Entry<void(Parameters...)>& entry,
              std::type_identity_t<Passed<Parameters>>... arguments) {
    if (a_.is_meta() || (!measuring_ && !memory_.defined())) return a_.launch(entry, arguments...);
    a_.refuse_unread();
    const Argument erased[] = {arguments...};
    plan_and_run({entry, detail::plan<Parameters...>, erased, Launch::kExactly});
  }

 private:
  static constexpr int64_t kAlignment = 512;

  void require(uint64_t scratch_bytes) {
    needed_ = std::max(needed_, taken_ + static_cast<int64_t>(scratch_bytes));
    a_.check(!memory_.defined() || std::cmp_less_equal(needed_, memory_.nbytes()),
             "workspace is too small: this call needs at least ", needed_, " bytes");
  }

  void* find(const aclnn::Declaration& entry, const char* ending) const {
    void* symbol = cann::find_operator(std::string(entry.name) + ending);
    TORCH_CHECK(symbol != nullptr, a_.operator_name(), ": the installed CANN ", cann::version(),
                " has no ", entry.name);
    return symbol;
  }

  // Nothing is staged, since a stand-in would not outlive the call.
  void plan_and_run(const detail::Request& request) {
    aclnn::Declaration& entry = request.entry;
    const c10::Device device = a_.tensor("query").device();
    bool has_work = false;
    if (memory_.defined() && memory_.device() != device)
      throw_mixed_devices(device, memory_.device(), entry.name);
    request.for_each_tensor([&](size_t position, In tensor) {
      if (tensor.device() != device || !is_npu(tensor))
        throw_mixed_devices(device, tensor.device(), entry.name);
      a_.check(!is_fractal(tensor) && !request.needs_gathering(position, tensor),
               "with a workspace, all tensors must have plain formats");
      if (!entry.written.contains(position)) return;
      has_work |= tensor.numel() > 0;
      tensor.storage().mutable_data();  // ends the sharing of a lazy clone
    });
    if (!has_work) return;

    const Stream stream = Stream::current(device.index());
    TaskQueue* queue = stream.queue();
    if (queue != nullptr) queue->throw_if_failed();
    if (entry.plan.load(std::memory_order_acquire) == nullptr) {
      entry.run = find(entry, "");
      entry.plan.store(find(entry, "GetWorkspaceSize"), std::memory_order_release);
    }
    stream.device().set_deterministic(
        at::globalContext().deterministicAlgorithms() ? deterministic_level.load() : 0);
    stream.device().bind();
    Call call(entry, request.planner, request.arguments, stream.handle());
    auto cleanup = c10::make_scope_exit([&] { call.release(); });
    // The one for any lengths, where the entry has such a first phase.
    void* largest =
        measuring_ ? cann::find_operator(c10::str(entry.name, "GetMaxWorkspaceSize")) : nullptr;
    const aclnnStatus status =
        largest != nullptr
            ? request.planner(largest, call.words.data(), &call.workspace_size, &call.executor)
            : call.plan();
    if (status != ACL_SUCCESS) throw_cann_error(status, call.describe());
    require(call.workspace_size);
    if (measuring_) return;

    if (call.workspace_size > 0) call.workspace = static_cast<char*>(memory_.data_ptr()) + taken_;
    if (queue != nullptr) {
      queue->push(call, call.used_bytes());
      return cleanup.release();
    }
    call.run();
    stream.block_if_asked();
  }

  Arguments& a_;
  In memory_;
  bool measuring_;
  int64_t taken_ = 0;
  int64_t needed_ = 0;
};

}  // namespace npu
