// test_operator_declarations.py compiles this file, with USE defined as one more statement.
#include "csrc/dispatch/custom/schema.h"

namespace npu {

constexpr Schema kNorm(R"(
    norm(Tensor(a!) x, Tensor? gamma, *, int[2] dims=[0,1], str mode="a),b", float eps=1e-6,
        int? x_dtype=None) -> (Tensor, Tensor))");
constexpr Schema kNormV2("norm.v2(Tensor x, float epsilon) -> Tensor");

static_assert(kNormV2.name() == "norm.v2");
static_assert(kNorm.output_count() == 2 && kNormV2.output_count() == 1);
static_assert(Schema("update(Tensor(a!) x, int n) -> ()").output_count() == 0);

// These take names in the same types as Arguments and Derivative do.
using Norm = SchemaSet<kNorm>;
void tensor(CheckedName<Norm, kTensorArgument> name);
void real(CheckedName<Norm, kFloatArgument> name);
void real_of_either(CheckedName<SchemaSet<kNorm, kNormV2>, kFloatArgument> name);
void typed(CheckedName<Norm, kTensorArgument, /*kNeedsDtype=*/true> name);
void wrt(TensorNames<Norm> names);
void saved(std::initializer_list<CheckedTensor<Norm>> tensors);

void use_names() {
  tensor("gamma");
  real("eps");
  real_of_either("eps|epsilon");
  typed("x");
  wrt({"x", "gamma"});
  saved({"gamma", 0, 1});
  [[maybe_unused]] constexpr Schema kDraw(Randomness::kSeeded, "draw(Generator? g) -> Tensor");
#ifdef USE
  USE;
#endif
}

}  // namespace npu
