// Embeddings, embedding bags and their gradients.
#include <ATen/ops/_embedding_bag_backward_native.h>
#include "abi/aclnn/indexing.h"
#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"
#include "csrc/ops/indexing/indices.h"
#include "csrc/ops/indexing/scatter_index.h"

namespace npu {
namespace {

Tensor embedding(In weight, In indices, int64_t /*padding_index*/, bool /*scale_by_frequency*/,
                 bool /*sparse*/) {
  TORCH_CHECK(weight.dim() == 2, "'weight' must be 2-D");
  check_index_dtype("embedding()", indices);
  check_can_be_indexed(weight, 0, indices);
  at::DimVector sizes(indices.sizes());
  sizes.push_back(weight.size(1));
  Tensor out = empty_on(weight, sizes);
  launch(aclnn::Embedding, weight, indices, out);
  return out;
}

Tensor embedding_backward(In grad, In indices, int64_t rows, int64_t padding_index,
                          bool scale_by_frequency) {
  Tensor out = empty_on(grad, {rows, grad.size(-1)});
  if (indices.numel() == 0) return out.zero_();
  launch(aclnn::EmbeddingDenseBackward, grad, indices, rows, padding_index, scale_by_frequency,
         out);
  return out;
}

Tensor& embedding_renorm(Tensor& weight, In indices, double max_norm, double norm_type) {
  TORCH_CHECK(weight.dim() == 2, "'weight' must be 2-D");
  check_index_dtype("embedding_renorm_()", indices);
  check_can_be_indexed(weight, 0, indices);
  if (indices.numel() == 0) return weight;
  // On the 950, CANN's entry turns on deterministic algorithms for the rest of the process.
  if (!chip().is_950 && try_launch(aclnn::EmbeddingRenorm, weight, indices, max_norm, norm_type))
    return weight;
  const Tensor rows = weight.index_select(0, flat(indices)).to(accumulation_type(weight));
  const Tensor norms = at::linalg_vector_norm(rows, norm_type, {1}, /*keepdim=*/true);
  weight.index_copy_(
      0, flat(indices).to(at::kLong),
      at::where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows).to(weight.dtype()));
  return weight;
}

enum BagMode : uint8_t { kSum, kMean, kMax };

void check_bags(In weight, In indices, In offsets, int64_t mode, MaybeIn sample_weights,
                bool last_offset) {
  TORCH_CHECK(weight.dim() == 2, "weight has to be a 2D Tensor, but got Tensor of dimension ",
              weight.dim());
  TORCH_CHECK(weight.is_floating_point(),
              "embedding_bag(): weight must be floating point, but got ", weight.scalar_type());
  TORCH_CHECK(indices.dim() == 1 && offsets.dim() == 1, "input and offsets have to be 1D Tensors");
  check_index_dtype("embedding_bag()", indices);
  check_index_dtype("embedding_bag()", offsets);
  TORCH_CHECK(!last_offset || offsets.numel() > 0,
              "include_last_offset: number of offset should be at least 1");
  TORCH_CHECK(
      !is_given(sample_weights) || (mode == kSum && sample_weights->sizes() == indices.sizes() &&
                                    sample_weights->dtype() == weight.dtype()),
      "embedding_bag: per_sample_weights needs mode='sum', the shape of input and the dtype of "
      "weight");
}

void assert_offsets(In offsets, int64_t end) {
  assert_all((offsets.diff(1, 0, offsets.new_zeros({1}), offsets.new_full({1}, end)) >= 0) &
                 (offsets[0] == 0),
             "embedding_bag: offsets must start at 0, must not decrease, and must not exceed the "
             "length of input");
}

// The outputs that the backward pass needs are computed here, since CANN's layout for them varies
// with the chip.
std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag(In weight, In given_indices,
                                                         In given_offsets,
                                                         bool /*scale_by_frequency*/, int64_t mode,
                                                         bool /*sparse*/, MaybeIn sample_weights,
                                                         bool last_offset, int64_t padding_index) {
  check_bags(weight, given_indices, given_offsets, mode, sample_weights, last_offset);
  check_can_be_indexed(weight, 0, given_indices);
  const ScalarType index_type =
      c10::promoteTypes(given_indices.scalar_type(), given_offsets.scalar_type());
  const Tensor indices = given_indices.to(index_type);
  const Tensor starts =
      given_offsets.to(index_type).slice(0, 0, given_offsets.numel() - (last_offset ? 1 : 0));
  const int64_t count = starts.numel();
  const Tensor out = weight.new_zeros({count, weight.size(1)});
  const Tensor sizes = indices.new_zeros({count});
  Tensor max_indices = indices.new_zeros(mode == kMax ? out.sizes() : sizes.sizes());
  if (count == 0) return {out, at::zeros_like(indices), sizes, max_indices};
  if (indices.numel() == 0) {
    assert_offsets(given_offsets, 0);
    return {out, at::zeros_like(indices), sizes, max_indices};
  }

  const Tensor positions = arange_on(indices.numel(), indices);
  const Tensor bags = at::searchsorted(starts, positions, /*out_int32=*/false, /*right=*/true) - 1;
  const Tensor skipped = (indices == padding_index).unsqueeze(1);
  sizes.index_add_(0, bags, flat(~skipped).to(index_type));
  const auto rows = [&] { return weight.index_select(0, indices); };
  const bool native =
      !chip().is_950 && try_launch(aclnn::EmbeddingBag, weight, indices, starts, false, mode, false,
                                   sample_weights, false, padding_index, out, empty_as(indices),
                                   empty_as(sizes), empty_as(max_indices));
  // CANN's entry checks the offsets, except the last one, which it is not given.
  if (!native) assert_offsets(given_offsets, indices.numel());
  if (native && last_offset) {
    assert_all(given_offsets[-1] <= indices.numel(),
               "embedding_bag: the last of offsets must not exceed the length of input");
  }
  if (!native && mode == kMax) {
    out.index_reduce_(0, bags, rows().masked_fill_(skipped, -INFINITY), "amax", false)
        .masked_fill_((sizes == 0).unsqueeze(1), 0);
  } else if (!native) {
    const Tensor terms = rows().to(accumulation_type(weight));
    if (is_given(sample_weights)) terms.mul_(sample_weights->unsqueeze(1));
    const Tensor sums =
        out.to(terms.scalar_type()).index_add_(0, bags, terms.masked_fill_(skipped, 0));
    out.copy_(mode == kMean ? sums.div_(sizes.clamp_min(1).unsqueeze(1)) : sums);
  }
  if (mode == kMax) {
    const Tensor not_max = (rows() != out.index_select(0, bags)) | skipped;
    const Tensor first =
        at::zeros_like(out, at::kLong)
            .index_reduce_(0, bags, at::where(not_max, indices.numel() - 1, positions.unsqueeze(1)),
                           "amin", false);
    max_indices = indices.take(first);
  }
  return {out, bags.to(index_type), sizes, max_indices};
}

Tensor embedding_bag_backward(In grad, In indices, In bags, In sizes, In max_indices, int64_t rows,
                              bool scale_by_frequency, int64_t mode, MaybeIn sample_weights,
                              int64_t padding_index) {
  if (mode == kMax) {
    Tensor sums = grad.new_zeros({rows, grad.size(1)});
    if (indices.numel() == 0) return sums;
    return sums.scatter_add_(0, max_indices.to(at::kLong),
                             grad.masked_fill((sizes == 0).unsqueeze(1), 0));
  }
  // The division is done in float32, since the size of a bag may not fit in a 16-bit float.
  const auto by_size = [&] {
    return (grad.to(accumulation_type(grad)) / sizes.clamp_min(1).unsqueeze(1)).to(grad.dtype());
  };
  Tensor row_grads = (mode == kMean ? by_size() : grad).index_select(0, bags);
  if (is_given(sample_weights)) row_grads = row_grads * sample_weights->unsqueeze(1);
  return at::embedding_dense_backward(row_grads, indices, rows, padding_index, scale_by_frequency);
}

Tensor sample_weights_backward(In grad, In weight, In indices, In /*offsets*/, In bags,
                               int64_t /*mode*/, int64_t padding_index) {
  return (grad.index_select(0, bags) * weight.index_select(0, indices))
      .sum(1)
      .masked_fill_(indices == padding_index, 0);
}

}  // namespace

ATEN_KERNELS {
  define("embedding", embedding);
  define("embedding_dense_backward", embedding_backward);
  define("embedding_renorm_", embedding_renorm);
  define("_embedding_bag", embedding_bag);
  define("_embedding_bag_forward_only", embedding_bag);
  library.impl("_embedding_bag_backward", at::native::_embedding_bag_backward_symint);
  define("_embedding_bag_dense_backward", embedding_bag_backward);
  define("_embedding_bag_per_sample_weights_backward", sample_weights_backward);
}

}  // namespace npu
