// Runs an executor's kernel, with its arguments wrapped as CPU tensors over device memory.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <c10/core/DynamicCast.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include "emulator/opapi/executor.h"
#include "emulator/opapi/formats.h"
#include "emulator/opapi/kernel.h"
#include "emulator/opapi/temporaries.h"
#include "emulator/runtime/running_task.h"

// Torch cannot limit the threads of just one caller, since at::set_num_threads affects the whole
// process. This is declared here because the linter's compiler comes without omp.h.
#ifndef _OPENMP
extern "C" void omp_set_num_threads(int count);
#endif

namespace emu {
namespace {

// A CPU tensor that is rebound to one operand after another, which is much cheaper than creating a
// tensor.
class OperandImpl final : public c10::TensorImpl {
 public:
  OperandImpl()
      : TensorImpl(
            c10::Storage(c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, c10::kCPU)),
            c10::DispatchKeySet(c10::DispatchKey::CPU), caffe2::TypeMeta::Make<float>()) {}

  void bind(const View& view, char* data) {
    c10::StorageImpl& bytes = *storage_.unsafeGetStorageImpl();
    bytes.set_data_ptr_noswap(c10::DataPtr(data, c10::kCPU));
    bytes.set_nbytes(view.bytes);
    format_ = view.format;
    data_type_ = caffe2::TypeMeta::fromScalarType(scalar_type(view.dtype));
    const c10::IntArrayRef sizes(view.sizes().data(), view.rank);
    const c10::IntArrayRef strides(view.strides().data(), view.rank);
    if (is_half_byte(view.dtype) && view.rank > 0) [[unlikely]] {
      return set_packed_layout(at::DimVector(sizes), at::DimVector(strides));
    }
    if (sizes == sizes_default() && strides == strides_default()) return;
    set_sizes_and_strides(sizes, strides);
  }

  bool has_channels_last_format() const {
    constexpr uint8_t kNhwc = 1;
    constexpr uint8_t kNdhwc = 27;
    return (format_ == kNhwc && dim() == 4) || (format_ == kNdhwc && dim() == 5);
  }

 private:
  void set_packed_layout(at::DimVector sizes, at::DimVector strides) {
    const size_t packed = packed_dimension(strides);
    for (size_t dim = 0; dim < sizes.size(); ++dim) (dim == packed ? sizes : strides)[dim] /= 2;
    set_sizes_and_strides(sizes, strides);
  }

  uint8_t format_ = ACL_FORMAT_ND;
};

at::Scalar to_scalar(const ScalarValue& number) {
  const at::ScalarType type = scalar_type(number.dtype);
  const void* bytes = number.bytes.data();
  if (type == at::kBool) return c10::fetch_and_cast<bool>(type, bytes);
  if (type == at::kUInt64) return c10::fetch_and_cast<uint64_t>(type, bytes);
  if (c10::isIntegralType(type, false)) return c10::fetch_and_cast<int64_t>(type, bytes);
  if (c10::isComplexType(type)) return c10::fetch_and_cast<c10::complex<double>>(type, bytes);
  return c10::fetch_and_cast<double>(type, bytes);
}

bool is_integral(aclDataType dtype) { return c10::isIntegralType(scalar_type(dtype), true); }

char* translate(const void* address, uint64_t bytes, std::string_view name) {
  if (bytes == 0) return nullptr;
  if (char* data = npuEmuTranslate(address, bytes)) return data;
  fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, name, " (", bytes, " bytes at ", address,
       ") does not lie within an allocation of the stream's device");
}

char* translate(const aclOpExecutor& call, size_t position, const View& view) {
  char* data = call.op->declaration.written.contains(position)
                   ? npuEmuTranslate(view.address, view.bytes)
                   : npuEmuTranslateInput(view.address, view.bytes);
  if (data != nullptr) return data;
  return translate(view.address, view.bytes, call.op->declaration.parameter_name(position));
}

// Hides the thread's dispatch modes, autograd state and profiler from the kernel, because a user's
// thread may run a task while it waits.
class Isolation {
 public:
  explicit Isolation(bool light)
      : keys_(c10::default_included_set - c10::DispatchKeySet(c10::DispatchKey::ADInplaceOrView),
              c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView),
        debug_info_(c10::ThreadLocalDebugInfo::current()
                        ? std::make_shared<c10::ThreadLocalDebugInfo>()
                        : nullptr) {
    // This guard costs as much as a small kernel, so light tasks skip it unless a profiler is
    // active. A profiler may start during a long kernel.
    if (!light || at::hasCallbacks()) profiler_.emplace();
  }

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  std::optional<at::DisableRecordFunctionGuard> profiler_;
  c10::DebugInfoGuard debug_info_;
};

// Limits small kernels to one thread. Some ATen kernels start threads however little work there is,
// and idle OpenMP threads spin on cores that the program needs.
class ThreadCount {
 public:
  explicit ThreadCount(bool use_all) {
    if (use_all) at::init_num_threads();  // Picks up torch.set_num_threads.
    previous_ = at::get_num_threads();
    if (!use_all) omp_set_num_threads(1);
  }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(previous_); }

 private:
  int previous_;
};

class Frame {
 public:
  void compute(const aclOpExecutor& call) {
    const Isolation isolation(call.light);
    const ThreadCount threads(/*use_all=*/!call.light && operator_settings().kernels);
    // A light task's operands are too small for its temporaries to be worth checking.
    std::optional<AllocationWatch> allocations;
    if (!call.light) allocations.emplace();
    bind(call);
    call.op->kernel.compute(values_.data());
    check_outputs(call);
    if (npuEmuSaturates()) saturate_outputs(call);
  }

 private:
  void bind(const aclOpExecutor& call) {
    while (tensors_.size() < call.tensors)
      tensors_.emplace_back(c10::make_intrusive<OperandImpl>());
    used_ = 0;
    scalars_.clear();
    const auto kinds = call.op->declaration.kinds;
    call.for_each_argument([&](size_t position, Word count, const Word* items) {
      Value& value = values_[position];
      const Kind kind = kinds[position];
      if (kind >= Kind::kDataType) {
        value = {count, 0};
      } else if (count == aclOpExecutor::kAbsent) {
        value = {kind == Kind::kTensor ? aclnn::to_word(&undefined_) : 0, 0};
      } else if (kind <= Kind::kTensorList) {
        value = {aclnn::to_word(tensors_.data() + used_), count};
        for (; count > 0; --count, items += view_at(items).words()) {
          auto* impl = static_cast<OperandImpl*>(tensors_[used_++].unsafeGetTensorImpl());
          impl->bind(view_at(items), translate(call, position, view_at(items)));
        }
      } else if (kind <= Kind::kScalarList) {
        value = {scalars_.size(), count};
        for (const ScalarValue& number :
             std::span(reinterpret_cast<const ScalarValue*>(items), count)) {
          scalars_.push_back(to_scalar(number));
        }
      } else {
        value = {aclnn::to_word(items), count};
      }
    });
    // The vector no longer reallocates, so the indices of scalars can become pointers.
    for (size_t i = 0; i < kinds.size(); ++i) {
      if ((kinds[i] == Kind::kScalar || kinds[i] == Kind::kScalarList) && values_[i].size > 0) {
        values_[i].word = aclnn::to_word(scalars_.data() + values_[i].word);
      }
    }
  }

  // ATen silently resizes an output of the wrong shape, where the card would fault or write
  // garbage.
  void check_outputs(const aclOpExecutor& call) const {
    const aclnn::Declaration& declared = call.op->declaration;
    size_t index = 0;
    call.for_each_view([&](size_t position, const View& view) {
      const at::IntArrayRef sizes = tensors_[index++].sizes();
      if (!declared.written.contains(position) || is_half_byte(view.dtype)) return;
      if (call.found_shapes) return call.found_shapes->sizes.push_back(sizes.vec());
      TORCH_CHECK(std::ranges::equal(sizes, view.sizes()), declared.parameter_name(position),
                  " needs the shape ", sizes);
    });
  }

  // Applies the saturation mode to the outputs. A copy between equal dtypes computes nothing, and
  // so does not saturate.
  void saturate_outputs(const aclOpExecutor& call) const {
    const aclnn::Declaration& declared = call.op->declaration;
    const bool copies = std::string_view(declared.name) == "aclnnInplaceCopy";
    if (copies && tensors_[0].dtype() == tensors_[1].dtype()) return;
    size_t index = 0;
    call.for_each_view([&](size_t position, const View& /*view*/) {
      In result = tensors_[index++];
      if (!declared.written.contains(position) || !result.is_floating_point()) return;
      if (result.itemsize() == 1 || result.isfinite().all().item<bool>()) return;
      result.nan_to_num_();
      npuEmuNoteOverflow();
    });
  }

  std::array<Value, aclnn::kMaxParameters + 1> values_{};
  std::vector<at::Tensor> tensors_;
  size_t used_ = 0;
  std::vector<at::Scalar> scalars_;
  at::Tensor undefined_;
};

void compute(const aclOpExecutor& call) {
  thread_local Frame frame;
  frame.compute(call);
}

bool fills_with_zeros(const aclOpExecutor& call) {
  const std::string_view name = call.name();
  if (name != "aclnnInplaceFillScalar")
    return name == "aclnnInplaceZero" || name == "aclnnForeachZeroInplace";
  bool is_zero = false;
  call.for_each_argument([&](size_t position, Word /*count*/, const Word* items) {
    if (call.op->declaration.kinds[position] != Kind::kScalar) return;
    const Scalar value = to_scalar(*reinterpret_cast<const ScalarValue*>(items));
    is_zero = !value.isComplex() && value.toDouble() == 0 && !std::signbit(value.toDouble());
  });
  return is_zero;
}

// Handles a fill with zeros. An untouched page already reads as zeros, and writing to it would
// commit host memory. Returns whether this completed the call.
bool zero_without_committing(const aclOpExecutor& call) {
  if (call.light || !fills_with_zeros(call)) return false;
  bool are_dense = true;
  call.for_each_view([&](size_t /*position*/, const View& view) {
    are_dense &= view.bytes == view.numel * c10::elementSize(scalar_type(view.dtype));
  });
  if (!are_dense) return false;
  std::vector<std::pair<size_t, const View*>> committed;
  call.for_each_view([&](size_t position, const View& view) {
    if (!npuEmuZeroSparsely(view.address, view.bytes)) committed.emplace_back(position, &view);
  });
  if (committed.size() == call.tensors) return false;  // The kernel is faster: it uses all threads.
  for (const auto& [position, view] : committed)
    std::fill_n(translate(call, position, *view), view->bytes, 0);
  return true;
}

// See Note [Kernels off].
void run_with_kernels_off(const aclOpExecutor& call) {
  const aclnn::ParameterSet written = call.op->declaration.written;
  bool should_compute = true;
  bool integral_inputs = true;
  call.for_each_view([&](size_t position, const View& view) {
    translate(call, position, view);
    const bool integral = is_integral(view.dtype);
    const bool result = written.contains(position);
    should_compute &= view.bytes <= kComputedBytes && (integral || !result);
    integral_inputs &= integral;
  });
  // If an output's shape depends on data that was not computed, it keeps its maximum.
  should_compute &= integral_inputs || !call.found_shapes;
  call.for_each_view([&](size_t position, const View& view) {
    if (!written.contains(position) || view.bytes == 0) return;
    if (should_compute) {
      npuEmuMarkWritten(view.address, view.bytes);
    } else if (view.contiguous || !is_integral(view.dtype)) {
      npuEmuMarkSkipped(view.address, view.bytes);
    }
  });
  if (!should_compute) return;
  try {
    compute(call);
  } catch (const c10::Error&) {
    if (integral_inputs) throw;  // Otherwise the placeholder zeros caused the error.
  }
}

}  // namespace

Tensor channels_first(In operand) {
  const auto* impl = dynamic_cast<const OperandImpl*>(operand.unsafeGetTensorImpl());
  return impl != nullptr && impl->has_channels_last_format() ? operand.movedim(-1, 1) : operand;
}
}  // namespace emu

std::span<char> aclOpExecutor::first_result() const {
  std::span<char> element;
  for_each_view([&](size_t position, const emu::View& view) {
    if (!element.empty() || !op->declaration.written.contains(position) || view.bytes == 0) return;
    element = {npuEmuTranslate(view.address, view.bytes),
               c10::elementSize(emu::scalar_type(view.dtype))};
  });
  return element;
}

void aclOpExecutor::run() {
  if (does_nothing) return;
  try {
    emu::translate(workspace, workspace_size, "the workspace");
    if (emu::operator_settings().kernels) {
      if (!emu::zero_without_committing(*this)) emu::compute(*this);
    } else {
      emu::run_with_kernels_off(*this);
    }
  } catch (const c10::Error& error) {
    throw std::runtime_error(describe() + " failed: " + error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw std::runtime_error(describe() + " failed: " + error.what());
  }
}
