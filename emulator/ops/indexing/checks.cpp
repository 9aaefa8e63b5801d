// The first-phase checks of gathers and scatters that the .ini files cannot express.
#include "abi/aclnn/indexing.h"

#include <iterator>
#include <vector>

#include "emulator/opapi/arguments.h"
#include "generated/indexing.h"

namespace emu {
namespace {

void check_scatter_reduce(const Arguments& a) {
  const int64_t reduce = a.integer("reduce");
  refuse_unless(reduce >= 0 && reduce <= 5, "reduce is ", reduce, ", not 0 to 5");
  const bool plain_sum =
      reduce == 1 && a.integer("includeSelf") != 0 && a.tensor("self")->dtype == ACL_FLOAT;
  const Chip& chip = operator_settings().chip;
  refuse_unless(plain_sum || chip.family == Family::k950, chip.name,
                " takes only a float32 sum that includes self");
}

void check_embedding_bag(const Arguments& a) {
  refuse_unless(a.integer("scaleGradByFreq") == 0 && a.integer("sparse") == 0,
                "scaleGradByFreq and sparse must be false");
}

void check_scatter_update(const Arguments& a) {
  const Sizes data = a.sizes("data|self");
  const Sizes updates = a.sizes("updates");
  const int64_t rank = std::ssize(data);
  const int64_t axis = (a.integer("axis") + rank) % rank;
  bool fits = updates.size() == data.size();
  for (int64_t dim = 0; fits && dim < rank; ++dim) {
    fits = dim == 0 || dim == axis ? updates[dim] <= data[dim] : updates[dim] == data[dim];
  }
  refuse_unless(fits, "updates has the shape ", updates, ", but may differ from ", data,
                " only by being smaller in the first dimension and along the axis");
}

void check_scatter_nd_update(const Arguments& a) {
  const Sizes indices = a.sizes("indices");
  const Sizes slice = a.sizes("var").subspan(indices.back());
  std::vector<int64_t> wanted(indices.begin(), indices.end() - 1);
  std::ranges::copy(slice, std::back_inserter(wanted));
  refuse_unless(a.tensor("updates")->has_shape(wanted), "updates has the shape ",
                a.sizes("updates"), " instead of ", Sizes(wanted));
}

}  // namespace

CHECK_ARGUMENTS(ScatterReduce, check_scatter_reduce);
CHECK_ARGUMENTS(InplaceScatterReduce, check_scatter_reduce);
CHECK_ARGUMENTS(EmbeddingBag, check_embedding_bag);
CHECK_ARGUMENTS(InplaceScatterUpdate, check_scatter_update);
CHECK_ARGUMENTS(InplaceQuantScatter, check_scatter_update);
CHECK_ARGUMENTS(InplaceQuantScatterV2, check_scatter_update);
CHECK_ARGUMENTS(ScatterNdUpdate, check_scatter_nd_update);

}  // namespace emu
