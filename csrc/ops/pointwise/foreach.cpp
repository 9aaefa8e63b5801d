// The foreach operators, which process a list of tensors in a few launches. Lists that CANN's
// entries do not take go to ATen's loop.
//
// So do five operators whose entries are too inexact. Before the 950, expm1 and log1p are computed
// as exp(x) - 1 and log(1 + x). The pages of sin, cos and tan promise nothing beyond 65504.
#include "abi/aclnn/pointwise.h"

#include <ATen/CompositeExplicitAutogradFunctions.h>

#include "csrc/dispatch/registration.h"
#include "csrc/launch/scalars.h"

// `overload` is empty, or starts with a dot.
#define FOREACH(name, overload, entry, ...)                                       \
  define_foreach<__VA_ARGS__>(library, "_foreach_" #name, overload, aclnn::entry, \
                              loops::_foreach_##name, loops::_foreach_##name##_)

namespace npu {
namespace {

namespace loops = at::compositeexplicitautograd;
using List = TensorList;
using ScalarRef = const Scalar&;
using Scalars = c10::ArrayRef<Scalar>;

// How many tensors fit in the arguments of one of the card's kernels.
constexpr size_t kTensorsInLaunch = 48;

bool is_supported(List first, List list) {
  if (first.empty() || list.size() != first.size()) return false;
  const c10::Device device = first[0].device();
  const ScalarType dtype = first[0].scalar_type();
  if (device.type() != kNpu ||
      (dtype != at::kFloat && dtype != at::kHalf && dtype != at::kBFloat16))
    return false;
  for (size_t i = 0; i < list.size(); ++i) {
    In tensor = list[i];
    if (!tensor.defined() || tensor.device() != device || tensor.scalar_type() != dtype)
      return false;
    if (!tensor.is_contiguous() ||
        (!tensor.is_same(first[i]) && tensor.sizes() != first[i].sizes()))
      return false;
  }
  return true;
}

bool is_supported(List first, ScalarRef scalar) {
  return !scalar.isComplex() && !scalar.isBoolean() &&
         !leaves_normal_range(scalar, first[0].scalar_type());
}

bool is_supported(List first, Scalars scalars) {
  return scalars.size() == first.size() &&
         std::ranges::all_of(scalars, [&](ScalarRef n) { return is_supported(first, n); });
}

// Returns the part of an argument that belongs to one launch. Scalars are passed as float64.
List chunk(List list, size_t start, size_t count) { return list.slice(start, count); }
Scalar chunk(ScalarRef scalar, size_t /*start*/, size_t /*count*/) { return scalar.toDouble(); }

c10::SmallVector<Scalar, kTensorsInLaunch> chunk(Scalars scalars, size_t start, size_t count) {
  c10::SmallVector<Scalar, kTensorsInLaunch> reals;
  for (ScalarRef scalar : scalars.slice(start, count)) reals.emplace_back(scalar.toDouble());
  return reals;
}

// Calls callback(start, count) for chunks short enough that `lists` lists of that length fit in one
// launch.
template <class Run>
void for_each_chunk(size_t size, size_t lists, const Run& callback) {
  const size_t step = kTensorsInLaunch / lists;
  for (size_t start = 0; start < size; start += step) callback(start, std::min(step, size - start));
}

template <class... Rest>
constexpr size_t kListsIn = (1 + ... + (std::is_same_v<Rest, List> ? 1 : 0));

// The address range of a contiguous tensor.
struct Extent {
  explicit Extent(In tensor)
      : start(static_cast<const char*>(tensor.const_data_ptr())), end(start + tensor.nbytes()) {}

  bool operator==(const Extent&) const = default;
  bool overlaps(const Extent& other) const { return start < other.end && other.start < end; }

  const char* start;
  const char* end;
};

// One launch processes all its tensors at once. So a written tensor may overlap only an operand at
// the same index of a list, and then only exactly. ATen's loop runs the other cases in order, or
// rejects them.
template <class... Operands>
bool are_independent(List written, const Operands&... operands) {
  c10::SmallVector<Extent, kTensorsInLaunch> targets;
  for (In tensor : written) targets.emplace_back(tensor);
  const auto is_apart = [&]<class Operand>(const Operand& operand) {
    if constexpr (std::is_same_v<Operand, List>) {
      for (size_t i = 0; i < operand.size(); ++i) {
        const Extent read(operand[i]);
        for (size_t j = 0; j < targets.size(); ++j) {
          if (read.overlaps(targets[j]) && (i != j || read != targets[j])) return false;
        }
      }
    }
    return true;
  };
  return is_apart(written) && (is_apart(operands) && ...);
}

void bump_versions(List tensors) {
  for (In tensor : tensors) tensor.unsafeGetTensorImpl()->bump_version();
}

template <class... Rest, class Entry, class Loop>
void run_in_place(Entry& entry, const Loop& loop, List self, std::type_identity_t<Rest>... rest) {
  if (!is_supported(self, self) || !(is_supported(self, rest) && ...)) return loop(self, rest...);
  for_each_chunk(self.size(), kListsIn<Rest...>, [&](size_t start, size_t count) {
    const List targets = chunk(self, start, count);
    if (!are_independent(targets, chunk(rest, start, count)...) ||
        !try_launch<Launch::kExactly>(entry, targets, chunk(rest, start, count)..., targets))
      loop(targets, chunk(rest, start, count)...);
  });
  bump_versions(self);
}

// `result_for` allocates the output for one tensor. Returns nullopt if ATen's loop must run
// instead.
template <class... Rest, class Entry>
std::optional<std::vector<Tensor>> run_foreach(Entry& entry, Tensor (*result_for)(In), List self,
                                               Rest... rest) {
  if (!is_supported(self, self) || !(is_supported(self, rest) && ...)) return std::nullopt;
  std::vector<Tensor> results;
  results.reserve(self.size());
  for (In tensor : self) results.push_back(result_for(tensor));
  try {
    for_each_chunk(self.size(), kListsIn<Rest...> + 1, [&](size_t start, size_t count) {
      launch<Launch::kExactly>(entry, chunk(self, start, count), chunk(rest, start, count)...,
                               chunk(results, start, count));
    });
  } catch (const Refusal&) {
    return std::nullopt;
  }
  return results;
}

Tensor same_shape(In tensor) { return empty_on(tensor, tensor.sizes()); }

template <class... Rest, class Entry>
void define_foreach(torch::Library& library, const std::string& name, const char* overload,
                    Entry& entry, std::type_identity_t<std::vector<Tensor> (*)(List, Rest...)> loop,
                    std::type_identity_t<void (*)(List, Rest...)> loop_in_place) {
  library.impl((name + overload).c_str(), [&entry, loop](List self, Rest... rest) {
    auto results = run_foreach<Rest...>(entry, same_shape, self, rest...);
    return results ? std::move(*results) : loop(self, rest...);
  });
  library.impl((name + "_" + overload).c_str(), [&entry, loop_in_place](List self, Rest... rest) {
    run_in_place<Rest...>(entry, loop_in_place, self, rest...);
  });
}

// Adam passes a step size for each tensor. They are equal unless some tensors have missed a step,
// so the entry for a single scalar usually serves. CANN's entry for a list of scalars would round
// them to the tensors' dtype.
void addcdiv_scalar_list(List self, List first, List second, Scalars scalars) {
  const bool uniform = !self.empty() && is_supported(self, scalars) &&
                       std::ranges::all_of(scalars, [&](ScalarRef n) {
                         return n.toDouble() == scalars[0].toDouble();
                       });
  if (!uniform) return loops::_foreach_addcdiv_(self, first, second, scalars);
  void (*loop)(List, List, List, ScalarRef) = loops::_foreach_addcdiv_;
  run_in_place<List, List, ScalarRef>(aclnn::ForeachAddcdivScalarV2, loop, self, first, second,
                                      scalars[0]);
}

// CANN's entry for negation subtracts from zero, which gives a zero the wrong sign.
std::vector<Tensor> foreach_neg(List self) {
  auto results = run_foreach<ScalarRef>(aclnn::ForeachMulScalarV2, same_shape, self, -1);
  return results ? std::move(*results) : loops::_foreach_neg(self);
}

void foreach_neg_in_place(List self) {
  run_in_place<ScalarRef>(
      aclnn::ForeachMulScalarV2,
      [](List targets, ScalarRef /*factor*/) { loops::_foreach_neg_(targets); }, self, -1);
}

// The order of a norm or a rounding mode. Unlike a scalar operand, it is passed as an integer.
struct IntegerOption {
  int64_t value;
};
bool is_supported(List /*first*/, IntegerOption /*option*/) { return true; }
Scalar chunk(IntegerOption option, size_t /*start*/, size_t /*count*/) { return option.value; }

std::vector<Tensor> foreach_norm(List self, ScalarRef order, std::optional<ScalarType> dtype) {
  if (!dtype && (order.equal(1) || order.equal(2))) {
    auto results = run_foreach<IntegerOption>(
        aclnn::ForeachNorm, [](In tensor) { return empty_on(tensor, {}); }, self, {order.toLong()});
    if (results) return std::move(*results);
  }
  return loops::_foreach_norm(self, order, dtype);
}

void foreach_zero(List self) {
  if (!is_supported(self, self)) return loops::_foreach_zero_(self);
  try {
    for_each_chunk(self.size(), 1, [&](size_t start, size_t count) {
      launch<Launch::kExactly>(aclnn::ForeachZeroInplace, chunk(self, start, count));
    });
    bump_versions(self);
  } catch (const Refusal&) {
    loops::_foreach_zero_(self);
  }
}

template <int64_t kMode, std::vector<Tensor> (*kLoop)(List), void (*kLoopInPlace)(List)>
void define_rounding(torch::Library& library, const std::string& name) {
  library.impl(("_foreach_" + name).c_str(), +[](List self) {
    auto results =
        run_foreach<IntegerOption>(aclnn::ForeachRoundOffNumberV2, same_shape, self, {kMode});
    return results ? std::move(*results) : kLoop(self);
  });
  library.impl(("_foreach_" + name + "_").c_str(), +[](List self) {
    run_in_place<IntegerOption>(aclnn::ForeachRoundOffNumberV2,
                                [](List targets, const auto& /*mode*/) { kLoopInPlace(targets); },
                                self, {kMode});
  });
}

void foreach_copy(List self, List sources, bool non_blocking) {
  if (!is_supported(self, self) || !is_supported(self, sources))
    return loops::_foreach_copy_(self, sources, non_blocking);
  for_each_chunk(self.size(), 2, [&](size_t start, size_t count) {
    const List targets = chunk(self, start, count);
    if (!are_independent(targets, chunk(sources, start, count)) ||
        !try_launch<Launch::kExactly>(aclnn::ForeachCopy, chunk(sources, start, count), targets))
      loops::_foreach_copy_(targets, chunk(sources, start, count));
  });
  bump_versions(self);
}

}  // namespace

ATEN_KERNELS {
  FOREACH(add, ".Scalar", ForeachAddScalarV2, ScalarRef);
  FOREACH(mul, ".Scalar", ForeachMulScalarV2, ScalarRef);
  FOREACH(div, ".Scalar", ForeachDivScalarV2, ScalarRef);
  FOREACH(add, ".ScalarList", ForeachAddScalarList, Scalars);
  FOREACH(mul, ".ScalarList", ForeachMulScalarList, Scalars);
  FOREACH(div, ".ScalarList", ForeachDivScalarList, Scalars);
  FOREACH(add, ".List", ForeachAddListV2, List, ScalarRef);
  FOREACH(sub, ".List", ForeachSubListV2, List, ScalarRef);
  FOREACH(mul, ".List", ForeachMulList, List);
  FOREACH(div, ".List", ForeachDivList, List);
  FOREACH(maximum, ".List", ForeachMaximumList, List);
  FOREACH(lerp, ".Scalar", ForeachLerpScalar, List, ScalarRef);
  FOREACH(addcmul, ".Scalar", ForeachAddcmulScalarV2, List, List, ScalarRef);
  FOREACH(addcdiv, ".Scalar", ForeachAddcdivScalarV2, List, List, ScalarRef);
  FOREACH(sqrt, "", ForeachSqrt);
  library.impl("_foreach_neg", foreach_neg);
  library.impl("_foreach_neg_", foreach_neg_in_place);
  library.impl("_foreach_addcdiv_.ScalarList", addcdiv_scalar_list);
  library.impl("_foreach_norm.Scalar", foreach_norm);
  library.impl("_foreach_zero_", foreach_zero);

  FOREACH(abs, "", ForeachAbs);
  FOREACH(acos, "", ForeachAcos);
  FOREACH(asin, "", ForeachAsin);
  FOREACH(atan, "", ForeachAtan);
  FOREACH(cosh, "", ForeachCosh);
  FOREACH(erf, "", ForeachErf);
  FOREACH(erfc, "", ForeachErfc);
  FOREACH(exp, "", ForeachExp);
  FOREACH(log, "", ForeachLog);
  FOREACH(log10, "", ForeachLog10);
  FOREACH(log2, "", ForeachLog2);
  FOREACH(reciprocal, "", ForeachReciprocal);
  FOREACH(sigmoid, "", ForeachSigmoid);
  FOREACH(sign, "", ForeachSign);
  FOREACH(sinh, "", ForeachSinh);
  FOREACH(tanh, "", ForeachTanh);
  FOREACH(sub, ".Scalar", ForeachSubScalarV2, ScalarRef);
  FOREACH(sub, ".ScalarList", ForeachSubScalarList, Scalars);
  FOREACH(pow, ".Scalar", ForeachPowScalarV2, ScalarRef);
  FOREACH(pow, ".ScalarList", ForeachPowScalarList, Scalars);
  FOREACH(pow, ".List", ForeachPowList, List);
  FOREACH(lerp, ".List", ForeachLerpList, List, List);
  FOREACH(minimum, ".List", ForeachMinimumList, List);
  FOREACH(clamp_min, ".List", ForeachMaximumList, List);
  FOREACH(clamp_max, ".List", ForeachMinimumList, List);
  FOREACH(maximum, ".Scalar", ForeachMaximumScalarV2, ScalarRef);
  FOREACH(maximum, ".ScalarList", ForeachMaximumScalarList, Scalars);
  FOREACH(clamp_min, ".Scalar", ForeachMaximumScalarV2, ScalarRef);
  FOREACH(clamp_min, ".ScalarList", ForeachMaximumScalarList, Scalars);
  FOREACH(minimum, ".Scalar", ForeachMinimumScalarV2, ScalarRef);
  FOREACH(minimum, ".ScalarList", ForeachMinimumScalarList, Scalars);
  FOREACH(clamp_max, ".Scalar", ForeachMinimumScalarV2, ScalarRef);
  FOREACH(clamp_max, ".ScalarList", ForeachMinimumScalarList, Scalars);
  define_rounding<1, loops::_foreach_round, loops::_foreach_round_>(library, "round");
  define_rounding<2, loops::_foreach_floor, loops::_foreach_floor_>(library, "floor");
  define_rounding<3, loops::_foreach_ceil, loops::_foreach_ceil_>(library, "ceil");
  define_rounding<5, loops::_foreach_trunc, loops::_foreach_trunc_>(library, "trunc");
  library.impl("_foreach_copy_", foreach_copy);
}

}  // namespace npu
