// npu_gather_sparse_index, which looks up rows as an embedding does.
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kGatherSparseIndex(R"(
    npu_gather_sparse_index(Tensor input, Tensor index) -> Tensor)");

Results gather_sparse_index(Arguments<kGatherSparseIndex> a) {
  In index = a.tensor("index");
  a.check_rank("index", 1, 7);
  return {
      a.tensor("input").index_select(0, index.flatten()).unflatten_symint(0, index.sym_sizes())};
}

}  // namespace

NPU_OPERATORS { define_composite<kGatherSparseIndex, gather_sparse_index>(library); }

}  // namespace npu
