// Launches in which temporary tensors replace some operands, to change their layout or dtype.
#include <algorithm>
#include <deque>
#include <map>

#include "csrc/core/hooks.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/copy.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/request.h"

namespace npu::detail {
namespace {

using aclnn::Kind;

enum class Temporary : uint8_t {
  kEmpty,  // the launch copies inputs into it and outputs out of it
  kReady,
};

class Substitution {
 public:
  // `replace` returns a temporary, or an undefined tensor to keep the operand. The temporary for a
  // host scalar must already hold its value.
  template <class Replace>
  Substitution(const Request& original, Temporary kind, const Replace& replace)
      : arguments_(original.arguments, original.arguments + original.entry.kinds.size()),
        request_(original) {
    request_.arguments = arguments_.data();
    for (size_t position = 0; position < arguments_.size(); ++position) {
      if (original.entry.kinds[position] > Kind::kTensorList || arguments_[position].count == 0)
        continue;
      auto& list = lists_.emplace_back();
      for (In tensor : arguments_[position].items<Tensor>()) {
        const Tensor temporary = replace(position, tensor);
        list.push_back(temporary.defined() ? temporary : tensor);
        if (!temporary.defined() || !is_npu(tensor) || kind == Temporary::kReady) continue;
        if (!original.entry.write_only.contains(position)) copy_on_device(temporary, tensor);
        if (original.entry.written.contains(position)) outputs_.emplace_back(tensor, temporary);
      }
      arguments_[position] = Argument::of_array(list.data(), list.size());
    }
  }

  void replace_dtype_argument(ScalarType from, ScalarType to) {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const bool matches = request_.entry.kinds[i] == Kind::kDataType &&
                           arguments_[i].word == aclnn::to_word(acl_dtype(from));
      if (matches) arguments_[i].word = aclnn::to_word(acl_dtype(to));
    }
  }

  MaybeRefusal run(MaybeRefusal (*launcher)(const Request&)) const {
    MaybeRefusal refused = launcher(request_);
    if (refused) return refused;
    for (const auto& [result, temporary] : outputs_) {
      if (request_.how == Launch::kResizing) result.resize_(temporary.sizes());
      copy_on_device(result, temporary);
    }
    return std::nullopt;
  }

 private:
  std::vector<Argument> arguments_;
  Request request_;
  std::deque<std::vector<Tensor>> lists_;
  std::vector<std::pair<Tensor, Tensor>> outputs_;
};

// The dtypes that hold every value of this one, and round or wrap alike when narrowed again.
c10::SmallVector<ScalarType, 2> wider_than(ScalarType dtype) {
  if (dtype == at::kHalf || dtype == at::kBFloat16) return {at::kFloat};
  if (dtype == at::kComplexHalf) return {at::kComplexFloat};
  if (!c10::isIntegralType(dtype, /*includeBool=*/true) || c10::elementSize(dtype) == 8) return {};
  if (c10::elementSize(dtype) == 4) return {at::kLong};
  return {at::kInt, at::kLong};
}

MaybeRefusal launch_widened(const Request& request, ScalarType narrow, ScalarType wide) {
  Substitution widened(request, Temporary::kEmpty, [&](size_t /*position*/, In tensor) {
    return tensor.scalar_type() == narrow ? empty_on(tensor, tensor.sizes(), wide) : Tensor();
  });
  widened.replace_dtype_argument(narrow, wide);
  return widened.run(launch_once);
}

MaybeRefusal launch_as_integers(const Request& request) {
  ScalarType moved = ScalarType::Undefined;
  request.for_each_tensor([&](size_t position, In tensor) {
    if (request.entry.written.contains(position)) moved = tensor.scalar_type();
  });
  if (moved == at::kBool) return "a boolean mask cannot be told apart from boolean elements";
  return Substitution(request, Temporary::kReady,
                      [&](size_t /*position*/, In tensor) {
                        return tensor.scalar_type() == moved ? as_integers(tensor) : Tensor();
                      })
      .run(launch_once);
}

MaybeRefusal launch_with_retries(const Request& request) {
  const MaybeRefusal refused = launch_once(request);
  return refused ? retry_in_other_dtypes(request, *refused) : std::nullopt;
}

MaybeRefusal launch_contiguous(const Request& request) {
  const Substitution contiguous(request, Temporary::kEmpty, [&](size_t position, In tensor) {
    if (!is_npu(tensor)) return on_device(value_of(tensor), tensor.scalar_type(), request.device);
    return request.needs_contiguous_copy(position, tensor) ? empty_on(tensor, tensor.sizes())
                                                           : Tensor();
  });
  return contiguous.run(launch_with_retries);
}

}  // namespace

MaybeRefusal retry_in_other_dtypes(const Request& request, const std::string& reason) {
  c10::SmallVector<ScalarType, 4> dtypes;
  request.for_each_tensor([&](size_t /*position*/, In tensor) {
    if (std::ranges::find(dtypes, tensor.scalar_type()) == dtypes.end())
      dtypes.push_back(tensor.scalar_type());
  });
  TORCH_CHECK(chip().has_bfloat16 || std::ranges::find(dtypes, at::kBFloat16) == dtypes.end(),
              reason, ". This chip has no bfloat16: use float16 or float32.");
  if (request.how == Launch::kMoving && !launch_as_integers(request)) {
    report_slow_path(SlowPath::kMovedAsIntegers, request.entry.name, reason);
    return std::nullopt;
  }
  if (request.how == Launch::kExactly || request.how == Launch::kAlways) dtypes.clear();
  for (const ScalarType narrow : dtypes) {
    for (const ScalarType wide : wider_than(narrow)) {
      if (launch_widened(request, narrow, wide)) continue;
      report_slow_path(SlowPath::kWidened, request.entry.name, reason);
      return std::nullopt;
    }
  }
  report_slow_path(SlowPath::kRefused, request.entry.name, reason);
  return reason;
}

// See Note [Fractal storage].
MaybeRefusal launch_staged(const Request& request) {
  struct Unpacked {
    c10::Storage plain;
    bool written = false;
  };
  std::map<c10::StorageImpl*, Unpacked> storages;
  const Substitution unpacked(request, Temporary::kReady, [&](size_t position, In tensor) {
    if (!is_fractal(tensor) || request.entry.fractal.contains(position)) return Tensor();
    Unpacked& found = storages[tensor.storage().unsafeGetStorageImpl()];
    if (!found.plain) found.plain = unpack(*tensor.storage().unsafeGetStorageImpl());
    found.written |= request.entry.written.contains(position);
    return same_view_of(found.plain, tensor);
  });
  if (MaybeRefusal refused = unpacked.run(launch_contiguous)) return refused;
  for (const auto& [fractal, found] : storages) {
    if (found.written) pack(*fractal, found.plain);
  }
  return std::nullopt;
}

}  // namespace npu::detail
