// Pointwise operators of three operands, and selection by a mask.
#include <ATen/ExpandUtils.h>

#include "abi/aclnn/pointwise.h"
#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/scalars.h"

namespace npu {
namespace {

struct WhereMeta : at::TensorIteratorBase {
  void meta(In condition, In self, In other) {
    TORCH_CHECK(condition.scalar_type() == at::kBool || condition.scalar_type() == at::kByte,
                "where expected condition to be a boolean tensor, but got a tensor with dtype ",
                condition.scalar_type());
    const ScalarType dtype = at::result_type(self, other);
    In out = maybe_get_output();
    TORCH_CHECK(!out.defined() || out.scalar_type() == dtype, "Expected out type to be ", dtype,
                " but got ", out.scalar_type());
    In on_device_operand = is_npu(condition) ? condition
                           : is_npu(self)    ? self
                           : is_npu(other)   ? other
                                             : out;
    build(at::TensorIteratorConfig()
              .add_output(out)
              .add_const_input(condition)
              .add_const_input(self)
              .add_const_input(other)
              .check_all_same_dtype(false)
              .check_all_same_device(false)
              .declare_static_dtype_and_device(dtype, on_device_operand.device()));
  }
};

void where(In condition, In self, In other, Out out) {
  launch_elementwise<Launch::kMoving>(aclnn::SWhere, condition, as_dtype(self, out.scalar_type()),
                                      as_dtype(other, out.scalar_type()), out);
}

void check_mask(In self, In mask) {
  TORCH_CHECK(mask.scalar_type() == at::kBool,
              "masked_fill_ only supports boolean masks, but got mask with dtype ", mask.dtype());
  if (!at::is_expandable_to(mask.sizes(), self.sizes())) mask.expand_as(self);  // throws
}

// CANN's masked fill takes fewer dtypes than its `where`, which serves for the others.
Tensor& masked_fill_scalar(Tensor& self, In mask, const Scalar& value) {
  const Scalar fitted = fit(value, self.scalar_type());
  check_mask(self, mask);
  if (try_launch(aclnn::InplaceMaskedFillScalar, self, mask, fitted)) return self;
  return at::where_out(self, mask, on_device(fitted, self.scalar_type(), self.device().index()),
                       self);
}

Tensor& masked_fill_tensor(Tensor& self, In mask, In value) {
  TORCH_CHECK(value.dim() == 0,
              "masked_fill_ only supports a 0-dimensional value tensor, but got tensor with ",
              value.dim(), " dimension(s).");
  if (value.is_cpu()) return masked_fill_scalar(self, mask, value_of(value));
  check_mask(self, mask);
  const auto fitted = as_dtype(value, self.scalar_type());
  if (try_launch(aclnn::InplaceMaskedFillTensor, self, mask, fitted)) return self;
  return at::where_out(self, mask, *fitted, self);
}

// A bound that the dtype cannot hold raises at the call, and is not left to fail in the kernel.
void clamp(Iterator iterator, In self, const std::optional<Scalar>& low,
           const std::optional<Scalar>& high, Out out) {
  // As on the CPU, NaN as either bound gives NaN, whatever the other one is.
  for (const auto& bound : {low, high}) {
    if (bound && bound->isFloatingPoint() && std::isnan(bound->toDouble()))
      return void(out.fill_(NAN));
  }
  for (const auto& bound : {low, high}) {
    if (bound) fit(*bound, iterator.common_dtype());
  }
  launch_elementwise(aclnn::Clamp, promoted(iterator, self), low, high, out);
}

// For an entry that rounds its scalar, the last operand, to the dtype of its tensors. If the scalar
// would overflow or underflow there, the operator runs in float32 instead.
template <auto& kEntry, auto kOperator>
struct WithScalarWeight {
  template <class... Arguments>
  void operator()(Iterator iterator, const Arguments&... arguments) const {
    if (leaves_normal_range(std::get<const Scalar&>(std::tie(arguments...)),
                            iterator.common_dtype())) {
      Formula<kOperator>()(iterator, arguments...);
    } else {
      Pointwise<kEntry>()(iterator, arguments...);
    }
  }
};

// Before the 950, CANN rounds the quotient and the product to float16, where they may overflow.
void add_quotient(Iterator iterator, In self, In first, In second, const Scalar& value, Out out) {
  if (iterator.common_dtype() == at::kHalf && !chip().is_950)
    return Formula<at::addcdiv>()(iterator, self, first, second, value, out);
  WithScalarWeight<aclnn::Addcdiv, at::addcdiv>()(iterator, self, first, second, value, out);
}

Tensor lerp(In self, In end, const Scalar& weight) { return at::lerp(self, end, weight); }

// Above one half, the share of `self` is 1 - weight. Rounding the weight to 16 bits could change
// that share entirely: 0.999 becomes 1 in bfloat16.
void lerp_by_scalar(Iterator iterator, In self, In end, const Scalar& weight, Out out) {
  const ScalarType dtype = iterator.common_dtype();
  if (is_16_bit_float(dtype) && !chip().is_950 && weight.toDouble() > 0.5 &&
      converted(weight, dtype).toDouble() != weight.toDouble())
    return Formula<lerp>()(iterator, self, end, weight, out);
  WithScalarWeight<aclnn::Lerps, lerp>()(iterator, self, end, weight, out);
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<meta::structured_addcmul>("addcmul",
                                              WithScalarWeight<aclnn::Addcmul, at::addcmul>());
  define_structured<meta::structured_addcdiv>("addcdiv", Body<add_quotient>());
  define_structured<meta::structured_lerp_Tensor>("lerp.Tensor", Pointwise<aclnn::Lerp>());
  define_structured<meta::structured_lerp_Scalar>("lerp.Scalar", Body<lerp_by_scalar>());

  define_structured<meta::structured_clamp>("clamp", Body<clamp>());
  define_structured<meta::structured_clamp_Tensor>("clamp.Tensor", Pointwise<aclnn::ClampTensor>());
  define_structured<meta::structured_clamp_min_Tensor>("clamp_min.Tensor",
                                                       Pointwise<aclnn::Maximum>());
  define_structured<meta::structured_clamp_max_Tensor>("clamp_max.Tensor",
                                                       Pointwise<aclnn::Minimum>());
  define_structured<meta::structured_clamp_min>(
      "clamp_min", [](Iterator iterator, In self, const Scalar& low, Out out) {
        clamp(iterator, self, low, std::nullopt, out);
      });
  define_structured<meta::structured_clamp_max>(
      "clamp_max", [](Iterator iterator, In self, const Scalar& high, Out out) {
        clamp(iterator, self, std::nullopt, high, out);
      });

  define_structured<WhereMeta>("where.self", Body<where>());
  define("masked_fill_.Scalar", masked_fill_scalar);
  define("masked_fill_.Tensor", masked_fill_tensor);
}

}  // namespace npu
