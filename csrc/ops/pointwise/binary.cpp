// Pointwise operators of two operands: comparisons, bitwise and logical operators, and others.
#include "abi/aclnn/pointwise.h"

#include <ATen/ExpandUtils.h>

#include "csrc/launch/alias.h"
#include "csrc/ops/pointwise/binary.h"

#define BINARY(meta_name, name, ...) \
  define_structured<at::meta::structured_##meta_name>(name, __VA_ARGS__())

#define COMPARISON(name, entry)                                                               \
  BINARY(name##_Tensor, #name ".Tensor", Binary<aclnn::entry##Tensor, aclnn::entry##Scalar>); \
  BINARY(name##_Scalar, #name ".Scalar", WithScalar<aclnn::entry##Scalar>)

namespace npu {
namespace {

// CANN takes float64 values as equal if they differ by at most 1e-9 of the larger, so that an
// infinity equals every finite number, but not itself. Its ordering comparisons are exact.
template <bool kEqual, class General>
struct Equality {
  template <class Other>
  void operator()(Iterator iterator, In self, const Other& other, Out out) const {
    if (iterator.common_dtype() != at::kDouble || (kEqual && chip().is_950))
      return General()(iterator, self, other, out);
    const Tensor is_equal = self.le(other).logical_and_(self.ge(other));
    out.copy_(kEqual ? is_equal : is_equal.logical_not_());
  }
};

// On the 950, some entries need one format for all tensors, and the format follows from the rank.
Tensor with_rank_of(In out, In operand) {
  if (!chip().is_950 || operand.dim() == out.dim()) return operand;
  Tensor raised = is_npu(operand)
                      ? operand
                      : on_device(value_of(operand), operand.scalar_type(), out.device().index());
  while (raised.dim() < out.dim()) raised = raised.unsqueeze(0);
  return raised;
}

template <auto& kEntry>
struct OfOneRank {
  void operator()(Iterator iterator, In self, In other, Out out) const {
    launch_elementwise(kEntry, with_rank_of(out, *promoted(iterator, self)),
                       with_rank_of(out, *promoted(iterator, other)), out);
  }
};

struct LogicalMeta : at::TensorIteratorBase {
  void meta(In self, In other) { build_borrowing_comparison_op(maybe_get_output(), self, other); }
};

bool equal(In self, In other) {
  return self.sizes() == other.sizes() && (self.numel() == 0 || (self == other).all().item<bool>());
}

Tensor fmax(In a, In b) { return at::where((a > b) | b.isnan(), a, b); }
Tensor fmin(In a, In b) { return at::where((a < b) | b.isnan(), a, b); }

Tensor copy_sign(In magnitude, In sign) {
  return at::where(sign.signbit(), -magnitude.abs(), magnitude.abs());
}

// The operands are scaled so that their squares neither overflow nor underflow.
Tensor hypotenuse(In a, In b) {
  const Tensor longer = at::maximum(a.abs(), b.abs());
  const Tensor ratio = at::minimum(a.abs(), b.abs()).div_(longer).masked_fill_(longer == 0, 0);
  return (longer * (ratio.square() + 1).sqrt_()).masked_fill_(a.isinf() | b.isinf(), INFINITY);
}

// Floats of one sign are ordered like their bit patterns, so the next float is one integer step
// away.
void next_after(Iterator iterator, In self, In other, Out out) {
  const auto exactly = [&](In tensor) { return tensor.to(out.device(), iterator.common_dtype()); };
  const Tensor from = exactly(self).expand_as(out);
  const Tensor to = exactly(other).expand_as(out);
  const Tensor start = as_integers(at::where(from == 0, at::copysign(from, to), from));
  const Tensor outwards = (from == 0) | ((to > from) == (from > 0));
  const Tensor next = at::where(outwards, start + 1, start - 1).view(from.scalar_type());
  out.copy_(at::where(from == to, to, next).masked_fill_(from.isnan() | to.isnan(), NAN));
}

struct ComplexMeta : at::TensorIteratorBase {
  void meta(In first, In second) {
    TORCH_CHECK(first.is_floating_point() && first.scalar_type() != at::kBFloat16,
                "Expected both inputs to be Half, Float or Double tensors but got ",
                first.scalar_type(), " and ", second.scalar_type());
    TORCH_CHECK(first.dtype() == second.dtype(), "Expected object of scalar type ",
                first.scalar_type(), " but got scalar type ", second.scalar_type(),
                " for second argument");
    In out = maybe_get_output();
    const ScalarType dtype = c10::toComplexType(first.scalar_type());
    TORCH_CHECK(!out.defined() || out.scalar_type() == dtype, "Expected object of scalar type ",
                dtype, " but got scalar type ", out.scalar_type(), " for argument 'out'");
    build(at::TensorIteratorConfig()
              .add_output(out)
              .add_const_input(first)
              .add_const_input(second)
              .check_all_same_dtype(false)
              .allow_cpu_scalars(true)
              .declare_static_dtype(dtype));
  }
};

// The 310P has no kernel for complex32.
void make_complex(In real, In imaginary, Out out) {
  if (try_launch<Launch::kExactly>(aclnn::Complex, with_rank_of(out, real),
                                   with_rank_of(out, imaginary), out))
    return;
  at::real(out).copy_(real);
  at::imag(out).copy_(imaginary);
}

void polar(In length, In angle, Out out) {
  if (!try_launch(aclnn::Polar, with_rank_of(out, length), with_rank_of(out, angle), out))
    out.copy_(at::complex(length * angle.cos(), length * angle.sin()));
}

template <class Other>
void define_shifts(const std::string& overload) {
  define(
      "__lshift__." + overload,
      +[](In self, Other by) { return at::bitwise_left_shift(self, by); });
  define(
      "__rshift__." + overload,
      +[](In self, Other by) { return at::bitwise_right_shift(self, by); });
  define(
      "__ilshift__." + overload,
      +[](Tensor& self, Other by) -> Tensor& { return self.bitwise_left_shift_(by); });
  define(
      "__irshift__." + overload,
      +[](Tensor& self, Other by) -> Tensor& { return self.bitwise_right_shift_(by); });
}

// CANN clamps a shift's count to the dtype's width minus one, and a negative count to 0. PyTorch
// shifts every bit out in both cases. So this gives zero wherever the count is out of that range.
Tensor zero_if_shifted_out(In self, In count) {
  const Tensor is_valid =
      (count >= 0).logical_and_(count < static_cast<int64_t>(8 * count.itemsize()));
  if (is_npu(count)) return at::where(is_valid, self, 0);
  return value_of(is_valid).toBool() ? self : at::zeros_like(self);
}

void check_shifted_dtype(const char* name, ScalarType dtype) {
  TORCH_CHECK_NOT_IMPLEMENTED(c10::isIntegralType(dtype, /*includeBool=*/false), '"', name,
                              "\" not implemented for ", dtype);
}

void shift_left(Iterator iterator, In self, In other, Out out) {
  check_shifted_dtype("lshift", iterator.common_dtype());
  const Tensor count = *promoted(iterator, other);
  Binary<aclnn::LeftShift, aclnn::LeftShifts>()(
      iterator, zero_if_shifted_out(*promoted(iterator, self), count), count, out);
}

void shift_right(Iterator iterator, In self, In other, Out out) {
  const ScalarType dtype = iterator.common_dtype();
  check_shifted_dtype("rshift", dtype);
  Tensor bits = *promoted(iterator, self);
  Tensor count = *promoted(iterator, other);
  if (c10::isSignedType(dtype)) {
    count = at::where(count < 0, 63, count);  // This leaves only copies of the sign bit.
  } else {
    bits = zero_if_shifted_out(bits, count);
  }
  // CANN 8.5 does not broadcast the first operand.
  if (bits.sizes() != out.sizes()) {
    bits = (is_npu(bits) ? bits : on_device(value_of(bits), dtype, out.device().index()))
               .expand_as(out);
  }
  launch_elementwise(aclnn::RightShift, bits, count, out);
}

}  // namespace

ATEN_KERNELS {
  BINARY(maximum, "maximum", Pointwise<aclnn::Maximum>);
  BINARY(minimum, "minimum", Pointwise<aclnn::Minimum>);
  BINARY(bitwise_and_Tensor, "bitwise_and.Tensor",
         Binary<aclnn::BitwiseAndTensor, aclnn::BitwiseAndScalar>);
  BINARY(bitwise_or_Tensor, "bitwise_or.Tensor",
         Binary<aclnn::BitwiseOrTensor, aclnn::BitwiseOrScalar>);
  BINARY(bitwise_xor_Tensor, "bitwise_xor.Tensor",
         Binary<aclnn::BitwiseXorTensor, aclnn::BitwiseXorScalar>);

  BINARY(eq_Tensor, "eq.Tensor", Equality<true, Binary<aclnn::EqTensor, aclnn::EqScalar>>);
  BINARY(eq_Scalar, "eq.Scalar", Equality<true, WithScalar<aclnn::EqScalar>>);
  BINARY(ne_Tensor, "ne.Tensor", Equality<false, Binary<aclnn::NeTensor, aclnn::NeScalar>>);
  BINARY(ne_Scalar, "ne.Scalar", Equality<false, WithScalar<aclnn::NeScalar>>);
  COMPARISON(lt, Lt);
  COMPARISON(le, Le);
  COMPARISON(gt, Gt);
  COMPARISON(ge, Ge);

  define_structured<LogicalMeta>("logical_and", Pointwise<aclnn::LogicalAnd>());
  define_structured<LogicalMeta>("logical_or", Pointwise<aclnn::LogicalOr>());
  define_structured<LogicalMeta>("logical_xor", Pointwise<aclnn::LogicalXor>());
  define("equal", equal);

  BINARY(atan2, "atan2", Pointwise<aclnn::Atan2>);
  BINARY(gcd, "gcd", Pointwise<aclnn::Gcd>);
  BINARY(logaddexp, "logaddexp", FloatsOnly<OfOneRank<aclnn::LogAddExp>>);
  BINARY(logaddexp2, "logaddexp2", FloatsOnly<OfOneRank<aclnn::LogAddExp2>>);
  BINARY(xlogy_Tensor, Names("xlogy.Tensor", "OutTensor"), Pointwise<aclnn::XLogYTensor>);
  BINARY(bitwise_left_shift_Tensor, "bitwise_left_shift.Tensor", Body<shift_left>);
  BINARY(bitwise_right_shift_Tensor, "bitwise_right_shift.Tensor", Body<shift_right>);
  define_shifts<In>("Tensor");
  define_shifts<const Scalar&>("Scalar");

  BINARY(fmax, "fmax", Formula<fmax>);
  BINARY(fmin, "fmin", Formula<fmin>);
  BINARY(copysign_Tensor, "copysign.Tensor", Formula<copy_sign>);
  BINARY(hypot, "hypot", FloatsOnly<Formula<hypotenuse>>);
  BINARY(nextafter, "nextafter", FloatsOnly<Body<next_after>>);
  define_structured<ComplexMeta>("complex", Body<make_complex>());
  define_structured<ComplexMeta>("polar", Body<polar>());
  define(
      "_add_relu.Tensor", +[](In self, In other, const Scalar& alpha) {
        // The entry would convert alpha to float32 for integers too.
        if (is_npu(self) && self.is_floating_point() && self.dtype() == other.dtype() &&
            !is_mistaken_for(1, alpha)) {
          Tensor sum = empty_on(self, at::infer_size(self.sizes(), other.sizes()));
          if (try_launch(aclnn::AddRelu, self, other, alpha, sum)) return sum;
        }
        return self.add(other, alpha).relu_();
      });
}

}  // namespace npu
