// Copying each token to a row for each of its experts, and adding the experts' results up again.
#include "abi/aclnn/moe.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

// A symbolic size only goes to a launch that does not happen.
int64_t for_launch(const SymInt& size) { return size.maybe_as_int().value_or(0); }

In matrix(Arguments& a, std::string_view name) {
  a.check_rank(name, 2, 2);
  return a.tensor(name);
}

Results permute(Arguments& a) {
  In tokens = matrix(a, "tokens");
  a.check_rank("indices", 1, 2);
  const SymInt slots = a.tensor("indices").sym_numel();
  const int64_t wanted = a.integer("num_out_tokens");
  const SymInt rows = wanted > 0 ? slots.min(wanted) : slots + wanted;
  a.check(wanted >= 0 || rows >= 0, "num_out_tokens drops more rows than there are");
  const Tensor permuted = a.result({rows, tokens.sym_size(1)}, tokens.scalar_type());
  const Tensor sorted = a.result({slots}, at::kInt);
  a.launch(aclnn::MoeTokenPermute, tokens, a.tensor("indices"),
           wanted < 0 ? wanted : for_launch(rows), a.flag("padded_mode"), permuted, sorted);
  return {permuted, sorted};
}

Results permute_grad(Arguments& a) {
  In grad = matrix(a, "grad_permuted_tokens");
  a.check_rank("indices", 1, 2);
  In tokens = matrix(a, "tokens");
  In indices = a.tensor("indices");
  const bool sized = a.has("tokens_size_0");
  const Tensor out =
      a.result({sized ? SymInt(a.integer("tokens_size_0")) : tokens.sym_size(0), grad.sym_size(1)},
               sized ? a["tokens_dtype"].toScalarType() : tokens.scalar_type());
  const int64_t choices = sized                ? a.integer("num_topK")
                          : indices.dim() == 2 ? for_launch(indices.sym_size(1))
                                               : 1;
  a.launch(aclnn::MoeTokenPermuteGrad, grad, a.tensor("sorted_indices"), choices,
           a.flag("padded_mode"), out);
  return {out};
}

// The _v2 gradients take sizes as plain integers, to which torch.compile would specialize. So the
// derivatives call the others, with an unfilled tensor where only its shape matters.
constexpr Derivative kPermuteDerivative{
    .by = "tokens", .keeps = "indices 1", .compute = [](Backward& b) {
      In grad = b.grads[0];
      return b.call("npu_moe_token_permute_grad",
                    {{"tokens", grad.new_empty({1, 1}).expand_symint(b.input_shape("tokens"))},
                     {"grad_permuted_tokens", grad},
                     {"sorted_indices", b.outputs[1]}});
    }};

Results unpermute_keeping(Arguments& a) {
  In rows = matrix(a, "permuted_tokens");
  In probs = matrix(a, "probs");
  a.check_rank("sorted_indices", 1, 1);
  In indices = a.tensor("sorted_indices");
  const Tensor out = a.result({(probs.defined() ? probs : indices).sym_size(0), rows.sym_size(1)},
                              rows.scalar_type());
  a.accept({"kept"});
  a.launch(aclnn::MoeTokenUnpermute, rows, indices, probs, a.flag("padded_mode"),
           a.integers("restore_shape"), out);
  return {out};
}

// Only the gradient of probs needs the rows, so without probs autograd does not hold them.
Results unpermute_and_kept(Arguments& a) {
  const Tensor kept = a.given("probs") ? a.tensor("permuted_tokens").detach() : Tensor();
  return {a.call("_npu_moe_token_unpermute_keeping", {{"kept", kept}})[0], kept};
}

Results unpermute_grad(Arguments& a) {
  In grad = matrix(a, "grad_unpermuted_tokens");
  In rows = matrix(a, "permuted_tokens");
  In probs = matrix(a, "probs");
  a.check(rows.defined() || !probs.defined(), "the gradient of probs needs permuted_tokens");
  const Tensor grad_rows = a.has("permuted_tokens_size_0")
                               ? a.result({a.integer("permuted_tokens_size_0"), grad.sym_size(1)},
                                          a["permuted_tokens_dtype"].toScalarType())
                               : a.result_like(rows);
  const Tensor grad_probs =
      probs.defined() ? a.result_like(probs) : a.result({}, grad.scalar_type());
  a.accept({"sorted_indices", "padded_mode", "restore_shape"});
  if (!a.is_meta() && grad.numel() == 0) return {grad_rows.zero_(), grad_probs.zero_()};
  // Before CANN 9.1, and on the 950, the rows are required even where they are not read.
  a.launch(aclnn::MoeTokenUnpermuteGrad, rows.defined() ? rows : a.result_like(grad_rows), grad,
           a.tensor("sorted_indices"), probs, a.flag("padded_mode"), a.integers("restore_shape"),
           grad_rows, grad_probs);
  return {grad_rows, grad_probs};
}

constexpr Derivative kUnpermuteDerivative{
    .by = "permuted_tokens probs",
    .keeps = "sorted_indices probs kept",
    .compute = [](Backward& b) {
      In grad = b.grads[0];
      const Tensor rows = b.given("probs")
                              ? b.tensor("kept")
                              : grad.new_empty_symint(b.input_shape("permuted_tokens"));
      return b.call("npu_moe_token_unpermute_grad",
                    {{"permuted_tokens", rows}, {"grad_unpermuted_tokens", grad}});
    }};

Results permute_with_map(Arguments& a) {
  In tokens = matrix(a, "tokens");
  In map = matrix(a, "routing_map");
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
  a.launch(aclnn::MoeTokenPermuteWithRoutingMap, tokens, map, probs, for_launch(wanted), padded,
           permuted, picked, sorted);
  return {permuted, picked, sorted};
}

Results permute_with_map_grad(Arguments& a) {
  In grad = matrix(a, "permuted_token_out_grad");
  In grad_picked = a.tensor("probs_grad");
  const SymInt tokens = a["tokens_num"].toSymInt();
  const SymInt experts = a["experts_num"].toSymInt();
  const Tensor grad_tokens = a.result({tokens, grad.sym_size(1)}, grad.scalar_type());
  const Tensor grad_probs =
      grad_picked.defined() ? a.result({tokens, experts}, grad_picked.scalar_type()) : Tensor();
  a.launch(aclnn::MoeTokenPermuteWithRoutingMapGrad, grad, grad_picked, a.tensor("sorted_indices"),
           a.tensor("routing_map"), for_launch(experts), for_launch(tokens), a.flag("drop_and_pad"),
           grad_tokens, grad_probs);
  return {grad_tokens, grad_probs};
}

Results permute_with_map_backward(Backward& b) {
  const Shape& tokens = b.input_shape("tokens");
  const SymInt rows = b.outputs[2].toTensor().sym_size(0);
  Tensor grad = b.grads[0];
  Tensor grad_picked = b.grads[1];
  if (!grad.defined()) grad = grad_picked.new_zeros_symint({rows, tokens[1]});
  if (!grad_picked.defined() && !b.input_shape("probs").empty()) {
    grad_picked = grad.new_zeros_symint({rows});
  }
  return b.call("npu_moe_token_permute_with_routing_map_grad",
                {{"permuted_token_out_grad", grad},
                 {"probs_grad", grad_picked},
                 {"sorted_indices", b.outputs[2]},
                 {"experts_num", b.input_shape("routing_map")[1]},
                 {"tokens_num", tokens[0]}});
}

Results unpermute_with_map(Arguments& a) {
  In rows = matrix(a, "permuted_tokens");
  In indices = a.tensor("sorted_indices");
  In probs = a.tensor("probs");
  const IntArrayRef shape = a.integers("restore_shape").value_or(IntArrayRef());
  a.check(shape.size() == 2, "restore_shape must have two sizes");
  const Tensor out = a.result({shape[0], shape[1]}, rows.scalar_type());
  const Tensor order = a.result_like(indices);
  const Tensor owners = a.result_like(indices);
  const Tensor picked = probs.defined() ? a.result_like(indices, probs.scalar_type()) : Tensor();
  a.launch(aclnn::MoeTokenUnpermuteWithRoutingMap, rows, indices, a.tensor("routing_map"), probs,
           a.flag("drop_and_pad"), shape, out, order, owners, picked);
  return {out, order, owners, picked};
}

// out_index holds the row of each slot. With padding, permuted_token_id holds the slot's token.
// Without, every token has as many slots, and -1 marks those that it does not use.
Results unpermute_with_map_grad(Arguments& a) {
  In grad = matrix(a, "unpermuted_tokens_grad");
  In probs = matrix(a, "probs");
  In map = matrix(a, "routing_map");
  In rows = matrix(a, "permuted_tokens");
  a.check_rank("out_index", 1, 1);
  const bool padded = a.flag("drop_and_pad");
  a.check(!probs.defined() || (rows.defined() && (padded || map.defined())),
          "the gradient of probs needs permuted_tokens and routing_map");
  a.accept({"permuted_token_id", "restore_shape"});  // the latter is the shape of the gradient
  const Tensor index = a.tensor("out_index").to(at::kLong);
  const SymInt count = index.sym_size(0);
  const SymInt choices = count / grad.sym_size(0).max(1);
  const Tensor row = index.clamp_min(0);
  const Tensor unused = (index < 0).unsqueeze(1);
  const Tensor token = padded ? a.tensor("permuted_token_id").to(at::kLong)
                              : at::arange(count, index.options()).div(choices, "floor");
  Tensor by_slot = grad.index_select(0, token).masked_fill(unused, 0);
  Tensor grad_probs;
  if (probs.defined()) {
    const SymInt experts = probs.sym_size(1);
    const Tensor expert = padded ? row.div(count / experts.max(1), "floor")
                                 : map.to(at::kFloat)
                                       .argsort(/*stable=*/true, 1, /*descending=*/true)
                                       .narrow_symint(1, 0, choices)
                                       .flatten();
    const Tensor cell = token * experts + expert;
    const Tensor products = (by_slot.to(at::kFloat) * rows.index_select(0, row)).sum(1);
    grad_probs = products.new_zeros_symint({probs.sym_numel()})
                     .index_add(0, cell, products)
                     .view_symint(probs.sym_sizes())
                     .to(probs.scalar_type());
    by_slot = (by_slot * probs.flatten().index_select(0, cell).unsqueeze(1)).to(grad.scalar_type());
  }
  return {by_slot.new_zeros_symint(by_slot.sym_sizes()).index_add(0, row, by_slot), grad_probs};
}

constexpr Derivative kUnpermuteWithMapDerivative{
    .by = "permuted_tokens probs",
    .keeps = "permuted_tokens sorted_indices probs routing_map 1 2",
    .compute = [](Backward& b) {
      return b.call("npu_moe_token_unpermute_with_routing_map_grad",
                    {{"unpermuted_tokens_grad", b.grads[0]},
                     {"out_index", b.flag("drop_and_pad") ? b.outputs[1] : b["sorted_indices"]},
                     {"permuted_token_id", b.outputs[2]}});
    }};

Results finalize_routing(Arguments& a) {
  a.check_rank("expanded_permuted_rows", 2, 3);
  a.check_rank("expanded_src_to_dst_row", 1, 1);
  In rows = a.tensor("expanded_permuted_rows");
  In indices = a.tensor("expanded_src_to_dst_row");
  Tensor scales = matrix(a, "scales");
  const int64_t choices = a.integer("k", 1);
  a.check(choices == 1 || (choices > 1 && (!scales.defined() || scales.sym_size(1) == choices)),
          "k is ", choices, ", but must be the number of experts that a token chose");
  const SymInt tokens = scales.defined() ? scales.sym_size(0) : indices.sym_size(0) / choices;
  // CANN learns k from the scales.
  if (!scales.defined() && choices > 1 && !a.is_meta()) {
    scales = a.result({tokens, choices}, rows.scalar_type()).fill_(1);
  }
  const Tensor out = a.result({tokens, rows.sym_size(-1)}, rows.scalar_type());
  a.launch(aclnn::MoeFinalizeRoutingV2, rows, indices, a.tensor("skip1"), a.tensor("skip2"),
           a.tensor("bias"), scales, a.tensor("export_for_source_row"), a.integer("drop_pad_mode"),
           out);
  return {out};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None,
          bool padded_mode=False) -> (Tensor, Tensor))",
                  permute, kPermuteDerivative);
  define_operator(library, R"(
      npu_moe_token_permute_grad(Tensor tokens, Tensor grad_permuted_tokens, Tensor indices,
          Tensor sorted_indices, bool padded_mode=False) -> Tensor)",
                  permute_grad);
  define_operator(library, R"(
      npu_moe_token_permute_grad_v2(Tensor grad_permuted_tokens, Tensor sorted_indices,
          int tokens_size_0, ScalarType tokens_dtype, int num_topK, bool padded_mode=False)
          -> Tensor)",
                  permute_grad);
  define_operator(library, R"(
      _npu_moe_token_unpermute_keeping(Tensor permuted_tokens, Tensor sorted_indices,
          Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None,
          Tensor? kept=None) -> Tensor)",
                  unpermute_keeping, kUnpermuteDerivative);
  define_composite(library, R"(
      _npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices,
          Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None)
          -> (Tensor unpermuted_tokens, Tensor permuted_tokens_for_backward))",
                   unpermute_and_kept);
  define_composite(library, R"(
      npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None,
          bool padded_mode=False, int[]? restore_shape=None) -> Tensor)",
                   [](Arguments& a) { return Results{unpermute_and_kept(a)[0]}; });
  define_operator(library, R"(
      npu_moe_token_unpermute_grad(Tensor permuted_tokens, Tensor grad_unpermuted_tokens,
          Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False,
          int[]? restore_shape=None) -> (Tensor, Tensor))",
                  unpermute_grad);
  define_operator(library, R"(
      npu_moe_token_unpermute_grad_v2(Tensor grad_unpermuted_tokens, Tensor sorted_indices,
          int permuted_tokens_size_0, ScalarType permuted_tokens_dtype, Tensor? probs=None,
          bool padded_mode=False, int[]? restore_shape=None, Tensor? permuted_tokens=None)
          -> (Tensor, Tensor))",
                  unpermute_grad);
  define_operator(library, R"(
      npu_moe_token_permute_with_routing_map(Tensor tokens, Tensor routing_map, *,
          Tensor? probs=None, int? num_out_tokens=None, bool drop_and_pad=False) -> (Tensor,
          Tensor, Tensor))",
                  permute_with_map,
                  Derivative{.by = "tokens probs",
                             .keeps = "routing_map 2",
                             .compute = permute_with_map_backward,
                             .of = "0 1"});
  define_operator(library, R"(
      npu_moe_token_permute_with_routing_map_grad(Tensor permuted_token_out_grad,
          Tensor? probs_grad, Tensor sorted_indices, Tensor routing_map, SymInt experts_num,
          SymInt tokens_num, bool drop_and_pad) -> (Tensor, Tensor))",
                  permute_with_map_grad);
  define_operator(library, R"(
      _npu_moe_token_unpermute_with_routing_map(Tensor permuted_tokens, Tensor sorted_indices,
          int[] restore_shape, *, Tensor? probs=None, Tensor? routing_map=None,
          bool drop_and_pad=False) -> (Tensor, Tensor, Tensor, Tensor))",
                  unpermute_with_map, kUnpermuteWithMapDerivative);
  define_composite(
      library, R"(
      npu_moe_token_unpermute_with_routing_map(Tensor permuted_tokens, Tensor sorted_indices,
          int[] restore_shape, *, Tensor? probs=None, Tensor? routing_map=None,
          bool drop_and_pad=False) -> Tensor)",
      [](Arguments& a) { return Results{a.call("_npu_moe_token_unpermute_with_routing_map")[0]}; });
  define_composite(library, R"(
      npu_moe_token_unpermute_with_routing_map_grad(Tensor unpermuted_tokens_grad,
          Tensor out_index, Tensor permuted_token_id, Tensor? routing_map,
          Tensor? permuted_tokens, Tensor? probs, bool drop_and_pad, int[] restore_shape)
          -> (Tensor, Tensor))",
                   unpermute_with_map_grad);
  define_operator(library, R"(
      npu_moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2,
          Tensor? bias, Tensor? scales, Tensor expanded_src_to_dst_row,
          Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1) -> Tensor)",
                  finalize_routing);
}

}  // namespace npu
