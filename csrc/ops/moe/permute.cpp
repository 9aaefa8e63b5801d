// MoE permute and unpermute: copying each token to one row for each of its experts, and summing the
// experts' outputs again.
#include "abi/aclnn/moe.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

// A symbolic size occurs only on meta tensors, where nothing is launched, so 0 can replace it.
int64_t for_launch(const SymInt& size) { return size.maybe_as_int().value_or(0); }

// With padding, the entries for routing maps sort their indices from the start of the storage.
Tensor without_offset(OperatorCall a, In indices) {
  return a.is_meta() || indices.storage_offset() == 0 ? indices : indices.clone();
}

// Zeroes the outputs that CANN has left unwritten.
void zero_outputs(std::initializer_list<Tensor> outputs) {
  for (In output : outputs) {
    if (output.defined()) output.zero_();
  }
}

constexpr Schema kMoeTokenPermute(R"(
    npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None,
        bool padded_mode=False) -> (Tensor, Tensor))");

Results permute(Arguments<kMoeTokenPermute> a) {
  In tokens = a.check_rank("tokens", 2, 2);
  a.check_rank("indices", 1, 2);
  const SymInt slots = a.tensor("indices").sym_numel();
  const int64_t wanted = a.integer("num_out_tokens");
  const SymInt rows = wanted > 0 ? slots.min(wanted) : slots + wanted;
  a.check(wanted >= 0 || rows >= 0, "num_out_tokens drops more rows than there are");
  const Tensor permuted = a.result({rows, tokens.sym_size(1)}, tokens.scalar_type());
  const Tensor sorted = a.result({slots}, at::kInt);
  // The 950 takes no negative count, but only such a count can ask for no rows.
  const int64_t count = for_launch(rows);
  a.launch(aclnn::MoeTokenPermute, tokens, a.tensor("indices"), count == 0 ? wanted : count,
           a.flag("padded_mode"), permuted, sorted);
  return {permuted, sorted};
}

constexpr Schema kMoeTokenPermuteGrad(R"(
    npu_moe_token_permute_grad(Tensor tokens, Tensor grad_permuted_tokens, Tensor indices,
        Tensor sorted_indices, bool padded_mode=False) -> Tensor)");

constexpr Schema kMoeTokenPermuteGradV2(R"(
    npu_moe_token_permute_grad_v2(Tensor grad_permuted_tokens, Tensor sorted_indices,
        int tokens_size_0, ScalarType tokens_dtype, int num_topK, bool padded_mode=False)
        -> Tensor)");

Results permute_grad(Arguments<kMoeTokenPermuteGrad, kMoeTokenPermuteGradV2> a) {
  In grad = a.check_rank("grad_permuted_tokens", 2, 2);
  a.check_rank("indices", 1, 2);
  In tokens = a.check_rank("tokens", 2, 2);
  In indices = a.tensor("indices");
  const bool sized = a.has("tokens_size_0");
  const Tensor out =
      a.result({sized ? SymInt(a.integer("tokens_size_0")) : tokens.sym_size(0), grad.sym_size(1)},
               sized ? a["tokens_dtype"].toScalarType() : tokens.scalar_type());
  const int64_t top_k = sized                ? a.integer("num_topK")
                        : indices.dim() == 2 ? for_launch(indices.sym_size(1))
                                             : 1;
  a.launch(aclnn::MoeTokenPermuteGrad, grad, a.tensor("sorted_indices"), top_k,
           a.flag("padded_mode"), out);
  return {out};
}

// The _v2 backward operators take sizes as plain integers, on which torch.compile would specialize.
// So the derivatives call the first versions, and pass an uninitialized tensor where only its shape
// matters.
constexpr Derivative<kMoeTokenPermute> kPermuteDerivative{
    .wrt = {"tokens"}, .saved = {"indices", 1}, .compute = [](Backward<kMoeTokenPermute> b) {
      In grad = b.grads[0];
      return b.call<kMoeTokenPermuteGrad>(
          {{"tokens", grad.new_empty({1, 1}).expand_symint(b.input_shape("tokens"))},
           {"grad_permuted_tokens", grad},
           {"sorted_indices", b.outputs[1]}});
    }};

constexpr Schema kMoeTokenUnpermuteKeeping(R"(
    _npu_moe_token_unpermute_keeping(Tensor permuted_tokens, Tensor sorted_indices,
        Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None, Tensor? kept=None)
        -> Tensor)");

Results unpermute(Arguments<kMoeTokenUnpermuteKeeping> a) {
  In rows = a.check_rank("permuted_tokens", 2, 2);
  In probs = a.check_rank("probs", 2, 2);
  a.check_rank("sorted_indices", 1, 1);
  In indices = a.tensor("sorted_indices");
  const Tensor out = a.result({(probs.defined() ? probs : indices).sym_size(0), rows.sym_size(1)},
                              rows.scalar_type());
  a.accept({"kept"});
  a.launch(aclnn::MoeTokenUnpermute, rows, indices, probs, a.flag("padded_mode"),
           a.integers("restore_shape"), out);
  return {out};
}

constexpr Schema kMoeTokenUnpermuteSaving(R"(
    _npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None,
        bool padded_mode=False, int[]? restore_shape=None)
        -> (Tensor unpermuted_tokens, Tensor permuted_tokens_for_backward))");

constexpr Schema kMoeTokenUnpermute(R"(
    npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None,
        bool padded_mode=False, int[]? restore_shape=None) -> Tensor)");

// Only the gradient of probs needs permuted_tokens. They are saved through the extra argument
// `kept`, so that autograd does not hold them in a call without probs.
Results unpermute_with_saved_rows(Arguments<kMoeTokenUnpermuteSaving, kMoeTokenUnpermute> a) {
  const Tensor kept = a.given("probs") ? a.tensor("permuted_tokens").detach() : Tensor();
  return {a.call<kMoeTokenUnpermuteKeeping>({{"kept", kept}})[0], kept};
}

Results unpermute_one_output(Arguments<kMoeTokenUnpermute> a) {
  return {unpermute_with_saved_rows(a)[0]};
}

constexpr Schema kMoeTokenUnpermuteGrad(R"(
    npu_moe_token_unpermute_grad(Tensor permuted_tokens, Tensor grad_unpermuted_tokens,
        Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False,
        int[]? restore_shape=None) -> (Tensor, Tensor))");

constexpr Schema kMoeTokenUnpermuteGradV2(R"(
    npu_moe_token_unpermute_grad_v2(Tensor grad_unpermuted_tokens, Tensor sorted_indices,
        int permuted_tokens_size_0, ScalarType permuted_tokens_dtype, Tensor? probs=None,
        bool padded_mode=False, int[]? restore_shape=None, Tensor? permuted_tokens=None)
        -> (Tensor, Tensor))");

Results unpermute_grad(Arguments<kMoeTokenUnpermuteGrad, kMoeTokenUnpermuteGradV2> a) {
  In grad = a.check_rank("grad_unpermuted_tokens", 2, 2);
  In rows = a.check_rank("permuted_tokens", 2, 2);
  In probs = a.check_rank("probs", 2, 2);
  a.check(rows.defined() || !probs.defined(), "the gradient of probs needs permuted_tokens");
  const Tensor grad_rows = a.has("permuted_tokens_size_0")
                               ? a.result({a.integer("permuted_tokens_size_0"), grad.sym_size(1)},
                                          a["permuted_tokens_dtype"].toScalarType())
                               : a.result_like(rows);
  const Tensor grad_probs =
      probs.defined() ? a.result_like(probs) : a.result({}, grad.scalar_type());
  a.accept({"sorted_indices", "padded_mode", "restore_shape"});
  if (!a.is_meta() && (grad.numel() == 0 || grad_rows.numel() == 0))
    return {grad_rows.zero_(), grad_probs.zero_()};
  // Before CANN 9.1, and on the Ascend 950, the entry requires the rows even if it does not read
  // them.
  a.launch(aclnn::MoeTokenUnpermuteGrad, rows.defined() ? rows : a.result_like(grad_rows), grad,
           a.tensor("sorted_indices"), probs, a.flag("padded_mode"), a.integers("restore_shape"),
           grad_rows, grad_probs);
  return {grad_rows, grad_probs};
}

constexpr Derivative<kMoeTokenUnpermuteKeeping> kUnpermuteDerivative{
    .wrt = {"permuted_tokens", "probs"},
    .saved = {"sorted_indices", "probs", "kept"},
    .compute = [](Backward<kMoeTokenUnpermuteKeeping> b) {
      In grad = b.grads[0];
      const Tensor rows = b.given("probs")
                              ? b.tensor("kept")
                              : grad.new_empty_symint(b.input_shape("permuted_tokens"));
      return b.call<kMoeTokenUnpermuteGrad>(
          {{"permuted_tokens", rows}, {"grad_unpermuted_tokens", grad}});
    }};

constexpr Schema kMoeTokenPermuteWithRoutingMap(R"(
    npu_moe_token_permute_with_routing_map(Tensor tokens, Tensor routing_map, *, Tensor? probs=None,
        int? num_out_tokens=None, bool drop_and_pad=False) -> (Tensor, Tensor, Tensor))");

Results permute_with_map(Arguments<kMoeTokenPermuteWithRoutingMap> a) {
  In tokens = a.check_rank("tokens", 2, 2);
  In map = a.check_rank("routing_map", 2, 2);
  In probs = a.tensor("probs");
  const bool padded = a.flag("drop_and_pad");
  const SymInt wanted =
      a.given("num_out_tokens") ? SymInt(a.integer("num_out_tokens")) : tokens.sym_size(0);
  const SymInt unit = map.sym_size(padded ? 1 : 0);
  a.check(wanted >= 0, "num_out_tokens must not be negative");
  const SymInt rows = unit == 0 ? unit : wanted / unit * unit;
  const Tensor permuted = a.result({rows, tokens.sym_size(1)}, tokens.scalar_type());
  const Tensor picked = probs.defined() ? a.result({rows}, probs.scalar_type()) : Tensor();
  const Tensor sorted = a.result({rows}, at::kInt);
  a.check(tokens.sym_size(1) > 0, "tokens must have columns");  // or CANN would write no indices
  a.launch(aclnn::MoeTokenPermuteWithRoutingMap, tokens, map, probs, for_launch(wanted), padded,
           permuted, picked, sorted);
  return {permuted, picked, sorted};
}

constexpr Schema kMoeTokenPermuteWithRoutingMapGrad(R"(
    npu_moe_token_permute_with_routing_map_grad(Tensor permuted_token_out_grad, Tensor? probs_grad,
        Tensor sorted_indices, Tensor routing_map, SymInt experts_num, SymInt tokens_num,
        bool drop_and_pad) -> (Tensor, Tensor))");

Results permute_with_map_grad(Arguments<kMoeTokenPermuteWithRoutingMapGrad> a) {
  In grad = a.check_rank("permuted_token_out_grad", 2, 2);
  In grad_picked = a.tensor("probs_grad");
  const SymInt tokens = a["tokens_num"].toSymInt();
  const SymInt experts = a["experts_num"].toSymInt();
  const Tensor grad_tokens = a.result({tokens, grad.sym_size(1)}, grad.scalar_type());
  const Tensor grad_probs =
      grad_picked.defined() ? a.result({tokens, experts}, grad_picked.scalar_type()) : Tensor();
  a.launch(aclnn::MoeTokenPermuteWithRoutingMapGrad, grad, grad_picked,
           without_offset(a, a.tensor("sorted_indices")), a.tensor("routing_map"),
           for_launch(experts), for_launch(tokens), a.flag("drop_and_pad"), grad_tokens,
           grad_probs);
  if (!a.is_meta() && grad.numel() == 0) zero_outputs({grad_tokens, grad_probs});
  return {grad_tokens, grad_probs};
}

constexpr Derivative<kMoeTokenPermuteWithRoutingMap> kPermuteWithMapDerivative{
    .wrt = {"tokens", "probs"},
    .saved = {"routing_map", 2},
    .outputs = {0, 1},
    .compute = [](Backward<kMoeTokenPermuteWithRoutingMap> b) {
      const Shape& tokens = b.input_shape("tokens");
      const SymInt rows = b.outputs[2].toTensor().sym_size(0);
      Tensor grad = b.grads[0];
      Tensor grad_picked = b.grads[1];
      if (!grad.defined()) grad = grad_picked.new_zeros_symint({rows, tokens[1]});
      if (!grad_picked.defined() && !b.input_shape("probs").empty()) {
        grad_picked = grad.new_zeros_symint({rows});
      }
      return b.call<kMoeTokenPermuteWithRoutingMapGrad>(
          {{"permuted_token_out_grad", grad},
           {"probs_grad", grad_picked},
           {"sorted_indices", b.outputs[2]},
           {"experts_num", b.input_shape("routing_map")[1]},
           {"tokens_num", tokens[0]}});
    }};

constexpr Schema kMoeTokenUnpermuteWithRoutingMapImpl(R"(
    _npu_moe_token_unpermute_with_routing_map(Tensor permuted_tokens, Tensor sorted_indices,
        int[] restore_shape, *, Tensor? probs=None, Tensor? routing_map=None,
        bool drop_and_pad=False) -> (Tensor, Tensor, Tensor, Tensor))");

Results unpermute_with_map(Arguments<kMoeTokenUnpermuteWithRoutingMapImpl> a) {
  In rows = a.check_rank("permuted_tokens", 2, 2);
  In indices = a.tensor("sorted_indices");
  In probs = a.tensor("probs");
  const IntArrayRef shape = a.integers("restore_shape").value_or(IntArrayRef());
  a.check(shape.size() == 2, "restore_shape must have two sizes");
  const Tensor out = a.result({shape[0], shape[1]}, rows.scalar_type());
  const Tensor order = a.result_like(indices);
  const Tensor owners = a.result_like(indices);
  const Tensor picked = probs.defined() ? a.result_like(indices, probs.scalar_type()) : Tensor();
  a.launch(aclnn::MoeTokenUnpermuteWithRoutingMap, rows, without_offset(a, indices),
           a.tensor("routing_map"), probs, a.flag("drop_and_pad"), shape, out, order, owners,
           picked);
  if (!a.is_meta() && rows.numel() == 0) zero_outputs({out, order, owners, picked});
  if (!a.is_meta() && !a.flag("drop_and_pad")) zero_outputs({order, owners});
  return {out, order, owners, picked};
}

constexpr Schema kMoeTokenUnpermuteWithRoutingMap(R"(
    npu_moe_token_unpermute_with_routing_map(Tensor permuted_tokens, Tensor sorted_indices,
        int[] restore_shape, *, Tensor? probs=None, Tensor? routing_map=None,
        bool drop_and_pad=False) -> Tensor)");

Results unpermute_with_map_one_output(Arguments<kMoeTokenUnpermuteWithRoutingMap> a) {
  return {a.call<kMoeTokenUnpermuteWithRoutingMapImpl>()[0]};
}

constexpr Schema kMoeTokenUnpermuteWithRoutingMapGrad(R"(
    npu_moe_token_unpermute_with_routing_map_grad(Tensor unpermuted_tokens_grad, Tensor out_index,
        Tensor permuted_token_id, Tensor? routing_map, Tensor? permuted_tokens, Tensor? probs,
        bool drop_and_pad, int[] restore_shape) -> (Tensor, Tensor))");

// out_index holds the row of each slot. With padding, permuted_token_id holds each slot's token.
// Without padding, every token has the same number of slots, and -1 marks the unused ones.
Results unpermute_with_map_grad(Arguments<kMoeTokenUnpermuteWithRoutingMapGrad> a) {
  In grad = a.check_rank("unpermuted_tokens_grad", 2, 2);
  In probs = a.check_rank("probs", 2, 2);
  In map = a.check_rank("routing_map", 2, 2);
  In rows = a.check_rank("permuted_tokens", 2, 2);
  a.check_rank("out_index", 1, 1);
  const bool padded = a.flag("drop_and_pad");
  a.check(!probs.defined() || (rows.defined() && (padded || map.defined())),
          "the gradient of probs needs permuted_tokens and routing_map");
  a.accept({"permuted_token_id", "restore_shape"});  // restore_shape is the shape of grad
  const Tensor index = a.tensor("out_index").to(at::kLong);
  const SymInt count = index.sym_size(0);
  const SymInt top_k = count / grad.sym_size(0).max(1);
  const Tensor row = index.clamp_min(0);
  const Tensor unused = (index < 0).unsqueeze(1);
  const Tensor token = padded ? a.tensor("permuted_token_id").to(at::kLong)
                              : at::arange(count, index.options()).div(top_k, "floor");
  Tensor by_slot = grad.index_select(0, token).masked_fill(unused, 0);
  Tensor grad_probs;
  if (probs.defined()) {
    const SymInt experts = probs.sym_size(1);
    const Tensor expert = padded ? row.div(count / experts.max(1), "floor")
                                 : map.to(at::kFloat)
                                       .argsort(/*stable=*/true, 1, /*descending=*/true)
                                       .narrow_symint(1, 0, top_k)
                                       .flatten();
    const Tensor cell = token * experts + expert;
    const Tensor dots = (by_slot.to(at::kFloat) * rows.index_select(0, row)).sum(1);
    grad_probs = dots.new_zeros_symint({probs.sym_numel()})
                     .index_add(0, cell, dots)
                     .view_symint(probs.sym_sizes())
                     .to(probs.scalar_type());
    by_slot = (by_slot * probs.flatten().index_select(0, cell).unsqueeze(1)).to(grad.scalar_type());
  }
  return {by_slot.new_zeros_symint(by_slot.sym_sizes()).index_add(0, row, by_slot), grad_probs};
}

constexpr Derivative<kMoeTokenUnpermuteWithRoutingMapImpl> kUnpermuteWithMapDerivative{
    .wrt = {"permuted_tokens", "probs"},
    .saved = {"permuted_tokens", "sorted_indices", "probs", "routing_map", 1, 2},
    .compute = [](Backward<kMoeTokenUnpermuteWithRoutingMapImpl> b) {
      return b.call<kMoeTokenUnpermuteWithRoutingMapGrad>(
          {{"unpermuted_tokens_grad", b.grads[0]},
           {"out_index", b.flag("drop_and_pad") ? b.outputs[1] : b["sorted_indices"]},
           {"permuted_token_id", b.outputs[2]}});
    }};

constexpr Schema kMoeFinalizeRouting(R"(
    npu_moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2,
        Tensor? bias, Tensor? scales, Tensor expanded_src_to_dst_row, Tensor? export_for_source_row,
        int? drop_pad_mode=0, int? k=1) -> Tensor)");

Results finalize_routing(Arguments<kMoeFinalizeRouting> a) {
  a.check_rank("expanded_permuted_rows", 2, 3);
  a.check_rank("expanded_src_to_dst_row", 1, 1);
  In rows = a.tensor("expanded_permuted_rows");
  In indices = a.tensor("expanded_src_to_dst_row");
  Tensor scales = a.check_rank("scales", 2, 2);
  const int64_t top_k = a.integer("k", 1);
  a.check(top_k == 1 || (top_k > 1 && (!scales.defined() || scales.sym_size(1) == top_k)), "k is ",
          top_k, ", but must be the number of experts that a token chose");
  const SymInt tokens = scales.defined() ? scales.sym_size(0) : indices.sym_size(0) / top_k;
  // CANN infers k from the shape of the scales.
  if (!scales.defined() && top_k > 1 && !a.is_meta()) {
    scales = a.result({tokens, top_k}, rows.scalar_type()).fill_(1);
  }
  const Tensor out = a.result({tokens, rows.sym_size(-1)}, rows.scalar_type());
  a.launch(aclnn::MoeFinalizeRoutingV2, rows, indices, a.tensor("skip1"), a.tensor("skip2"),
           a.tensor("bias"), scales, a.tensor("export_for_source_row"), a.integer("drop_pad_mode"),
           out);
  return {out};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kMoeTokenPermute, permute>(library, kPermuteDerivative);
  define_operator<kMoeTokenPermuteGrad, permute_grad>(library);
  define_operator<kMoeTokenPermuteGradV2, permute_grad>(library);
  define_operator<kMoeTokenUnpermuteKeeping, unpermute>(library, kUnpermuteDerivative);
  define_composite<kMoeTokenUnpermuteSaving, unpermute_with_saved_rows>(library);
  define_composite<kMoeTokenUnpermute, unpermute_one_output>(library);
  define_operator<kMoeTokenUnpermuteGrad, unpermute_grad>(library);
  define_operator<kMoeTokenUnpermuteGradV2, unpermute_grad>(library);
  define_operator<kMoeTokenPermuteWithRoutingMap, permute_with_map>(library,
                                                                    kPermuteWithMapDerivative);
  define_operator<kMoeTokenPermuteWithRoutingMapGrad, permute_with_map_grad>(library);
  define_operator<kMoeTokenUnpermuteWithRoutingMapImpl, unpermute_with_map>(
      library, kUnpermuteWithMapDerivative);
  define_composite<kMoeTokenUnpermuteWithRoutingMap, unpermute_with_map_one_output>(library);
  define_composite<kMoeTokenUnpermuteWithRoutingMapGrad, unpermute_with_map_grad>(library);
  define_operator<kMoeFinalizeRouting, finalize_routing>(library);
}

}  // namespace npu
