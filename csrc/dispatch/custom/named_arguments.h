// The arguments of a fused operator, which its function reads by name:
//
//   constexpr Schema kSwiglu("npu_swiglu(Tensor self, int dim=-1) -> Tensor");
//
//   Results swiglu(Arguments<kSwiglu> a) {
//     const Tensor out = a.result(...);
//     a.launch(aclnn::SwiGlu, a.tensor("self"), a.integer("dim"), out);
//     return {out};
//   }
//
// A mistyped name does not compile. See Note [Checked names].
#pragma once

#include "csrc/dispatch/custom/operator_call.h"
#include "csrc/dispatch/custom/schema.h"

namespace npu {

// A value for an argument of the operator that is called.
template <const Schema& kCallee>
struct NamedValue {
  CheckedName<SchemaSet<kCallee>, kAnyArgument> name;
  IValue value;
};

// Calls an operator of torch.ops.npu. An argument that is not named takes the caller's argument of
// the same name, if there is one, and otherwise its default.
template <const Schema& kCallee>
Results call_operator(std::initializer_list<NamedValue<kCallee>> named,
                      const OperatorCall* caller = nullptr) {
  NestedCall nested(kCallee.name());
  for (const NamedValue<kCallee>& given : named) nested.set(given.name.text, given.value);
  return nested.run(caller);
}

// A function that serves several schemas lists them all. It may then use a name that only some of
// them have, which reads as None in the others, or alternatives such as "scale|softmax_scale".
// NamedArgument describes the accessors.
template <const Schema&... kSchemas>
class Arguments : public OperatorCall {
 public:
  using Schemas = SchemaSet<kSchemas...>;
  template <ArgumentTypes kAllowed = kAnyArgument>
  using Name = CheckedName<Schemas, kAllowed>;
  template <ArgumentTypes kAllowed>
  using NameWithDtype = CheckedName<Schemas, kAllowed, /*kNeedsDtype=*/true>;

  explicit Arguments(CallState& state) : OperatorCall(state) {}

  // A function may pass its arguments to one that serves at least the same schemas.
  template <const Schema&... kFewer>
  Arguments(Arguments<kFewer...> fewer) : OperatorCall(fewer) {
    static_assert((Schemas::template kContains<kFewer> && ...),
                  "The function that is called does not list all of its caller's schemas");
  }

  NamedArgument arg(Name<> name) const { return find(name.text); }
  const IValue& operator[](Name<> name) const { return find(name.text).value(); }
  bool has(Name<> name) const { return find(name.text).exists(); }
  bool given(Name<> name) const { return find(name.text).given(); }

  In tensor(Name<kTensorArgument> name) const { return find(name.text).tensor(); }
  c10::OptionalArrayRef<Tensor> tensors(Name<kTensorListArgument> name) const {
    return find(name.text).tensors();
  }
  at::OptionalIntArrayRef integers(Name<kIntListArgument> name) const {
    return find(name.text).integers();
  }
  int64_t integer(Name<kIntArgument> name, int64_t if_none = 0) const {
    return find(name.text).integer(if_none);
  }
  double real(Name<kFloatArgument> name, double if_none = 0) const {
    return find(name.text).real(if_none);
  }
  bool flag(Name<kBoolArgument> name, bool if_none = false) const {
    return find(name.text).flag(if_none);
  }
  std::string_view text(Name<kStringArgument> name, std::string_view if_none = "") const {
    return find(name.text).text(if_none);
  }
  int64_t choice(Name<kStringArgument> name,
                 std::initializer_list<std::string_view> choices) const {
    return find(name.text).choice(choices);
  }
  ScalarType dtype(Name<kIntArgument> name, ScalarType if_none) const {
    return find(name.text).dtype(if_none);
  }
  In check_rank(Name<kTensorArgument> name, int64_t least, int64_t most) const {
    return find(name.text).check_rank(least, most);
  }

  // The tensor or tensors, reinterpreted as the logical dtype that the argument NAME_dtype gives.
  Tensor typed(NameWithDtype<kTensorArgument> name) const { return find_typed(name.text); }
  std::vector<Tensor> typed_tensors(NameWithDtype<kTensorListArgument> name) const {
    return find_typed_tensors(name.text);
  }

  // Marks arguments as read. Use it for those that cannot change the outputs, such as performance
  // hints, and for those that are read only after a launch or not at all on meta tensors.
  void accept(std::initializer_list<Name<>> names) const {
    for (const Name<>& name : names) find(name.text).accept();
  }

  // The generator to draw seeds from: the argument `generator`, or nullopt for the default one.
  std::optional<at::Generator> generator() const {
    static_assert(Schemas::kAllRandom, "Declare the schema with Randomness::kSeeded");
    return find("generator").value().template toOptional<at::Generator>();
  }

  // See call_operator.
  template <const Schema& kCallee>
  Results call(std::initializer_list<NamedValue<kCallee>> named = {}) const {
    static_assert(Schemas::kAllRandom || !kCallee.is_random(),
                  "Only an operator that is declared random may call a random one");
    return call_operator<kCallee>(named, this);
  }
};

}  // namespace npu
