// ATen's meta classes request their outputs through virtual functions whose parameters differ
// between torch releases. This adapter forwards the requests in one form.
#pragma once

#include <ATen/TensorIterator.h>
#include <ATen/TensorMeta.h>
#include <torch/version.h>

#include <type_traits>

namespace npu::compat {

// Outputs has get(index) and provide(index, sizes, strides, options).
template <class Meta, class Outputs, class... Names>
struct Overrides final : Meta {
  explicit Overrides(Outputs& outputs) : outputs(outputs) {}

  const at::Tensor& maybe_get_output(int64_t index) override { return outputs.get(index); }

  void set_output_raw_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                              at::TensorOptions options, Names... names) override {
    outputs.provide(index, sizes, strides, options);
    if constexpr (std::is_base_of_v<at::TensorIteratorBase, Meta>) {
      Meta::set_output_raw_strided(index, sizes, strides, options, names...);
    }
  }

  // aclnn can write with any strides, so an out= tensor never needs a proxy output.
  void set_output_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                          at::TensorOptions options, Names... names) override {
    set_output_raw_strided(index, sizes, strides, options, names...);
  }

  Outputs& outputs;
};

template <class Meta, class Outputs>
#if TORCH_VERSION_MINOR < 13
using WithOutputs = Overrides<Meta, Outputs, at::DimnameList>;
#else
using WithOutputs = Overrides<Meta, Outputs>;
#endif

}  // namespace npu::compat
