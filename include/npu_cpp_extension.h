// Launches any aclnn operator, built-in or custom, in the way that torch_npu launches its own:
//
//   EXEC_NPU_CMD_EXT(aclnnAdd, self, other, alpha, result);
//
// The arguments are those of the first phase, without its last two. An arithmetic argument must
// have exactly the type that the operator declares, since this header cannot see the declaration.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

#include <array>
#include <cstring>
#include <utility>

#define EXEC_NPU_CMD_EXT(name, ...)                                   \
  [&] {                                                               \
    static torch_npu::aclnn::Operator operator_{#name, #__VA_ARGS__}; \
    torch_npu::aclnn::launch(operator_, __VA_ARGS__);                 \
  }()

struct aclOpExecutor;

namespace torch_npu::aclnn {

struct Operator {
  const char* name;
  const char* parameters;
  std::atomic<void*> declaration = nullptr;
};

struct Argument {
  enum Kind : uint8_t {
    kTensor,
    kTensors,
    kScalar,
    kScalars,
    kIntegers,
    kBooleans,
    kText,
    kDtype,
    kNumber
  };

  Argument(const at::Tensor& tensor) : Argument(kTensor, tensor.defined() ? &tensor : nullptr, 1) {}
  Argument(const at::Scalar& scalar) : Argument(kScalar, &scalar, 1) {}
  Argument(at::TensorList items) : Argument(kTensors, items) {}
  Argument(at::ArrayRef<at::Scalar> items) : Argument(kScalars, items) {}
  Argument(at::IntArrayRef items) : Argument(kIntegers, items) {}
  Argument(at::ArrayRef<bool> items) : Argument(kBooleans, items) {}
  Argument(at::OptionalIntArrayRef items)
      : Argument(items ? Argument(*items) : Argument(nullptr)) {}
  Argument(std::string_view text) : Argument(kText, at::ArrayRef(text.data(), text.size())) {}
  Argument(const char* text) : Argument(std::string_view(text)) {}
  Argument(const std::string& text) : Argument(std::string_view(text)) {}
  Argument(const at::ScalarType& dtype) : Argument(kDtype, &dtype, 1) {}
  Argument(std::nullptr_t) : Argument(kTensor, nullptr, 0) {}
  Argument(std::nullopt_t /*absent*/) : Argument(nullptr) {}
  template <class T, unsigned kSize>
  Argument(const c10::SmallVector<T, kSize>& items) : Argument(at::ArrayRef<T>(items)) {}
  template <class T>
  Argument(const std::optional<T>& value)
      : Argument(value ? Argument(*value) : Argument(nullptr)) {}
  template <class T>
  Argument(const std::vector<T>& items) : Argument(at::ArrayRef<T>(items)) {}
  template <class T, size_t kSize>
  Argument(const std::array<T, kSize>& items) : Argument(at::ArrayRef<T>(items)) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Argument(const T& number) : Argument(kNumber, &number, sizeof(T)) {}

  Kind kind;
  const void* items;  // null if absent
  size_t count;

 private:
  Argument(Kind kind, const void* items, size_t count)
      : kind(kind), items(items), count(items != nullptr ? count : 0) {}
  template <class T>
  Argument(Kind kind, at::ArrayRef<T> list)
      : Argument(kind, list.empty() ? static_cast<const void*>("") : list.data(), list.size()) {}
};

using Planner = int32_t (*)(void* function, const uint64_t* words, uint64_t* bytes,
                            aclOpExecutor** executor);

TORCH_NPU_API void launch_erased(Operator& op, Planner planner, at::ArrayRef<Argument> arguments);

// The C type of an argument. Handles are passed as 64-bit words.
template <class T>
using InC =
    std::conditional_t<std::is_arithmetic_v<T>, T,
                       std::conditional_t<std::is_same_v<T, at::ScalarType>, int32_t, uint64_t>>;

template <class T>
T from_word(uint64_t word) {
  T value;
  std::memcpy(&value, &word, sizeof(T));
  return value;
}

template <class... Parameters, size_t... kIndex>
Planner planner_for(std::index_sequence<kIndex...> /*positions*/) {
  return [](void* function, const uint64_t* words, uint64_t* bytes, aclOpExecutor** executor) {
    return reinterpret_cast<int32_t (*)(Parameters..., uint64_t*, aclOpExecutor**)>(function)(
        from_word<Parameters>(words[kIndex])..., bytes, executor);
  };
}

template <class... Arguments>
void launch(Operator& op, const Arguments&... arguments) {
  const std::array<Argument, sizeof...(Arguments)> erased{Argument(arguments)...};
  launch_erased(op, planner_for<InC<Arguments>...>(std::index_sequence_for<Arguments...>()),
                at::ArrayRef<Argument>(erased));
}

}  // namespace torch_npu::aclnn
