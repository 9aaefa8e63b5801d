// npu_attention_update, which merges the outputs of attention over separate parts of the keys.
#include "abi/aclnn/attention.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kAttentionUpdate(R"(
    npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor))");

Results attention_update(Arguments<kAttentionUpdate> a) {
  a.check(a.given("lse") && a.given("local_out"), "lse and local_out must not be empty lists");
  const TensorList lse = *a.tensors("lse");
  const TensorList parts = *a.tensors("local_out");
  const Tensor out = a.result_like(parts[0]);
  const Tensor merged_lse = a.integer("update_type") == 1 ? a.result_like(lse[0]) : Tensor();
  a.launch(aclnn::AttentionUpdate, lse, parts, a.integer("update_type"), out, merged_lse);
  return {out, merged_lse};
}

}  // namespace

NPU_OPERATORS { define_operator<kAttentionUpdate, attention_update>(library); }

}  // namespace npu
