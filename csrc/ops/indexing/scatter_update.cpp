// Operators that scatter slices into a tensor such as a KV cache, in place or into a copy.
#include "abi/aclnn/indexing.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kScatterUpdate(R"(
    scatter_update(Tensor self, Tensor indices, Tensor updates, int axis) -> Tensor)");

constexpr Schema kScatterUpdateInPlace(R"(
    scatter_update_(Tensor(a!) self, Tensor indices, Tensor updates, int axis) -> Tensor(a!))");

void scatter_update(Arguments<kScatterUpdate, kScatterUpdateInPlace> a, In target) {
  a.launch(aclnn::InplaceScatterUpdate, target, a.tensor("indices"), a.tensor("updates"),
           a.integer("axis"));
}

constexpr Schema kScatterNdUpdate(R"(
    npu_scatter_nd_update(Tensor self, Tensor indices, Tensor updates) -> Tensor)");

constexpr Schema kScatterNdUpdateInPlace(R"(
    npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) -> Tensor(a!))");

void scatter_nd_update(Arguments<kScatterNdUpdate, kScatterNdUpdateInPlace> a, In target) {
  In indices = a.tensor("indices");
  In updates = a.tensor("updates");
  if (a.is_meta() || target.is_contiguous())
    return a.launch(aclnn::ScatterNdUpdate, target, indices, updates);
  // CANN updates a strided tensor only if its slices are contiguous.
  if (try_launch<Launch::kExactly>(aclnn::ScatterNdUpdate, target, indices, updates)) return;
  const Tensor dense = target.contiguous();
  a.launch(aclnn::ScatterNdUpdate, dense, indices, updates);
  target.copy_(dense);
}

constexpr Schema kQuantScatter(R"(
    npu_quant_scatter(Tensor self, Tensor indices, Tensor updates, Tensor quant_scales,
        Tensor? quant_zero_points=None, int axis=-2, int quant_axis=-1, str reduce='update',
        int? dst_type=None, str? round_mode='rint') -> Tensor)");

constexpr Schema kQuantScatterInPlace(R"(
    npu_quant_scatter_(Tensor(a!) self, Tensor indices, Tensor updates, Tensor quant_scales,
        Tensor? quant_zero_points=None, int axis=-2, int quant_axis=-1, str reduce='update',
        int? dst_type=None, str? round_mode='rint') -> Tensor(a!))");

void quant_scatter(Arguments<kQuantScatter, kQuantScatterInPlace> a, In target) {
  constexpr int64_t kUpdate = 1;
  a.choice("reduce", {"update"});
  const ScalarType logical_dtype = a.dtype("dst_type", target.scalar_type());
  a.check(target.itemsize() == 1 && c10::elementSize(logical_dtype) == 1 &&
              packing_factor(logical_dtype) == 1,
          "self and dst_type must be of 8 bits");
  const auto run = [&](auto& entry, auto... rounding) {
    a.launch(entry, reinterpreted(target, logical_dtype), a.tensor("indices"), a.tensor("updates"),
             a.tensor("quant_scales"), a.tensor("quant_zero_points"), a.integer("axis"),
             a.integer("quant_axis"), kUpdate, rounding...);
  };
  const std::string_view rounding = a.text("round_mode", "rint");
  if (logical_dtype == at::kChar && rounding == "rint") return run(aclnn::InplaceQuantScatter);
  run(aclnn::InplaceQuantScatterV2, rounding);
}

template <const Schema& kSchema, auto kScatter>
Results in_place(Arguments<kSchema> a) {
  kScatter(a, a.tensor("self"));
  return {};
}

template <const Schema& kSchema, auto kScatter>
Results out_of_place(Arguments<kSchema> a) {
  const Tensor copy = a.result_like(a.tensor("self"));
  if (!a.is_meta()) copy.copy_(a.tensor("self"));
  kScatter(a, copy);
  return {copy};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kScatterUpdate, out_of_place<kScatterUpdate, scatter_update>>(library);
  define_operator<kScatterUpdateInPlace, in_place<kScatterUpdateInPlace, scatter_update>>(
      library, {.writes = {"self"}});
  define_operator<kScatterNdUpdate, out_of_place<kScatterNdUpdate, scatter_nd_update>>(library);
  define_operator<kScatterNdUpdateInPlace, in_place<kScatterNdUpdateInPlace, scatter_nd_update>>(
      library, {.writes = {"self"}});
  define_operator<kQuantScatter, out_of_place<kQuantScatter, quant_scatter>>(library);
  define_operator<kQuantScatterInPlace, in_place<kQuantScatterInPlace, quant_scatter>>(
      library, {.writes = {"self"}});
}

}  // namespace npu
