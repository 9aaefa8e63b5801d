// Encodes and decodes the 4-bit and 8-bit formats, and quantizes rows.
#include "emulator/numerics/low_precision.h"

#include <cmath>

#include "emulator/numerics/parallel.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vectorized.h"

namespace emu {
namespace {

bool is_4_bit(ScalarType dtype) {
  return dtype == kInt4 || dtype == kFloat4E2M1 || dtype == kFloat4E1M2;
}

bool is_narrow_float(ScalarType dtype) {
  return (c10::isFloat8Type(dtype) || c10::isBitsType(dtype)) && dtype != kInt4;
}

// A prefix after the sign says how many bits the exponent has; the others are the mantissa's.
float hifloat8_value(int code) {
  const int bits = code & 0x7f;
  const float sign = code > 0x7f ? -1 : 1;
  if (bits == 0) return code == 0 ? 0 : NAN;
  if (bits == 0x6f) return sign * INFINITY;
  if (bits < 8) return std::ldexp(sign, bits - 23);
  const int exponent_bits = bits >= 0x20 ? (bits >> 5) + 1 : bits >> 4;
  const int mantissa_bits = std::min(3, 5 - exponent_bits);
  int exponent = 0;
  if (exponent_bits > 0) {
    const int top = 1 << (exponent_bits - 1);  // the exponent's sign stands for its leading one
    const int field = bits >> mantissa_bits;
    exponent = ((field & top) != 0 ? -1 : 1) * (top | (field & (top - 1)));
  }
  const int mantissa = (1 << mantissa_bits) | (bits & ((1 << mantissa_bits) - 1));
  return std::ldexp(sign * static_cast<float>(mantissa), exponent - mantissa_bits);
}

float value_of(ScalarType dtype, int code) {
  constexpr std::array<float, 8> kE2M1{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const auto byte = static_cast<uint8_t>(code);
  const float sign = (code & 8) != 0 ? -1 : 1;
  if (dtype == kInt4) return static_cast<float>((code ^ 8) - 8);
  if (dtype == kFloat4E2M1) return sign * kE2M1[code & 7];
  if (dtype == kFloat4E1M2) return sign * static_cast<float>(code & 7) / 4;
  if (dtype == kHiFloat8) return hifloat8_value(code);
  if (dtype == at::kFloat8_e5m2) return std::bit_cast<c10::Float8_e5m2>(byte);
  if (dtype == at::kFloat8_e4m3fn) return std::bit_cast<c10::Float8_e4m3fn>(byte);
  return std::bit_cast<c10::Float8_e8m0fnu>(byte);
}

int count_codes(ScalarType dtype) { return is_4_bit(dtype) ? 16 : 256; }

enum class Rounding : uint8_t { kEven, kAway, kFloor, kCeil, kTrunc, kHybrid };

Rounding rounding_for(ScalarType dtype, std::string_view name) {
  constexpr std::array kNames{"rint", "round", "floor", "ceil", "trunc", "hybrid"};
  const auto* found = std::ranges::find(kNames, name);
  TORCH_CHECK(found != kNames.end() && (name != "hybrid" || dtype == kHiFloat8),
              "this result cannot be rounded as '", name, "'");
  // The card cannot round HiFloat8's ties to even.
  if (dtype == kHiFloat8 && name == "rint") return Rounding::kAway;
  return static_cast<Rounding>(found - kNames.begin());
}

// Finds the code of a float by a search among the format's finite values.
class Encoder {
 public:
  Encoder(ScalarType dtype, std::string_view rounding) : rounding_(rounding_for(dtype, rounding)) {
    for (int code = 0; code < count_codes(dtype); ++code) {
      const float value = value_of(dtype, code);
      if (std::isnan(value) && (nan_ == 0 || code == 0x7f)) nan_ = code;
      if (value == 0 && std::signbit(value)) {
        negative_zero_ = code;
      } else if (std::isfinite(value)) {
        sorted_values_.emplace_back(value, code);
      }
    }
    std::ranges::sort(sorted_values_);
  }

  float largest() const { return sorted_values_.back().first; }

  uint8_t operator()(float value) const {
    if (std::isnan(value)) return nan_;
    const float bounded = std::clamp(value, sorted_values_.front().first, largest());
    auto found = std::ranges::lower_bound(sorted_values_, bounded, {}, &CodedValue::first);
    if (found->first != bounded && rounds_down(bounded, found[-1], *found)) --found;
    return found->first == 0 && std::signbit(value) ? negative_zero_ : found->second;
  }

 private:
  using CodedValue = std::pair<float, uint8_t>;

  bool rounds_down(float value, const CodedValue& below, const CodedValue& above) const {
    if (rounding_ == Rounding::kFloor) return true;
    if (rounding_ == Rounding::kCeil) return false;
    if (rounding_ == Rounding::kTrunc) return value > 0;
    if (rounding_ == Rounding::kHybrid && (std::abs(value) < 0x1p-3F || std::abs(value) >= 16)) {
      // Rounding is stochastic where the format is coarse. The value's own lowest bits serve as the
      // random number.
      const float inner = value > 0 ? below.first : above.first;
      const float share = std::abs(value - inner) / (above.first - below.first);
      const auto threshold = static_cast<float>(std::bit_cast<uint32_t>(value) & 0x3fff);
      const bool grows = std::abs(value) >= 0x1p-23F && share * 0x4000 >= threshold;
      return grows == (value < 0);
    }
    const double excess = 2.0 * value - below.first - above.first;
    if (excess != 0) return excess < 0;
    return rounding_ == Rounding::kEven ? below.second % 2 == 0 : value < 0;
  }

  Rounding rounding_;
  std::vector<CodedValue> sorted_values_;
  uint8_t nan_ = 0;
  uint8_t negative_zero_ = 0;
};

Tensor float_codes(In values, ScalarType dtype, std::string_view rounding) {
  const Encoder encoder(dtype, rounding);
  const Tensor dense = values.to(at::kFloat).contiguous();
  Tensor codes = at::empty(dense.sizes(), at::kByte);
  parallel_for(dense.numel(), 4096, [&](int64_t first, int64_t last) {
    const auto* start = dense.const_data_ptr<float>();
    std::transform(start + first, start + last, codes.data_ptr<uint8_t>() + first,
                   std::cref(encoder));
  });
  return codes;
}

Tensor rounded(In values, Rounding rounding) {
  if (rounding == Rounding::kFloor) return values.floor();
  if (rounding == Rounding::kCeil) return values.ceil();
  if (rounding == Rounding::kTrunc) return values.trunc();
  if (rounding == Rounding::kEven) return values.round();
  return at::where(values.frac().abs() == 0.5, values.trunc() + values.sign(), values.round());
}

Tensor integer_codes(In values, ScalarType dtype, std::string_view rounding) {
  Tensor whole = rounded(values, rounding_for(dtype, rounding));
  if (dtype == at::kByte) return whole.nan_to_num_().clamp_(0, UINT8_MAX);
  if (dtype == at::kInt) return whole.to(at::kDouble).nan_to_num_().clamp_(INT32_MIN, INT32_MAX);
  if (dtype != at::kChar && dtype != kInt4) return whole;
  const float most = largest_of(dtype);
  return whole.nan_to_num_().clamp_(-most - 1, most).to(at::kChar);
}

// Quantizes one row symmetrically, and returns its scale.
VECTORIZED float quantize_row_to_int8(const float* values, int8_t* codes, int64_t count) {
  constexpr float kRounder = 12582912.0F;  // adding 1.5 * 2^23 leaves an integer in the low bits
  // Magnitudes compare as their bit patterns do, with NaN as the largest.
  int32_t top = 0;
#pragma omp simd reduction(max : top)
  for (int64_t i = 0; i < count; ++i) {
    const int32_t magnitude = std::bit_cast<int32_t>(values[i]) & INT32_MAX;
    top = magnitude > top ? magnitude : top;
  }
  const float scale = std::bit_cast<float>(top) / INT8_MAX;
  if (!std::isfinite(scale) || scale == 0) {
    std::fill_n(codes, count, 0);
    return scale;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const int32_t code =
        std::bit_cast<int32_t>(values[i] / scale + kRounder) - std::bit_cast<int32_t>(kRounder);
    codes[i] = static_cast<int8_t>(code > INT8_MAX ? INT8_MAX : code < INT8_MIN ? INT8_MIN : code);
  }
  return scale;
}

Tensor quantize_rows_to_int8(In result, In values) {
  at::DimVector shape(values.sizes());
  const int64_t width = std::exchange(shape.back(), 1);
  Tensor scales = at::empty(shape, at::kFloat);
  const RowReader reader(values);
  auto* codes = result.data_ptr<int8_t>();
  auto* found = scales.data_ptr<float>();
  for_each_row<1>(scales.numel(), width, [&](int64_t row, const auto& buffers) {
    found[row] = quantize_row_to_int8(reader.read(row, buffers[0]), codes + row * width, width);
  });
  return scales;
}

// Transposes `pairs` if `model` is packed along its second-to-last dimension. That puts the packed
// dimension last, and a second call restores it.
Tensor untransposed(In pairs, In model) {
  const bool transposed = std::cmp_not_equal(packed_dimension(model.strides()), model.dim() - 1);
  return transposed ? pairs.mT() : pairs;
}

}  // namespace

Tensor decoded(In tensor) {
  if (!tensor.defined()) return tensor;
  const ScalarType dtype = tensor.scalar_type();
  if (!c10::isBitsType(dtype) && !c10::isFloat8Type(dtype)) return converted(tensor, at::kFloat);
  Tensor table = at::empty({count_codes(dtype)}, at::kFloat);
  for (int code = 0; code < table.numel(); ++code)
    table.data_ptr<float>()[code] = value_of(dtype, code);
  const Tensor bytes = tensor.view(at::kByte);
  if (!is_4_bit(dtype)) return table.take(bytes.to(at::kLong));
  const Tensor pairs = untransposed(bytes, tensor).to(at::kLong);
  const Tensor codes = at::stack({pairs.bitwise_and(15), pairs.bitwise_right_shift(4)}, -1);
  return untransposed(table.take(codes.flatten(-2)), tensor);
}

void encode(In result, In values, std::string_view rounding) {
  const ScalarType dtype = result.scalar_type();
  Tensor codes = values;
  if (is_narrow_float(dtype)) {
    codes = float_codes(values, dtype, rounding);
  } else if (values.is_floating_point() && !result.is_floating_point()) {
    codes = integer_codes(values, dtype, rounding);
  }
  if (is_4_bit(dtype)) {
    const Tensor pairs = codes.to(at::kByte).bitwise_and(15).reshape({-1, 2});
    codes = pairs.select(1, 0) + pairs.select(1, 1) * 16;
  }
  const bool as_bytes = is_narrow_float(dtype) || is_4_bit(dtype);
  (as_bytes ? result.view(at::kByte) : result).copy_(codes.reshape(result.sizes()));
}

float largest_of(ScalarType dtype) {
  if (is_narrow_float(dtype)) return Encoder(dtype, "rint").largest();
  return dtype == kInt4 ? 7 : 127;
}

Tensor quantize_rows(In result, In values) {
  const ScalarType dtype = values.scalar_type();
  if (result.scalar_type() == at::kChar && result.is_contiguous() && values.dim() > 0 &&
      result.numel() == values.numel() &&
      (dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16)) {
    return quantize_rows_to_int8(result, values);
  }
  const Tensor wide = widened(values);
  Tensor scales = wide.abs().amax(-1, /*keepdim=*/true) / largest_of(result.scalar_type());
  encode(result, wide / scales.masked_fill(scales == 0, 1));
  return scales;
}

Tensor int4_if_packed(In tensor) {
  if (!tensor.defined() || tensor.scalar_type() != at::kInt) return tensor;
  return untransposed(untransposed(tensor, tensor).view(kInt4), tensor);
}

}  // namespace emu
