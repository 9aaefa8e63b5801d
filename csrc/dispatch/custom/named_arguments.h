// The arguments of a torch_npu operator, which it reads by name:
//
//   Results swiglu(Arguments& a) {
//     const Tensor out = a.result(halved(a.tensor("self"), a.integer("dim")), ...);
//     a.launch(aclnn::SwiGlu, a.tensor("self"), a.integer("dim"), out);
//     return {out};
//   }
//
// Note [No argument is ignored]
// An argument that the operator has not read when it launches or returns must have its default
// value. Otherwise the call fails and names it.
//
// Note [One function for values and shapes]
// The same function is the meta kernel: on meta tensors result() allocates nothing and launch()
// does nothing. So it must work out the shapes of its results from symbolic sizes.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <list>
#include <numeric>

#include "csrc/launch/launch.h"

namespace npu {

using c10::IValue;
using c10::SymInt;
using Results = std::vector<IValue>;
using Shape = at::SymDimVector;

// A name may list alternatives, as "scale|softmax_scale", for a function that serves several
// schemas. An argument that the schema lacks reads as None.
class Arguments {
 public:
  using Named = std::initializer_list<std::pair<std::string_view, IValue>>;

  Arguments(const c10::FunctionSchema& schema, c10::ArrayRef<IValue> values);

  const IValue& operator[](std::string_view name);
  bool has(std::string_view name) const { return position_of(name) < values_.size(); }
  bool given(std::string_view name);

  In tensor(std::string_view name);  // undefined for None
  c10::OptionalArrayRef<Tensor> tensors(std::string_view name);
  at::OptionalIntArrayRef integers(std::string_view name);
  int64_t integer(std::string_view name, int64_t if_none = 0);
  double real(std::string_view name, double if_none = 0);
  bool flag(std::string_view name, bool if_none = false);
  std::string_view text(std::string_view name, std::string_view if_none = "");

  // The place of a text among the choices. None counts as the first.
  int64_t choice(std::string_view name, std::initializer_list<std::string_view> choices);

  // One of PyTorch's dtypes or of torch_npu's, such as torch_npu.int4. See labels.h.
  ScalarType dtype(std::string_view name, ScalarType if_none);

  // The tensor, labelled with the dtype that the argument `name`_dtype gives.
  Tensor typed(std::string_view name);

  // For an argument that cannot change the result, such as a hint for speed.
  void accept(std::initializer_list<std::string_view> names);

  bool is_meta() const { return device_.is_meta(); }
  std::string_view operator_name() const;

  Tensor result(c10::SymIntArrayRef shape, ScalarType dtype) const;
  Tensor result_like(In model, std::optional<ScalarType> dtype = std::nullopt) const {
    return result(model.sym_sizes(), dtype.value_or(model.scalar_type()));
  }
  // Holds numbers of this shape and label, packed along the last dimension. Launch it labelled().
  Tensor quantized_result(c10::SymIntArrayRef shape, ScalarType label) const;
  Tensor no_result(ScalarType dtype = at::kFloat) const { return result({SymInt(0)}, dtype); }

  template <Launch kHow = Launch::kExactly, class... Parameters>
  void launch(aclnn::Entry<void(Parameters...)>& entry,
              std::type_identity_t<Passed<Parameters>>... arguments) const {
    refuse_unread();
    if (!is_meta()) npu::launch<kHow>(entry, arguments...);
  }

  // Calls another operator of torch.ops.npu. Each of its arguments comes from `named`, or else is
  // the one of that name here, or else has its default.
  Results call(std::string_view name, Named named = {});

  template <class... Parts>
  void check(bool condition, const Parts&... reason) const {
    TORCH_CHECK(condition, operator_name(), ": ", reason...);
  }
  void check_rank(std::string_view name, int64_t least, int64_t most);

  void refuse_unread() const;

 protected:
  size_t position_of(std::string_view name) const;

 private:
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<IValue> values_;
  c10::Device device_ = kNpu;
  uint64_t read_ = 0;
  std::list<std::vector<Tensor>> tensor_lists_;
  std::list<std::vector<int64_t>> integer_lists_;
};

inline Shape shape_of(In tensor) { return Shape(tensor.sym_sizes()); }

inline Shape with_size(In tensor, int64_t dim, SymInt size) {
  Shape shape = shape_of(tensor);
  shape[c10::maybe_wrap_dim(dim, tensor.dim(), /*wrap_scalar=*/false)] = std::move(size);
  return shape;
}

inline Shape without_dim(In tensor, int64_t dim) {
  Shape shape = shape_of(tensor);
  shape.erase(shape.begin() + c10::maybe_wrap_dim(dim, tensor.dim(), /*wrap_scalar=*/false));
  return shape;
}

inline SymInt rows_in(In x) {
  const Shape rows = without_dim(x, -1);
  return std::accumulate(rows.begin(), rows.end(), SymInt(1), std::multiplies<>());
}

inline SymInt blocks_in(const SymInt& size, int64_t block) { return (size + (block - 1)) / block; }

}  // namespace npu
