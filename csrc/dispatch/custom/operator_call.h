// One call of a fused operator: its arguments, the allocation of its outputs, and its launches.
// named_arguments.h adds access to the arguments by checked names.
//
// Note [No argument is ignored]
// An argument that the operator has not read when it launches or returns must have its default
// value. Otherwise the call fails and names it.
//
// Note [One function for values and shapes]
// An operator's function is also its meta kernel: on meta tensors result() allocates nothing and
// launch() does nothing. So it must compute the shapes of its outputs from symbolic sizes.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <list>

#include "csrc/launch/launch.h"

namespace npu {

using c10::IValue;
using c10::SymInt;
using Results = std::vector<IValue>;
using Shape = at::SymDimVector;

// What a kernel keeps for the duration of one call.
struct CallState {
  CallState(const c10::FunctionSchema& schema, c10::ArrayRef<IValue> values);

  const c10::FunctionSchema& schema;
  c10::ArrayRef<IValue> values;
  c10::Device device = kNpu;
  uint64_t read = 0;  // one bit for each argument
  // These own the lists that were returned as views.
  std::list<std::vector<Tensor>> tensor_lists;
  std::list<std::vector<int64_t>> integer_lists;
};

class NamedArgument;

// A handle to a CallState, which is passed by value.
class OperatorCall {
 public:
  explicit OperatorCall(CallState& state) : state_(&state) {}

  bool is_meta() const { return state_->device.is_meta(); }
  std::string_view operator_name() const;

  // These allocate an output.
  Tensor result(c10::SymIntArrayRef shape, ScalarType dtype) const;
  Tensor result_like(In model, std::optional<ScalarType> dtype = std::nullopt) const {
    return result(model.sym_sizes(), dtype.value_or(model.scalar_type()));
  }
  // Has room for elements of this shape and logical dtype, packed along the last dimension. Pass it
  // to a launch through reinterpreted().
  Tensor quantized_result(c10::SymIntArrayRef shape, ScalarType logical_dtype) const;
  // An empty tensor, for an output that this call does not compute.
  Tensor no_result(ScalarType dtype = at::kFloat) const { return result({SymInt(0)}, dtype); }

  template <Launch kHow = Launch::kExactly, class... Parameters>
  void launch(aclnn::Entry<void(Parameters...)>& entry,
              std::type_identity_t<Passed<Parameters>>... arguments) const {
    refuse_unread();
    if (!is_meta()) npu::launch<kHow>(entry, arguments...);
  }

  template <class... Parts>
  void check(bool condition, const Parts&... reason) const {
    TORCH_CHECK(condition, operator_name(), ": ", reason...);
  }

  // See Note [No argument is ignored].
  void refuse_unread() const;

 protected:
  // Finds the first of the alternatives in `name` that the schema has, with the suffix appended.
  NamedArgument find(std::string_view name, std::string_view suffix = "") const;

  // See Arguments::typed and Arguments::typed_tensors.
  Tensor find_typed(std::string_view name) const;
  std::vector<Tensor> find_typed_tensors(std::string_view name) const;

 private:
  friend class NamedArgument;
  friend class NestedCall;

  CallState* state_;
};

// One argument of a call. A helper that works on whichever argument its caller chooses takes one of
// these. If the schema of this call lacks the argument, it reads as None.
class NamedArgument {
 public:
  std::string_view name() const { return name_; }
  OperatorCall call() const { return call_; }
  size_t position() const { return position_; }

  // These two do not count as reading the argument.
  bool exists() const { return position_ < call_.state_->values.size(); }
  bool given() const;  // false for None, an undefined tensor and an empty list

  // Marks the argument as read. See Arguments::accept.
  void accept() const { value(); }

  const IValue& value() const;
  In tensor() const;  // undefined for None
  c10::OptionalArrayRef<Tensor> tensors() const;
  at::OptionalIntArrayRef integers() const;
  int64_t integer(int64_t if_none = 0) const;
  double real(double if_none = 0) const;
  bool flag(bool if_none = false) const;
  std::string_view text(std::string_view if_none = "") const;

  // The index of a string among the choices. None counts as the first choice.
  int64_t choice(std::initializer_list<std::string_view> choices) const;

  // A dtype of PyTorch or of torch_npu, such as torch_npu.int4. See logical_dtypes.h.
  ScalarType dtype(ScalarType if_none) const;

  // Returns the tensor, which must be None or have from `least` to `most` dimensions.
  In check_rank(int64_t least, int64_t most) const;

  // The message is the operator's name, the argument's name and then the reason.
  template <class... Parts>
  void check(bool condition, const Parts&... reason) const {
    call_.check(condition, name_, reason...);
  }

 private:
  friend class OperatorCall;

  NamedArgument(OperatorCall call, std::string_view name, size_t position)
      : call_(call), name_(name), position_(position) {}

  OperatorCall call_;
  std::string_view name_;
  size_t position_;
};

// Looks up an operator of torch.ops.npu by a name such as "npu_apply_adam_w.out".
c10::OperatorHandle operator_handle(std::string_view name);

// Assembles a call of an operator of torch.ops.npu. Use it through Arguments::call.
class NestedCall {
 public:
  explicit NestedCall(std::string_view name);

  void set(std::string_view name, const IValue& value);

  // An argument that was not set takes the caller's argument of the same name, if there is one, and
  // otherwise its default.
  Results run(const OperatorCall* caller);

 private:
  c10::OperatorHandle op_;
  Results stack_;
  uint64_t set_ = 0;  // one bit for each argument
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

// The product of all sizes but the last.
SymInt row_count(In tensor);

// Rounds up.
inline SymInt blocks_in(const SymInt& size, int64_t block) { return (size + (block - 1)) / block; }

}  // namespace npu
