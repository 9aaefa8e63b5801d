// The first-phase checks of matmuls that the .ini files cannot express.
#include "abi/aclnn/matmul.h"

#include "emulator/opapi/arguments.h"
#include "emulator/ops/matmul/grouped_matmul.h"
#include "generated/matmul.h"

namespace emu {
namespace {

// Returns the size of one of the last two dimensions, counting each packed 4-bit value.
int64_t unpacked_size(const View& view, int dim, bool is_packed) {
  const size_t position = view.rank + dim;
  return view.sizes()[position] *
         (is_packed && position == packed_dimension(view.strides()) ? 8 : 1);
}

// The rules of the .ini file see only the first tensor of each list. This checks the others.
void check_grouped_matmul(const Arguments& a) {
  const auto x = a.tensors("x");
  const auto weights = a.tensors("weight");
  const auto y = a.tensors("out|y");
  refuse_unless(!x.empty() && !weights.empty() && !y.empty(),
                "x, weight and the result each need a tensor");
  const View& first = weights[0]->view;
  const bool is_packed =
      first.dtype == ACL_INT32 || (first.dtype == ACL_FLOAT && x[0]->view.dtype != ACL_FLOAT);
  const bool along_k = a.integer("groupType", 0) == kAlongK;
  const bool shares_k = along_k && y[0]->view.rank == 2;

  for (const ParameterName list : ParameterNames{"x", "weight", "bias", "scale", "offset",
                                                 "antiquantScale", "antiquantOffset"}) {
    const auto items = a.tensors(list);
    const bool is_x = list.text() == "x";
    const bool is_operand = is_x || list.text() == "weight";
    if (items.empty() || (!is_operand && items.size() == 1 && items[0]->view.numel == 0)) continue;
    const std::string_view name = a.declared_name(list);
    refuse_unless(is_x || items.size() == weights.size(), name, " has ", items.size(),
                  " tensors, but weight has ", weights.size());
    for (size_t i = 0; i < items.size(); ++i) {
      const View& item = items[i]->view;
      refuse_unless(
          item.dtype == items[0]->view.dtype && item.rank == items[0]->view.rank && item.rank > 0,
          name, " holds both ", items[0]->view, " and ", item);
      if (is_operand || along_k) continue;
      const bool paired = item.dtype == ACL_FLOAT8_E8M0 && item.rank == 3;
      refuse_unless(first.rank == 3 ? item.sizes()[0] == first.sizes()[0]
                                    : item.sizes()[item.rank - (paired ? 2 : 1)] ==
                                          unpacked_size(weights[i]->view, -1, is_packed),
                    name, " ", item, " does not fit the weight ", weights[i]->view);
    }
  }

  int64_t k_used = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const View& left = x[std::min(i, x.size() - 1)]->view;
    const View& right = weights[i]->view;
    const View& result = y[std::min(i, y.size() - 1)]->view;
    const int64_t k = unpacked_size(left, -1, left.dtype == ACL_INT32);
    k_used = (shares_k ? k_used : 0) + unpacked_size(right, -2, is_packed);
    refuse_unless(shares_k ? k_used <= k : k_used == k, "x ", left,
                  " cannot be multiplied by the weight ", right);
    refuse_unless(result.rank > 1 && result.sizes().back() == unpacked_size(right, -1, is_packed),
                  "the result ", result, " does not have the columns of the weight ", right);
  }
}

}  // namespace

CHECK_ARGUMENTS(GroupedMatmul, check_grouped_matmul);
CHECK_ARGUMENTS(GroupedMatmulV4, check_grouped_matmul);
CHECK_ARGUMENTS(GroupedMatmulV5, check_grouped_matmul);
CHECK_ARGUMENTS(GroupedMatmulWeightNz, check_grouped_matmul);

}  // namespace emu
