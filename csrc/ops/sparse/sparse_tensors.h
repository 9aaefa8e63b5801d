// Building sparse tensors, and finding their entries.
//
// Note [Sparse tensors]
// CANN has no sparse tensors. A sparse tensor holds dense tensors of indices and values, and every
// kernel in this folder is composed of dense operators on those. A kernel converts a compressed
// operand (CSR, CSC, BSR or BSC) to COO, which lists the coordinates of each entry, and so serves
// all layouts. No kernel makes a sparse operand dense.
#pragma once

#include <ATen/SparseCsrTensorUtils.h>

#include "csrc/launch/dimensions.h"

namespace npu::sparse {

inline bool is_strided(In tensor) { return tensor.layout() == at::kStrided; }
inline bool is_compressed(In tensor) { return at::sparse_csr::is_sparse_compressed(tensor); }
inline bool has_blocks(at::Layout layout) {
  return layout == at::kSparseBsr || layout == at::kSparseBsc;
}

// The values as they are stored, even if a COO tensor is not coalesced.
inline Tensor stored_values(In tensor) {
  return tensor.is_sparse() ? tensor._values() : tensor.values();
}

// Converts any sparse layout to COO. The entries keep the order in which they are stored.
inline Tensor as_coo(In tensor) { return tensor.is_sparse() ? tensor : tensor.to_sparse(); }

Tensor make_coo(In indices, In values, IntArrayRef sizes, bool coalesced);

// Returns a tensor with the layout and a copy of the indices of `pattern`. The values are in the
// order of as_coo(pattern).
Tensor with_values(In pattern, In values);

// Replaces the contents of `out`, which keeps its dtype and layout.
void assign(Out out, In result);

// Converts a matrix with a row of coordinates for each dimension to row-major positions.
Tensor flat_positions(In indices, IntArrayRef sizes);

// Converts such a matrix to the argument of index() and index_put_().
c10::List<std::optional<Tensor>> index_list(In indices);

struct Groups {
  Tensor indices;   // the distinct coordinates, sorted
  Tensor of_entry;  // for each entry, the position of its coordinates in `indices`
};

// Groups the entries that have the same coordinates. It synchronizes.
Groups group_entries(In indices, IntArrayRef sizes);

struct Matches {
  Tensor positions;  // they are valid even where nothing is found
  Tensor found;
};

// Looks up coordinates in a coalesced COO tensor that has at least one entry.
Matches find_entries(In coalesced, In indices);

// Returns the elements of a dense or sparse tensor at the coordinates.
Tensor values_at(In source, In indices);

// Returns the entries or blocks of a compressed tensor as a coalesced COO tensor. Its sparse
// dimensions are the batch dimensions, the compressed dimension and the plain one, in that order.
Tensor stored_entries(In compressed);

// The inverse of stored_entries(). It synchronizes if there are batch dimensions.
Tensor from_stored_entries(In entries, IntArrayRef sizes, at::Layout layout, ScalarType index_type);

// Returns where each row starts in a sorted list of row numbers, and where the last one ends.
Tensor row_offsets(In rows, int64_t row_count);

// The inverse of row_offsets(), for a batch of matrices that each have `nnz` entries. The rows are
// numbered through the whole batch.
Tensor rows_of_entries(In offsets, int64_t nnz);

}  // namespace npu::sparse
