// Writing slices into a tensor such as a cache, in place or in a copy.
#include "abi/aclnn/indexing.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

using Scatter = void (*)(Arguments&, In target);

void scatter_update(Arguments& a, In target) {
  a.launch(aclnn::InplaceScatterUpdate, target, a.tensor("indices"), a.tensor("updates"),
           a.integer("axis"));
}

void scatter_nd_update(Arguments& a, In target) {
  a.launch(aclnn::ScatterNdUpdate, target, a.tensor("indices"), a.tensor("updates"));
}

void quant_scatter(Arguments& a, In target) {
  constexpr int64_t kUpdate = 1;
  a.choice("reduce", {"update"});
  const ScalarType label = a.dtype("dst_type", target.scalar_type());
  a.check(target.itemsize() == 1 && c10::elementSize(label) == 1 && elements_in_holder(label) == 1,
          "self and dst_type must be of 8 bits");
  const auto run = [&](auto& entry, auto... rounding) {
    a.launch(entry, labelled(target, label), a.tensor("indices"), a.tensor("updates"),
             a.tensor("quant_scales"), a.tensor("quant_zero_points"), a.integer("axis"),
             a.integer("quant_axis"), kUpdate, rounding...);
  };
  const std::string_view rounding = a.text("round_mode", "rint");
  label == at::kChar&& rounding == "rint" ? run(aclnn::InplaceQuantScatter)
                                          : run(aclnn::InplaceQuantScatterV2, rounding);
}

template <Scatter kScatter>
Results in_place(Arguments& a) {
  kScatter(a, a.tensor("self"));
  return {};
}

template <Scatter kScatter>
Results in_a_copy(Arguments& a) {
  const Tensor copy = a.result_like(a.tensor("self"));
  if (!a.is_meta()) copy.copy_(a.tensor("self"));
  kScatter(a, copy);
  return {copy};
}

constexpr Writes kWritesSelf{.arguments = "self", .returns = "self"};

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      scatter_update(Tensor self, Tensor indices, Tensor updates, int axis) -> Tensor)",
                  in_a_copy<scatter_update>);
  define_operator(library, R"(
      scatter_update_(Tensor(a!) self, Tensor indices, Tensor updates, int axis) -> Tensor(a!))",
                  in_place<scatter_update>, kWritesSelf);
  define_operator(library, R"(
      npu_scatter_nd_update(Tensor self, Tensor indices, Tensor updates) -> Tensor)",
                  in_a_copy<scatter_nd_update>);
  define_operator(library, R"(
      npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) -> Tensor(a!))",
                  in_place<scatter_nd_update>, kWritesSelf);
  define_operator(library, R"(
      npu_quant_scatter(Tensor self, Tensor indices, Tensor updates, Tensor quant_scales,
          Tensor? quant_zero_points=None, int axis=-2, int quant_axis=-1, str reduce='update',
          int? dst_type=None, str? round_mode='rint') -> Tensor)",
                  in_a_copy<quant_scatter>);
  define_operator(library, R"(
      npu_quant_scatter_(Tensor(a!) self, Tensor indices, Tensor updates, Tensor quant_scales,
          Tensor? quant_zero_points=None, int axis=-2, int quant_axis=-1, str reduce='update',
          int? dst_type=None, str? round_mode='rint') -> Tensor(a!))",
                  in_place<quant_scatter>, kWritesSelf);
}

}  // namespace npu
