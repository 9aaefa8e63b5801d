// The bytecode for each pointwise aclnn entry that lazy fusion supports.
#include "csrc/fusion/translation.h"

#include <unordered_map>

#include "abi/aclnn/layout.h"
#include "abi/aclnn/pointwise.h"

namespace npu {
namespace {

using bytecode::Op;
using bytecode::Place;
using detail::Request;

bool is_float(ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16;
}

// A call's arguments, by position.
struct Operands {
  bool has(size_t position) const { return request.arguments[position].count > 0; }
  In tensor(size_t position) const { return request.arguments[position].items<Tensor>()[0]; }
  double scalar_value(size_t position) const {
    return request.arguments[position].items<Scalar>()[0].toDouble();
  }

  const Request& request;
};

struct Translation : Operands {
  Place operator()(Op op, Place a, Place b = 0, Place c = 0) const {
    return writer.append({op, {a, b, c}});
  }
  Place constant(double value) const {
    return writer.append({Op::kConstant, {}, std::bit_cast<uint32_t>(static_cast<float>(value))});
  }

  // Loads a tensor argument, or a scalar argument rounded to the dtype of the first tensor.
  Place operator[](size_t position) const {
    if (request.entry.kinds[position] == aclnn::Kind::kTensor) return writer.load(tensor(position));
    const auto value = static_cast<float>(scalar_value(position));
    const ScalarType dtype = tensor(0).scalar_type();
    if (dtype == at::kFloat) return constant(value);
    return constant(dtype == at::kHalf ? static_cast<float>(c10::Half(value))
                                       : static_cast<float>(c10::BFloat16(value)));
  }

  Place rounded(Place value, ScalarType dtype) const {
    if (!c10::isReducedFloatingType(dtype)) return value;
    return (*this)(dtype == at::kHalf ? Op::kRoundToHalf : Op::kRoundToBFloat16, value);
  }

  CodeWriter& writer;
};

using T = const Translation&;

struct Rule {
  Place (*write)(T);
  bool (*applies)(const Operands&) = nullptr;  // by default, if all tensors have one float dtype
};

bool have_one_float_dtype(const Operands& call, size_t first, size_t end) {
  for (size_t i = first; i < end; ++i) {
    if (call.request.entry.kinds[i] != aclnn::Kind::kTensor) continue;
    if (call.tensor(i).dtype() != call.tensor(first).dtype()) return false;
  }
  return is_float(call.tensor(first).scalar_type());
}

bool is_uniform(const Operands& call) {
  return have_one_float_dtype(call, 0, call.request.entry.kinds.size());
}

template <Op kOp>
constexpr Rule kUnary{[](T t) { return t(kOp, t[0]); }};

template <Op kOp>
constexpr Rule kBinary{[](T t) { return t(kOp, t[0], t[1]); }};

// Multiplication and division round their scalar where CANN's entries do. That is before the 950,
// with a float16 tensor, and for an integer divisor also with a bfloat16 tensor.
template <Op kOp>
constexpr Rule kScaling{[](T t) {
  const bool is_integer = !t.request.arguments[1].items<Scalar>()[0].isFloatingPoint();
  const bool rounds =
      !chip().is_950 && (t.tensor(0).dtype() == at::kHalf || (kOp == Op::kDiv && is_integer));
  return t(kOp, t[0], rounds ? t[1] : t.constant(t.scalar_value(1)));
}};

template <Op kOp, size_t kLeft = 0>
constexpr Rule kComparison{[](T t) { return t(kOp, t[kLeft], t[1 - kLeft]); },
                           [](const Operands& call) { return have_one_float_dtype(call, 0, 2); }};

template <int kSign, size_t kLeft = 0>
constexpr Rule kSum{[](T t) {
                      const Place left = t[kLeft];
                      const Place right = t[1 - kLeft];
                      if (t.scalar_value(2) == 1)
                        return t(kSign > 0 ? Op::kAdd : Op::kSub, left, right);
                      return t(Op::kAddProduct, left, right, t.constant(kSign * t.scalar_value(2)));
                    },
                    [](const Operands& call) {
                      return is_uniform(call) &&
                             (call.scalar_value(2) == 1 || call.tensor(0).dtype() == at::kFloat);
                    }};

// Restricts a rule to float32, for operators whose 16-bit kernels round intermediate values.
constexpr Rule in_float32(Rule rule) {
  return {rule.write, [](const Operands& call) {
            return is_uniform(call) && call.tensor(0).dtype() == at::kFloat;
          }};
}

Place clamp(T t) {
  const Place raised = t.has(1) ? t(Op::kMax, t[0], t[1]) : t[0];
  return t.has(2) ? t(Op::kMin, raised, t[2]) : raised;
}

// Only a converting copy is fused, since a copy within one dtype must keep every bit.
bool converts(const Operands& call) {
  const ScalarType from = call.tensor(1).scalar_type();
  const ScalarType to = call.tensor(0).scalar_type();
  return is_float(to) && from != to && (is_float(from) || from == at::kBool);
}

const Rule* rule_for(const aclnn::Declaration& entry) {
  static const auto& rules = *new std::unordered_map<const aclnn::Declaration*, Rule>{
      {&aclnn::Neg, kUnary<Op::kNeg>},
      {&aclnn::Abs, kUnary<Op::kAbs>},
      {&aclnn::Sqrt, kUnary<Op::kSqrt>},
      {&aclnn::Exp, kUnary<Op::kExp>},
      {&aclnn::Log, kUnary<Op::kLog>},
      {&aclnn::Sin, kUnary<Op::kSin>},
      {&aclnn::Cos, kUnary<Op::kCos>},
      {&aclnn::Tanh, kUnary<Op::kTanh>},
      {&aclnn::Erf, kUnary<Op::kErf>},
      {&aclnn::Sigmoid, kUnary<Op::kSigmoid>},
      {&aclnn::Silu, kUnary<Op::kSilu>},
      {&aclnn::GeluV2,
       {[](T t) { return t(t.request.arguments[1].word == 1 ? Op::kGeluTanh : Op::kGelu, t[0]); }}},
      {&aclnn::Relu, {[](T t) { return t(Op::kMax, t[0], t.constant(0)); }}},
      {&aclnn::Reciprocal, {[](T t) { return t(Op::kDiv, t.constant(1), t[0]); }}},
      {&aclnn::Rsqrt, in_float32(kUnary<Op::kRsqrt>)},
      {&aclnn::PowTensorScalar,
       {[](T t) { return t(Op::kMul, t[0], t[0]); },
        [](const Operands& call) { return is_uniform(call) && call.scalar_value(1) == 2; }}},
      {&aclnn::Add, kSum<1>},
      {&aclnn::Adds, kSum<1>},
      {&aclnn::Sub, kSum<-1>},
      {&aclnn::Subs, kSum<-1>},
      {&aclnn::Rsubs, kSum<-1, 1>},
      {&aclnn::Mul, kBinary<Op::kMul>},
      {&aclnn::Muls, kScaling<Op::kMul>},
      {&aclnn::Div, kBinary<Op::kDiv>},
      {&aclnn::Divs, kScaling<Op::kDiv>},
      {&aclnn::Maximum, kBinary<Op::kMax>},
      {&aclnn::Minimum, kBinary<Op::kMin>},
      {&aclnn::Clamp,
       {clamp,
        [](const Operands& call) { return is_uniform(call) && (call.has(1) || call.has(2)); }}},
      {&aclnn::EqTensor, kComparison<Op::kEq>},
      {&aclnn::EqScalar, kComparison<Op::kEq>},
      {&aclnn::NeTensor, kComparison<Op::kNe>},
      {&aclnn::NeScalar, kComparison<Op::kNe>},
      {&aclnn::LtTensor, kComparison<Op::kLt>},
      {&aclnn::LtScalar, kComparison<Op::kLt>},
      {&aclnn::LeTensor, kComparison<Op::kLe>},
      {&aclnn::LeScalar, kComparison<Op::kLe>},
      {&aclnn::GtTensor, kComparison<Op::kLt, 1>},
      {&aclnn::GtScalar, kComparison<Op::kLt, 1>},
      {&aclnn::GeTensor, kComparison<Op::kLe, 1>},
      {&aclnn::GeScalar, kComparison<Op::kLe, 1>},
      {&aclnn::SWhere,
       {[](T t) { return t(Op::kWhere, t[0], t[1], t[2]); },
        [](const Operands& call) {
          return call.tensor(0).dtype() == at::kBool && have_one_float_dtype(call, 1, 4);
        }}},
      {&aclnn::SiluBackward, kBinary<Op::kSiluBackward>},
      {&aclnn::TanhBackward, in_float32(kBinary<Op::kTanhBackward>)},
      {&aclnn::SigmoidBackward, in_float32(kBinary<Op::kSigmoidBackward>)},
      {&aclnn::ThresholdBackward, {[](T t) {
         return t(Op::kWhere, t(Op::kLe, t[1], t.constant(t.scalar_value(2))), t.constant(0), t[0]);
       }}},
      {&aclnn::InplaceCopy, {[](T t) { return t[1]; }, converts}},
  };
  const auto found = rules.find(&entry);
  return found != rules.end() ? &found->second : nullptr;
}

}  // namespace

bool can_translate(const Request& request) {
  const Rule* rule = rule_for(request.entry);
  if (rule == nullptr) return false;
  for (size_t i = 0; i < request.entry.kinds.size(); ++i) {
    const Argument& argument = request.arguments[i];
    if (request.entry.kinds[i] == aclnn::Kind::kTensor && argument.count == 0) return false;
    if (request.entry.kinds[i] != aclnn::Kind::kScalar || argument.count == 0) continue;
    // A scalar that may not fit the dtype is left to the ordinary kernel, with its errors and
    // rounding.
    const Scalar& scalar = argument.items<Scalar>()[0];
    if (scalar.isComplex() || !(std::abs(scalar.toDouble()) <= 65504)) return false;
  }
  return (rule->applies != nullptr ? rule->applies : is_uniform)({request});
}

Place translate(const Request& request, CodeWriter& writer) {
  const Translation translation{{request}, writer};
  In result = translation.tensor(std::countr_zero(request.entry.written.bits));
  return translation.rounded(rule_for(request.entry)->write(translation), result.scalar_type());
}

}  // namespace npu
