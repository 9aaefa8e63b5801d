// Advanced indexing: reading and writing tensor[indices], where the indices are tensors.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/native/IndexingUtils.h>

#include "abi/aclnn/indexing.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using IndexList = c10::List<std::optional<Tensor>>;

// The checked indices and the shape of the result. Masks are converted to integer indices.
struct AdvancedIndex {
  AdvancedIndex(In self, const IndexList& given) {
    TORCH_CHECK_INDEX(std::cmp_less_equal(given.size(), self.dim()),
                      "too many indices for tensor of dimension ", self.dim(), " (got ",
                      given.size(), ")");
    at::native::checkIndexTensorTypes(given, /*allow_int=*/true);
    indices = at::native::expandTensors(self, given);
    while (!indices.empty() && !indices.back().defined()) indices.pop_back();
    TORCH_CHECK_INDEX(!indices.empty(), "at least one index must be provided");

    index_shape = broadcast_shape();
    const auto is_indexed = [&](int64_t dim) {
      return dim < std::ssize(indices) && indices[dim].defined();
    };
    const int64_t first = std::ranges::find_if(indices, &Tensor::defined) - indices.begin();
    // As in NumPy, the index dimensions stay in place only if the indexed dimensions are adjacent.
    const bool adjacent = std::all_of(indices.begin() + first, indices.end(),
                                      [](In index) { return index.defined(); });
    start = adjacent ? first : 0;
    for (int64_t dim = 0; dim < self.dim(); ++dim) {
      if (is_indexed(dim)) indexed.push_back(dim);
      if (dim == start) sizes.append(index_shape);
      if (!is_indexed(dim)) sizes.push_back(self.size(dim));
      TORCH_CHECK_INDEX(
          !is_indexed(dim) || self.size(dim) > 0 || c10::multiply_integers(index_shape) == 0,
          "index is out of bounds for dimension with size 0");
    }
    for (Tensor& index : indices) index = for_cann(self, index);
  }

  at::DimVector broadcast_shape() const {
    at::DimVector shape;
    for (In index : indices) {
      if (!index.defined()) continue;
      TORCH_CHECK_INDEX(
          at::are_expandable(shape, index.sizes()),
          "shape mismatch: indexing tensors could not be broadcast together with shapes ",
          IntArrayRef(shape), ", ", index.sizes());
      shape = at::infer_size_dimvector(shape, index.sizes());
    }
    return shape;
  }

  // An empty tensor marks a dimension that is not indexed. The indices are broadcast here, because
  // CANN runs on the AI CPU if their shapes differ.
  Tensor for_cann(In self, In index) const {
    if (!index.defined()) return empty_on(self, {0});
    TORCH_CHECK(index.is_cpu() || index.device() == self.device(),
                "indices should be either on cpu or on the same device as the indexed tensor (",
                self.device(), ")");
    const Tensor positions = index.to(self.device(), at::kLong);
    return positions.sizes() == index_shape ? positions : positions.expand(index_shape);
  }

  std::vector<Tensor> indices;
  at::DimVector indexed;      // dimensions of the tensor
  at::DimVector index_shape;  // the shape of the indices
  at::DimVector sizes;        // of the result, in which `index_shape` begins at `start`
  int64_t start = 0;
};

Tensor to_front(In tensor, IntArrayRef dims) {
  std::vector<int64_t> front(dims.size());
  std::iota(front.begin(), front.end(), 0);
  return tensor.movedim(dims, front);
}

// CANN takes at most 8 dimensions. Beyond that, we reshape the tensor to a matrix and index its
// rows.
struct MatrixIndex {
  static bool are_needed(In self, const AdvancedIndex& selection) {
    return std::max(self.dim(), std::ssize(selection.sizes)) > aclnn::kMaxRank && self.numel() > 0;
  }

  MatrixIndex(In self, const AdvancedIndex& selection)
      : source(to_front(self, selection.indexed)), index_dims(selection.index_shape.size()) {
    std::iota(index_dims.begin(), index_dims.end(), selection.start);
    row_indices = self.new_zeros({}, at::kLong);
    for (const int64_t dim : selection.indexed) {
      // Indexing an arange checks the bounds, and wraps a negative index.
      row_indices = row_indices * self.size(dim) +
                    arange_on(self.size(dim), self)
                        .index({flat(selection.indices[dim].expand(selection.index_shape))});
      count *= self.size(dim);
    }
  }

  Tensor source, row_indices;
  at::DimVector index_dims;
  int64_t count = 1;
};

void check_on_device(In self) {
  TORCH_CHECK(is_npu(self),
              "indices should be either on cpu or on the same device as the indexed tensor (",
              self.device(), "). Move them with .cpu().");
}

Tensor index(In self, const IndexList& indices) {
  check_on_device(self);
  const AdvancedIndex selection(self, indices);
  Tensor out = empty_on(self, selection.sizes);
  if (MatrixIndex::are_needed(self, selection)) {
    const MatrixIndex rows(self, selection);
    const Tensor target = to_front(out, rows.index_dims);
    target.copy_(
        rows.source.reshape({rows.count, -1}).index({rows.row_indices}).view(target.sizes()));
  } else if (self.is_complex()) {
    launch(aclnn::Index, at::view_as_real(self), selection.indices, at::view_as_real(out));
  } else {
    launch<Launch::kMoving>(aclnn::Index, self, selection.indices, out);
  }
  return out;
}

// tensor[mask] = scalar runs as masked_fill_, which avoids the synchronization that nonzero needs.
bool try_masked_fill(In self, const IndexList& indices, In values) {
  const auto mask = indices.size() == 1 ? indices.get(0) : std::nullopt;
  if (!is_given(mask) || mask->scalar_type() != at::kBool || values.dim() > 0) return false;
  if (mask->device() != self.device() || mask->dim() > self.dim()) return false;
  if (mask->sizes() != self.sizes().slice(0, mask->dim())) return false;
  at::DimVector sizes(mask->sizes());
  sizes.resize(self.dim(), 1);
  self.masked_fill_(mask->view(sizes), values);
  return true;
}

Tensor& index_put(Tensor& self, const IndexList& indices, In values, bool accumulate, bool unsafe) {
  check_on_device(self);
  if (!accumulate && try_masked_fill(self, indices, values)) return self;
  TORCH_CHECK(values.scalar_type() == self.scalar_type(),
              "Index put requires the source and destination dtypes match, got ",
              self.scalar_type(), " for the destination and ", values.scalar_type(),
              " for the source.");
  at::assert_no_overlap(self, values);
  for (const std::optional<Tensor>& index : indices.vec()) {
    if (is_given(index)) at::assert_no_overlap(self, *index);
  }
  const AdvancedIndex selection(self, indices);
  TORCH_CHECK(at::is_expandable_to(values.sizes(), selection.sizes),
              "shape mismatch: value tensor of shape ", values.sizes(),
              " cannot be broadcast to indexing result of shape ", IntArrayRef(selection.sizes));
  if (c10::multiply_integers(selection.sizes) == 0) return self;
  if (MatrixIndex::are_needed(self, selection)) {
    const MatrixIndex rows(self, selection);
    const Tensor matrix = rows.source.clone(at::MemoryFormat::Contiguous).view({rows.count, -1});
    const Tensor given =
        to_front(values.to(self.device()).expand(selection.sizes), rows.index_dims);
    matrix.index_put_({rows.row_indices}, given.reshape({-1, matrix.size(1)}), accumulate);
    rows.source.copy_(matrix.view(rows.source.sizes()));
    return self;
  }
  // The 950's kernel for strided operands broadcasts only values that have no dimensions.
  const bool expands = chip().is_950 && (values.dim() > 0 || self.is_complex());
  const Tensor source = expands ? values.to(self.device()).expand(selection.sizes) : values;
  if (self.is_complex()) {
    launch(aclnn::IndexPutImpl, at::view_as_real(self), selection.indices, at::view_as_real(source),
           accumulate, unsafe);
  } else {
    launch(aclnn::IndexPutImpl, self, selection.indices, source, accumulate, unsafe);
  }
  return self;
}

}  // namespace

ATEN_KERNELS {
  define("index.Tensor", index);
  define("_index_put_impl_", index_put);
}

}  // namespace npu
