// The first-phase checks of gathers and scatters that the .ini files cannot express.
#include "abi/aclnn/indexing.h"

#include <algorithm>

#include "abi/acl_runtime_types.h"
#include "emulator/opapi/arguments.h"
#include "generated/indexing.h"

extern "C" aclError aclrtSetSysParamOpt(aclSysParamOpt opt, int64_t value);

namespace emu {
namespace {

// If the list holds a mask, each of its tensors must have the shape of the dimensions it covers.
void check_mask_shapes(const Arguments& a) {
  const auto indices = a.tensors("indices");
  const auto is_mask = [](const aclTensor* index) {
    return index->view.dtype == ACL_BOOL && index->view.numel > 0;
  };
  if (std::ranges::none_of(indices, is_mask) || operator_settings().cann_release < 9.1) return;
  const Sizes sizes = a.sizes("self");
  size_t dim = 0;
  for (const aclTensor* index : indices) {
    const View& view = index->view;
    const bool fits = view.numel == 0 || (dim + view.rank <= sizes.size() &&
                                          view.has_shape(sizes.subspan(dim, view.rank)));
    refuse_unless(fits, "the index ", view, " does not match ", sizes, " at dimension ", dim);
    dim += view.numel == 0 ? 1 : view.rank;
  }
}

// On the 950, this entry turns on deterministic algorithms for the whole process, and leaves them
// on.
void turn_on_determinism(const Arguments& /*a*/) {
  const Settings& settings = operator_settings();
  if (settings.chip.family == Family::k950 && settings.cann_release >= 9.1)
    aclrtSetSysParamOpt(ACL_OPT_DETERMINISTIC, 1);
}

}  // namespace

CHECK_ARGUMENTS(EmbeddingRenorm, turn_on_determinism);
CHECK_ARGUMENTS(IndexPutImpl, check_mask_shapes);

}  // namespace emu
