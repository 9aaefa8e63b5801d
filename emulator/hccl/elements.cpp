// The table of HCCL's data types, and the elementwise reductions.
#include "emulator/hccl/elements.h"

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <algorithm>

#include "emulator/runtime/error.h"
#include "emulator/runtime/services.h"

namespace emu::hccl {
namespace {

using Combine = void(HcclReduceOp, const char*, const char*, char*, size_t);

// Integers wrap around, so they are added and multiplied in an unsigned type.
template <class T, class Arithmetic = T>
void combine_as(HcclReduceOp operation, const char* left, const char* right, char* result,
                size_t count) {
  const auto apply = [=](auto function) {
    const auto* a = reinterpret_cast<const T*>(left);
    const auto* b = reinterpret_cast<const T*>(right);
    auto* out = reinterpret_cast<T*>(result);
#pragma omp simd
    for (size_t i = 0; i < count; ++i) out[i] = static_cast<T>(function(a[i], b[i]));
  };
  const auto is_nan = [](T value) { return value != value; };  // NOLINT(misc-redundant-expression)
  switch (operation) {
    case HCCL_REDUCE_SUM:
      return apply([](Arithmetic a, Arithmetic b) { return a + b; });
    case HCCL_REDUCE_PROD:
      return apply([](Arithmetic a, Arithmetic b) { return a * b; });
    case HCCL_REDUCE_MAX:
      return apply([=](T a, T b) { return a > b || is_nan(a) ? a : b; });
    case HCCL_REDUCE_MIN:
      return apply([=](T a, T b) { return a < b || is_nan(a) ? a : b; });
  }
}

constexpr unsigned bit(Family family) { return 1U << static_cast<unsigned>(family); }
constexpr unsigned k950 = bit(Family::k950);
constexpr unsigned kSinceA2 = bit(Family::kA2) | bit(Family::kA3) | k950;
constexpr unsigned kAll = kSinceA2 | bit(Family::k310P);

struct DataTypeInfo {
  HcclDataType type;
  const char* name;
  size_t size;
  bool is_integer;
  unsigned moved_by;
  unsigned reduced_by = 0;
  Combine* combine = nullptr;
};

constexpr DataTypeInfo kDataTypes[] = {
    {HCCL_DATA_TYPE_INT8, "int8", 1, true, kAll, kAll, combine_as<int8_t, uint32_t>},
    {HCCL_DATA_TYPE_INT16, "int16", 2, true, kAll, kAll, combine_as<int16_t, uint32_t>},
    {HCCL_DATA_TYPE_INT32, "int32", 4, true, kAll, kAll, combine_as<int32_t, uint32_t>},
    {HCCL_DATA_TYPE_INT64, "int64", 8, true, kAll, kSinceA2, combine_as<int64_t, uint64_t>},
    {HCCL_DATA_TYPE_UINT8, "uint8", 1, true, kAll},
    {HCCL_DATA_TYPE_UINT16, "uint16", 2, true, kAll},
    {HCCL_DATA_TYPE_UINT32, "uint32", 4, true, kAll},
    {HCCL_DATA_TYPE_UINT64, "uint64", 8, true, kAll, k950, combine_as<uint64_t>},
    {HCCL_DATA_TYPE_FP16, "float16", 2, false, kAll, kAll, combine_as<c10::Half, float>},
    {HCCL_DATA_TYPE_BFP16, "bfloat16", 2, false, kSinceA2, kSinceA2,
     combine_as<c10::BFloat16, float>},
    {HCCL_DATA_TYPE_FP32, "float32", 4, false, kAll, kAll, combine_as<float>},
    {HCCL_DATA_TYPE_FP64, "float64", 8, false, kAll, k950, combine_as<double>},
    {HCCL_DATA_TYPE_HIF8, "hifloat8", 1, false, k950},
    {HCCL_DATA_TYPE_FP8E4M3, "float8_e4m3", 1, false, k950},
    {HCCL_DATA_TYPE_FP8E5M2, "float8_e5m2", 1, false, k950},
    {HCCL_DATA_TYPE_FP8E8M0, "float8_e8m0", 1, false, k950},
};

const DataTypeInfo& data_type_info(HcclDataType type) {
  const auto* found = std::ranges::find(kDataTypes, type, &DataTypeInfo::type);
  if (found == std::end(kDataTypes)) fail(HCCL_E_NOT_SUPPORT, "HCCL has no data type ", int{type});
  return *found;
}

}  // namespace

void check_type(HcclDataType type, std::optional<HcclReduceOp> operation) {
  const DataTypeInfo& info = data_type_info(type);
  const Chip& chip = npuEmuSettings()->chip;
  if (((operation ? info.reduced_by : info.moved_by) & bit(chip.family)) == 0) {
    fail(HCCL_E_NOT_SUPPORT, "HCCL cannot ", operation ? "reduce " : "move ", info.name, " on ",
         chip.name);
  }
  if (operation && (*operation < HCCL_REDUCE_SUM || *operation > HCCL_REDUCE_MIN))
    fail(HCCL_E_NOT_SUPPORT, "HCCL has no reduction ", int{*operation});
  if (operation == HCCL_REDUCE_PROD &&
      (type == HCCL_DATA_TYPE_INT16 || type == HCCL_DATA_TYPE_BFP16))
    fail(HCCL_E_NOT_SUPPORT, "HCCL has no product of ", info.name);
  if (chip.family == Family::k310P && type == HCCL_DATA_TYPE_INT16 &&
      operation.value_or(HCCL_REDUCE_SUM) != HCCL_REDUCE_SUM)
    fail(HCCL_E_NOT_SUPPORT, "HCCL can only sum int16 on ", chip.name);
}

size_t size_of(HcclDataType type) { return data_type_info(type).size; }

const char* name_of(HcclReduceOp operation) {
  constexpr std::array kNames{"sum", "product", "max", "min"};
  return kNames.at(operation);
}

std::string describe(uint64_t count, HcclDataType type) {
  return text(count, " x ", data_type_info(type).name);
}

bool is_transferred(uint64_t count, HcclDataType type) {
  const DataTypeInfo& info = data_type_info(type);
  return npuEmuSettings()->kernels || (info.is_integer && count * info.size <= kComputedBytes);
}

void combine(HcclReduceOp operation, HcclDataType type, const char* left, const char* right,
             char* result, size_t count) {
  data_type_info(type).combine(operation, left, right, result, count);
}

}  // namespace emu::hccl
