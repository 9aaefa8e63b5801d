// Hashes calls, and stores their refusals and successes.
#include "csrc/launch/known_calls.h"

#include <ATen/Context.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "abi/aclnn/attention.h"
#include "abi/aclnn/conv.h"
#include "abi/aclnn/indexing.h"
#include "abi/aclnn/loss.h"
#include "abi/aclnn/moe.h"
#include "abi/aclnn/norm.h"
#include "abi/aclnn/pointwise.h"
#include "abi/aclnn/reduction.h"
#include "csrc/launch/fractal.h"

namespace npu::detail {
namespace {

using aclnn::Kind;
using aclnn::to_word;

constexpr size_t kRemembered = 4096;

// The tiling of these entries depends on shapes and may fail, but their first phase ignores that.
constexpr const aclnn::Declaration* kEntriesThatRefuseLate[]{
    &aclnn::BlockSparseAttention,
    &aclnn::FlashAttentionScore,
    &aclnn::FlashAttentionScoreV3,
    &aclnn::FlashAttentionVarLenScore,
    &aclnn::FlashAttentionVarLenScoreV4,
    &aclnn::FlashAttentionVarLenScoreV5,
    &aclnn::MoeInitRoutingV3,
    &aclnn::MoeTokenPermuteWithRoutingMap,
    &aclnn::MoeTokenPermuteWithRoutingMapGrad,
    &aclnn::MoeTokenUnpermuteWithRoutingMap,
    &aclnn::Convolution,
    &aclnn::MaxPool3dWithArgmax,
    &aclnn::MaxPool3dWithArgmaxBackward,
    &aclnn::UpsampleNearestExact1dBackward,
    &aclnn::UpsampleNearestExact2dBackward,
    &aclnn::UpsampleNearestExact3dBackward,
    &aclnn::AddRmsNormQuant,
    &aclnn::AddRmsNormDynamicQuantV2,
    &aclnn::LayerNorm,
    &aclnn::BatchNormGatherStatsWithCounts,
    &aclnn::Softmax,
    &aclnn::LogSoftmax,
    &aclnn::Sort,
    &aclnn::InplaceScatterUpdate,
    &aclnn::FusedCrossEntropyLossWithMaxSum,
};

// A 64-bit hash of everything about a call but its addresses.
class Signature {
 public:
  explicit Signature(const Request& request) {
    add(to_word(&request.entry));
    add(at::globalContext().deterministicAlgorithms() ? 1 : 0);
    for (size_t i = 0; i < request.entry.kinds.size(); ++i)
      add_argument(request.entry.kinds[i], request.arguments[i]);
  }

  uint64_t value() const { return hash_; }

 private:
  void add(uint64_t word) {
    hash_ = (hash_ ^ word) * 0x9e3779b97f4a7c15;
    hash_ ^= hash_ >> 32;
  }

  void add(In tensor) {
    add(acl_dtype(tensor.scalar_type()));
    add(is_fractal(tensor) ? 1 : 0);
    add(tensor.dim());
    add_each(tensor.sizes());
    add_each(tensor.strides());
  }

  void add_scalar(const Scalar& scalar) {
    add(static_cast<uint64_t>(scalar.type()));
    const c10::complex<double> number = scalar.toComplexDouble();
    add(to_word(number.real()));
    add(to_word(number.imag()));
  }

  void add_each(const auto& items) {
    for (const auto& item : items) add(item);
  }

  void add_argument(Kind kind, const Argument& argument) {
    if (kind > Kind::kText) return add(argument.word);
    add(argument.word == 0 ? 0 : argument.count + 1);
    switch (kind) {
      case Kind::kTensor:
      case Kind::kTensorList:
        return add_each(argument.items<Tensor>());
      case Kind::kScalar:
      case Kind::kScalarList:
        for (const Scalar& scalar : argument.items<Scalar>()) add_scalar(scalar);
        return;
      case Kind::kIntArray:
        return add_each(argument.items<int64_t>());
      case Kind::kBoolArray:
        return add_each(argument.items<bool>());
      default:
        return add_each(argument.items<unsigned char>());
    }
  }

  uint64_t hash_ = 1;
};

// Lets most launches skip computing a signature. Several entries may share a flag.
std::atomic<bool>& was_ever_refused(const aclnn::Declaration& entry) {
  static std::array<std::atomic<bool>, kRemembered> flags{};
  return flags[to_word(&entry) / sizeof(entry) % flags.size()];
}

struct Refusals {
  std::mutex mutex;
  std::unordered_map<uint64_t, std::string> reasons;
};

Refusals& refusals() {
  static auto& instance = *new Refusals;
  return instance;
}

// A later success may evict this one, which only makes the earlier call run unqueued once more.
std::atomic<uint64_t>& success_slot(uint64_t signature) {
  static std::array<std::atomic<uint64_t>, kRemembered> signatures{};
  return signatures[signature % signatures.size()];
}

}  // namespace

MaybeRefusal earlier_refusal(const Request& request) {
  if (!was_ever_refused(request.entry).load(std::memory_order_relaxed)) return std::nullopt;
  const uint64_t signature = Signature(request).value();
  Refusals& known = refusals();
  const std::lock_guard lock(known.mutex);
  const auto found = known.reasons.find(signature);
  return found != known.reasons.end() ? MaybeRefusal(found->second) : std::nullopt;
}

void remember_refusal(const Request& request, const std::string& reason) {
  Refusals& known = refusals();
  const std::lock_guard lock(known.mutex);
  if (known.reasons.size() >= kRemembered) known.reasons.clear();
  known.reasons.emplace(Signature(request).value(), reason);
  was_ever_refused(request.entry).store(true, std::memory_order_relaxed);
}

bool may_be_refused_late(const Request& request) {
  if (std::ranges::count(kEntriesThatRefuseLate, &request.entry) == 0) return false;
  const uint64_t signature = Signature(request).value();
  return success_slot(signature).load(std::memory_order_relaxed) != signature;
}

void remember_success(const Request& request) {
  const uint64_t signature = Signature(request).value();
  success_slot(signature).store(signature, std::memory_order_relaxed);
}

}  // namespace npu::detail
