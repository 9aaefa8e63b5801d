// Defers consecutive pointwise launches, to run them as one program. See Note [Deferred work].
//
// The program knows only addresses. Memory that is freed under it can be reused only by a later
// use of a stream, which launches it first, or by a result of its own, which it checks.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <c10/util/ScopeExit.h>

#include <mutex>

#include "abi/aclnn/fusion.h"
#include "csrc/cann/environment.h"
#include "csrc/fusion/fusion.h"
#include "csrc/fusion/translation.h"
#include "csrc/launch/alias.h"
#include "csrc/stream/stream.h"

namespace npu {
namespace {

using bytecode::Op;
using bytecode::Place;

constexpr size_t kLongestProgram = 128;  // without the stores, which at most double it

// A tensor, broadcast to the program's shape.
struct View {
  View(In tensor, IntArrayRef sizes)
      : start(static_cast<const char*>(tensor.const_data_ptr())),
        end(start +
            at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize())),
        dtype(tensor.scalar_type()),
        strides(sizes.size(), 0) {
    for (int64_t dim = 1; dim <= tensor.dim(); ++dim) {
      if (tensor.size(-dim) > 1) strides.end()[-dim] = tensor.stride(-dim);
    }
  }

  bool operator==(const View&) const = default;
  // Tiles would then see each other's elements.
  bool clashes_with(const View& other) const {
    return start < other.end && other.start < end && *this != other;
  }

  Tensor as_tensor(IntArrayRef sizes, DeviceIndex device) const {
    c10::Storage storage(c10::Storage::use_byte_size_t(), end - start,
                         c10::DataPtr(const_cast<char*>(start), {kNpu, device}));
    return tensor_over(std::move(storage), sizes, strides, 0, dtype);
  }

  const char* start;
  const char* end;
  ScalarType dtype;
  at::DimVector strides;
};

class Program final : public DeferredWork, CodeWriter {
 public:
  bool hold(const detail::Request& request) {
    In result = request.arguments[std::countr_zero(request.entry.written.bits)].items<Tensor>()[0];
    const ScalarType dtype = result.scalar_type();
    if (result.dim() > aclnn::kMaxRank ||
        (dtype != at::kBool && accumulation_type(result) != at::kFloat))
      return false;
    const IntArrayRef sizes = result.sizes();
    const View written(result, sizes);
    c10::SmallVector<View, 4> touched;
    bool is_possible = at::has_internal_overlap(result) != at::MemOverlap::Yes;
    request.for_each_tensor([&](size_t /*position*/, In tensor) {
      is_possible = is_possible && at::is_expandable_to(tensor.sizes(), sizes) &&
                    !touched.emplace_back(tensor, sizes).clashes_with(written);
    });
    if (!is_possible) return false;

    const Stream stream = Stream::current(request.device);
    const std::lock_guard lock(mutex_);
    if (stream != stream_ || !sizes.equals(sizes_) || clashes(touched, written) ||
        code_.size() + kLongestTranslation > kLongestProgram) {
      launch();
    }
    stream_ = stream;
    sizes_ = sizes;
    const Place value = translate(request, *this);
    std::erase_if(results_, [&](const Known& known) { return known.view == written; });
    results_.push_back({written, value});
    hooks::deferred_work = this;
    return true;
  }

  void launch() override {
    const std::lock_guard lock(mutex_);
    if (code_.empty() || is_launching_) return;
    is_launching_ = true;
    const DeviceIndex device = stream_->device().index();
    const Stream previous = Stream::current(device);
    // Other threads wait for the lock until the program has its place on the stream.
    const auto finish = c10::make_scope_exit([&] {
      set_current_stream(previous);
      code_.clear();
      inputs_.clear();
      results_.clear();
      is_launching_ = false;
      hooks::deferred_work = nullptr;
    });
    set_current_stream(*stream_);
    std::vector<Tensor> inputs;
    std::vector<Tensor> results;
    inputs.reserve(inputs_.size());
    for (const Known& input : inputs_) inputs.push_back(input.view.as_tensor(sizes_, device));
    for (const auto& [view, value] : results_) {
      append({Op::kStore, {value}, static_cast<uint32_t>(results.size())});
      results.push_back(view.as_tensor(sizes_, device));
    }
    npu::launch<Launch::kExactly>(aclnn::RunBytecode, code_, inputs, results);
  }

  void forget(const void* address, size_t bytes) override {
    const auto* start = static_cast<const char*>(address);
    const std::lock_guard lock(mutex_);
    std::erase_if(results_, [&](const Known& known) {
      return known.view.start >= start && known.view.end <= start + bytes;
    });
  }

 private:
  struct Known {
    View view;
    Place value;
  };

  bool clashes(c10::ArrayRef<View> touched, const View& written) const {
    for (const Known& result : results_) {
      if (std::ranges::any_of(touched, [&](auto& view) { return view.clashes_with(result.view); }))
        return true;
    }
    return std::ranges::any_of(inputs_,
                               [&](auto& input) { return written.clashes_with(input.view); });
  }

  Place load(In tensor) override {
    const View view(tensor, sizes_);
    for (const auto* list : {&results_, &inputs_}) {
      const auto found = std::ranges::find(*list, view, &Known::view);
      if (found != list->end()) return found->value;
    }
    const Place value = append({Op::kLoad, {}, static_cast<uint32_t>(inputs_.size())});
    inputs_.push_back({view, value});
    return value;
  }

  Place append(bytecode::Instruction instruction) override {
    code_.push_back(std::bit_cast<int64_t>(instruction));
    return static_cast<Place>(code_.size() - 1);
  }

  std::recursive_mutex mutex_;  // launching comes back here
  bool is_launching_ = false;
  std::optional<Stream> stream_;
  at::DimVector sizes_;
  std::vector<int64_t> code_;
  std::vector<Known> inputs_, results_;
};

thread_local bool is_asked_for = false;

bool is_on_everywhere() {
  const auto setting = environment::choice("TORCH_NPU_LAZY_FUSION", {"false", "true", "0", "1"});
  if (setting.value_or(0) % 2 == 0 || launch_settings().blocking) return false;
  if (offers_generated_kernels()) return true;
  TORCH_WARN("TORCH_NPU_LAZY_FUSION needs generated kernels, which this device does not offer. ",
             "Operators run one by one instead.");
  return false;
}

bool fuse_lazily(const detail::Request& request) {
  static const bool everywhere = is_on_everywhere();
  if (!everywhere && !is_asked_for) [[likely]] {
    return false;
  }
  static auto& program = *new Program;
  return can_translate(request) && program.hold(request);
}

[[maybe_unused]] const bool is_hook_installed = (hooks::lazy_fusion = fuse_lazily, true);

}  // namespace

bool ask_for_lazy_fusion(bool wanted) {
  return std::exchange(is_asked_for, wanted && offers_generated_kernels());
}

}  // namespace npu
