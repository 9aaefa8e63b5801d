// Lists of tensors in a few launches. Lists that CANN's entries do not take go to ATen's loop.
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
using Number = const Scalar&;
using Numbers = c10::ArrayRef<Scalar>;

// How many tensors fit in the arguments of one of the card's kernels.
constexpr size_t kTensorsInLaunch = 48;

bool suits(List first, List list) {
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

bool suits(List first, Number number) {
  return !number.isComplex() && !number.isBoolean() &&
         !leaves_normal_range(number, first[0].scalar_type());
}

bool suits(List first, Numbers numbers) {
  return numbers.size() == first.size() &&
         std::ranges::all_of(numbers, [&](Number n) { return suits(first, n); });
}

// The part of an argument that belongs to one launch. Numbers go with floats as float64.
List part(List list, size_t start, size_t count) { return list.slice(start, count); }
Scalar part(Number number, size_t /*start*/, size_t /*count*/) { return number.toDouble(); }

c10::SmallVector<Scalar, kTensorsInLaunch> part(Numbers numbers, size_t start, size_t count) {
  c10::SmallVector<Scalar, kTensorsInLaunch> reals;
  for (Number number : numbers.slice(start, count)) reals.emplace_back(number.toDouble());
  return reals;
}

// Calls run(start, count) for parts so short that `lists` lists of that length fit in a launch.
template <class Run>
void in_parts(size_t size, size_t lists, const Run& run) {
  const size_t step = kTensorsInLaunch / lists;
  for (size_t start = 0; start < size; start += step) run(start, std::min(step, size - start));
}

template <class... Rest>
constexpr size_t kListsIn = (1 + ... + (std::is_same_v<Rest, List> ? 1 : 0));

// The memory of a contiguous tensor.
struct Extent {
  explicit Extent(In tensor)
      : start(static_cast<const char*>(tensor.const_data_ptr())), end(start + tensor.nbytes()) {}

  bool operator==(const Extent&) const = default;
  bool overlaps(const Extent& other) const { return start < other.end && other.start < end; }

  const char* start;
  const char* end;
};

// One launch works on all its tensors at once. So a written tensor may share memory only with an
// operand at its own place in a list, and then all of it. ATen's loop does the other cases in
// order, or refuses them.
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

void mark_changed(List tensors) {
  for (In tensor : tensors) tensor.unsafeGetTensorImpl()->bump_version();
}

template <class... Rest, class Entry, class Loop>
void run_in_place(Entry& entry, const Loop& loop, List self, std::type_identity_t<Rest>... rest) {
  if (!suits(self, self) || !(suits(self, rest) && ...)) return loop(self, rest...);
  in_parts(self.size(), kListsIn<Rest...>, [&](size_t start, size_t count) {
    const List some = part(self, start, count);
    if (!are_independent(some, part(rest, start, count)...) ||
        !try_launch<Launch::kExactly>(entry, some, part(rest, start, count)..., some))
      loop(some, part(rest, start, count)...);
  });
  mark_changed(self);
}

// `result_for` makes the result for one tensor.
template <class... Rest, class Entry>
std::optional<std::vector<Tensor>> run(Entry& entry, Tensor (*result_for)(In), List self,
                                       Rest... rest) {
  if (!suits(self, self) || !(suits(self, rest) && ...)) return std::nullopt;
  std::vector<Tensor> results;
  results.reserve(self.size());
  for (In tensor : self) results.push_back(result_for(tensor));
  try {
    in_parts(self.size(), kListsIn<Rest...> + 1, [&](size_t start, size_t count) {
      launch<Launch::kExactly>(entry, part(self, start, count), part(rest, start, count)...,
                               part(results, start, count));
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
    auto results = run<Rest...>(entry, same_shape, self, rest...);
    return results ? std::move(*results) : loop(self, rest...);
  });
  library.impl((name + "_" + overload).c_str(), [&entry, loop_in_place](List self, Rest... rest) {
    run_in_place<Rest...>(entry, loop_in_place, self, rest...);
  });
}

// Adam passes a step size for each tensor, but they differ only if some have missed a step.
// CANN's entry for a list of numbers would round them to the tensors' dtype.
void add_quotients(List self, List first, List second, Numbers numbers) {
  const bool uniform =
      !self.empty() && suits(self, numbers) &&
      std::ranges::all_of(numbers, [&](Number n) { return n.toDouble() == numbers[0].toDouble(); });
  if (!uniform) return loops::_foreach_addcdiv_(self, first, second, numbers);
  void (*loop)(List, List, List, Number) = loops::_foreach_addcdiv_;
  run_in_place<List, List, Number>(aclnn::ForeachAddcdivScalarV2, loop, self, first, second,
                                   numbers[0]);
}

// The order of a norm or a mode stays an integer, unlike the numbers that are operands.
struct Choice {
  int64_t value;
};
bool suits(List /*first*/, Choice /*choice*/) { return true; }
Scalar part(Choice choice, size_t /*start*/, size_t /*count*/) { return choice.value; }

std::vector<Tensor> norms(List self, Number order, std::optional<ScalarType> dtype) {
  if (!dtype && (order.equal(1) || order.equal(2))) {
    auto results = run<Choice>(aclnn::ForeachNorm, [](In tensor) { return empty_on(tensor, {}); },
                               self, {order.toLong()});
    if (results) return std::move(*results);
  }
  return loops::_foreach_norm(self, order, dtype);
}

void zero(List self) {
  if (!suits(self, self)) return loops::_foreach_zero_(self);
  try {
    in_parts(self.size(), 1, [&](size_t start, size_t count) {
      launch<Launch::kExactly>(aclnn::ForeachZeroInplace, part(self, start, count));
    });
    mark_changed(self);
  } catch (const Refusal&) {
    loops::_foreach_zero_(self);
  }
}

template <int64_t kMode, std::vector<Tensor> (*kLoop)(List), void (*kLoopInPlace)(List)>
void define_rounding(torch::Library& library, const std::string& name) {
  library.impl(("_foreach_" + name).c_str(), +[](List self) {
    auto results = run<Choice>(aclnn::ForeachRoundOffNumberV2, same_shape, self, {kMode});
    return results ? std::move(*results) : kLoop(self);
  });
  library.impl(("_foreach_" + name + "_").c_str(), +[](List self) {
    run_in_place<Choice>(aclnn::ForeachRoundOffNumberV2,
                         [](List some, const auto& /*mode*/) { kLoopInPlace(some); }, self,
                         {kMode});
  });
}

void copy(List self, List sources, bool non_blocking) {
  if (!suits(self, self) || !suits(self, sources))
    return loops::_foreach_copy_(self, sources, non_blocking);
  in_parts(self.size(), 2, [&](size_t start, size_t count) {
    const List some = part(self, start, count);
    if (!are_independent(some, part(sources, start, count)) ||
        !try_launch<Launch::kExactly>(aclnn::ForeachCopy, part(sources, start, count), some))
      loops::_foreach_copy_(some, part(sources, start, count));
  });
  mark_changed(self);
}

}  // namespace

ATEN_KERNELS {
  FOREACH(add, ".Scalar", ForeachAddScalarV2, Number);
  FOREACH(mul, ".Scalar", ForeachMulScalarV2, Number);
  FOREACH(div, ".Scalar", ForeachDivScalarV2, Number);
  FOREACH(add, ".ScalarList", ForeachAddScalarList, Numbers);
  FOREACH(mul, ".ScalarList", ForeachMulScalarList, Numbers);
  FOREACH(div, ".ScalarList", ForeachDivScalarList, Numbers);
  FOREACH(add, ".List", ForeachAddListV2, List, Number);
  FOREACH(sub, ".List", ForeachSubListV2, List, Number);
  FOREACH(mul, ".List", ForeachMulList, List);
  FOREACH(div, ".List", ForeachDivList, List);
  FOREACH(maximum, ".List", ForeachMaximumList, List);
  FOREACH(lerp, ".Scalar", ForeachLerpScalar, List, Number);
  FOREACH(addcmul, ".Scalar", ForeachAddcmulScalarV2, List, List, Number);
  FOREACH(addcdiv, ".Scalar", ForeachAddcdivScalarV2, List, List, Number);
  FOREACH(sqrt, "", ForeachSqrt);
  FOREACH(neg, "", ForeachNeg);
  library.impl("_foreach_addcdiv_.ScalarList", add_quotients);
  library.impl("_foreach_norm.Scalar", norms);
  library.impl("_foreach_zero_", zero);

  FOREACH(abs, "", ForeachAbs);
  FOREACH(acos, "", ForeachAcos);
  FOREACH(asin, "", ForeachAsin);
  FOREACH(atan, "", ForeachAtan);
  FOREACH(cos, "", ForeachCos);
  FOREACH(cosh, "", ForeachCosh);
  FOREACH(erf, "", ForeachErf);
  FOREACH(erfc, "", ForeachErfc);
  FOREACH(exp, "", ForeachExp);
  FOREACH(expm1, "", ForeachExpm1);
  FOREACH(log, "", ForeachLog);
  FOREACH(log10, "", ForeachLog10);
  FOREACH(log1p, "", ForeachLog1p);
  FOREACH(log2, "", ForeachLog2);
  FOREACH(reciprocal, "", ForeachReciprocal);
  FOREACH(sigmoid, "", ForeachSigmoid);
  FOREACH(sign, "", ForeachSign);
  FOREACH(sin, "", ForeachSin);
  FOREACH(sinh, "", ForeachSinh);
  FOREACH(tan, "", ForeachTan);
  FOREACH(tanh, "", ForeachTanh);
  FOREACH(sub, ".Scalar", ForeachSubScalarV2, Number);
  FOREACH(sub, ".ScalarList", ForeachSubScalarList, Numbers);
  FOREACH(pow, ".Scalar", ForeachPowScalarV2, Number);
  FOREACH(pow, ".ScalarList", ForeachPowScalarList, Numbers);
  FOREACH(pow, ".List", ForeachPowList, List);
  FOREACH(lerp, ".List", ForeachLerpList, List, List);
  FOREACH(minimum, ".List", ForeachMinimumList, List);
  FOREACH(clamp_min, ".List", ForeachMaximumList, List);
  FOREACH(clamp_max, ".List", ForeachMinimumList, List);
  FOREACH(maximum, ".Scalar", ForeachMaximumScalarV2, Number);
  FOREACH(maximum, ".ScalarList", ForeachMaximumScalarList, Numbers);
  FOREACH(clamp_min, ".Scalar", ForeachMaximumScalarV2, Number);
  FOREACH(clamp_min, ".ScalarList", ForeachMaximumScalarList, Numbers);
  FOREACH(minimum, ".Scalar", ForeachMinimumScalarV2, Number);
  FOREACH(minimum, ".ScalarList", ForeachMinimumScalarList, Numbers);
  FOREACH(clamp_max, ".Scalar", ForeachMinimumScalarV2, Number);
  FOREACH(clamp_max, ".ScalarList", ForeachMinimumScalarList, Numbers);
  define_rounding<1, loops::_foreach_round, loops::_foreach_round_>(library, "round");
  define_rounding<2, loops::_foreach_floor, loops::_foreach_floor_>(library, "floor");
  define_rounding<3, loops::_foreach_ceil, loops::_foreach_ceil_>(library, "ceil");
  define_rounding<5, loops::_foreach_trunc, loops::_foreach_trunc_>(library, "trunc");
  library.impl("_foreach_copy_", copy);
}

}  // namespace npu
