// Translates the arguments of npu_fusion_attention and its variants into a CANN call.
#pragma once

#include "abi/aclnn/attention.h"
#include "csrc/ops/attention/fusion_attention_schemas.h"

namespace npu {

// The code that the forward and backward passes of every version share. CANN makes the checks that
// are missing here.
class FusionAttention {
 public:
  explicit FusionAttention(FusionAttentionArguments a)
      : a_(a),
        query_(a.tensor("query")),
        key_(a.tensor("key")),
        value_(a.tensor("value")),
        sink_(a.tensor("sink")),
        layout_(a.text("input_layout")),
        heads_(a.integer("head_num")),
        keep_prob_(a.real("keep_prob")),
        tnd_statistics_(a.choice("softmax_layout", {"", "TND"}) == 1),
        query_ends_(ends(a.arg("actual_seq_qlen"))),
        key_ends_(ends(a.arg("actual_seq_kvlen"))) {
    std::ranges::transform(layout_, layout_.begin(), [](unsigned char c) { return toupper(c); });
    a.check(
        packed() || layout_ == "BSH" || layout_ == "SBH" || layout_ == "BSND" || layout_ == "BNSD",
        "input_layout is '", layout_, "', but must be BSH, SBH, BSND, BNSD or TND");
    a.check(heads_ > 0, "head_num must be positive, not ", heads_);
    for (const Tensor* tensor : {&query_, &key_, &value_}) {
      a.check(tensor->dim() == std::ssize(layout_) && tensor->sym_numel() != 0,
              "a tensor of shape ", tensor->sym_sizes(), " is empty or not laid out as ", layout_);
    }
    a.check(
        packed() != query_ends_.empty() && (a.is_meta() || query_ends_.size() == key_ends_.size()),
        "actual_seq_qlen and actual_seq_kvlen, of equal lengths, go with the layout TND and "
        "with no other");
    a.check(packed() || !tnd_statistics_, "softmax_layout goes only with the layout TND");
    a.accept({"gen_mask_parallel", "sync", "workspace"});  // a launch brings its own workspace
  }

  bool has_dropout() const { return keep_prob_ > 0 && keep_prob_ < 1; }
  Tensor placeholder() const { return a_.no_result(query_.scalar_type()); }

  SymInt score_count() const {
    if (!packed()) return size(query_, 'B') * heads_ * size(query_, 'S') * size(key_, 'S');
    const auto length = [](IntArrayRef ends, size_t i, In tokens) {
      const int64_t limit = tokens.sym_size(0).maybe_as_int().value_or(INT32_MAX);
      const auto end = [&](size_t j) { return std::clamp<int64_t>(ends[j], 0, limit); };
      return std::max<int64_t>(end(i) - (i > 0 ? end(i - 1) : 0), 0);
    };
    int64_t count = 0;
    for (size_t i = 0; i < std::min(query_ends_.size(), key_ends_.size()); ++i) {
      count += length(query_ends_, i, query_) * length(key_ends_, i, key_);
    }
    return count * heads_;
  }

  // Returns the attention output, and the maximum and the sum of each softmax.
  Results forward(In dropout_mask) const {
    const SymInt last_size = layout_.ends_with('D')
                                 ? value_.sym_size(-1)
                                 : query_.sym_size(-1) * value_.sym_size(-1) / key_.sym_size(-1);
    const Shape rows = packed() ? Shape{query_.sym_size(0), heads_, 8}
                                : Shape{size(query_, 'B'), heads_, size(query_, 'S'), 8};
    const Tensor out =
        result(a_.arg("attention_score"), with_size(query_, -1, last_size), query_.scalar_type());
    const Tensor maxima = result(a_.arg("softmax_max"), rows, at::kFloat);
    const Tensor sums = result(a_.arg("softmax_sum"), rows, at::kFloat);

    const std::tuple operands(query_, key_, value_);
    const std::tuple results(maxima, sums, placeholder(), out);
    const auto masks = this->masks(dropout_mask);
    if (sink_.defined() && packed()) {
      run(aclnn::FlashAttentionVarLenScoreV5, std::tuple(query_, Tensor(), key_, Tensor(), value_),
          masks, std::tuple(sink_), prefix(), ends(), kNoStarts, options(), kAddThenScale,
          softmax_layout(), results);
    } else if (sink_.defined()) {
      run(aclnn::FlashAttentionScoreV3, operands, masks, std::tuple(sink_), prefix(), kNoStarts,
          options(), kAddThenScale, results);
    } else if (tnd_statistics_) {
      run(aclnn::FlashAttentionVarLenScoreV4, operands, masks, prefix(), ends(), options(),
          softmax_layout(), results);
    } else if (packed()) {
      run(aclnn::FlashAttentionVarLenScore, operands, masks, prefix(), ends(), options(), results);
    } else {
      run(aclnn::FlashAttentionScore, operands, masks, prefix(), options(), results);
    }
    return {out, maxima, sums};
  }

  // CANN reserves an output for the gradient of pse, but does not compute it.
  Results backward(In dropout_mask) const {
    a_.check(a_.given("softmax_max") && a_.given("softmax_sum") && a_.given("attention_in"),
             "softmax_max, softmax_sum and attention_in are needed");
    const Tensor dq = result(a_.arg("dq"), query_.sym_sizes(), query_.scalar_type());
    const Tensor dk = result(a_.arg("dk"), key_.sym_sizes(), key_.scalar_type());
    const Tensor dv = result(a_.arg("dv"), value_.sym_sizes(), value_.scalar_type());
    const Tensor dpse = a_.has("dpse") ? a_.tensor("dpse") : placeholder();
    const Tensor dsink =
        result(a_.arg("dsink"), sink_.defined() ? shape_of(sink_) : Shape{0}, at::kFloat);

    const std::tuple operands(query_, key_, value_, a_.tensor("dy"));
    const auto saved = std::tuple_cat(masks(dropout_mask),
                                      std::tuple(a_.tensor("softmax_max"), a_.tensor("softmax_sum"),
                                                 placeholder(), a_.tensor("attention_in")));
    const std::tuple results(dq, dk, dv, dpse);
    if (sink_.defined() && packed()) {
      run(aclnn::FlashAttentionUnpaddingScoreGradV5,
          std::tuple(query_, Tensor(), key_, Tensor(), value_, a_.tensor("dy")), saved,
          std::tuple(sink_), prefix(), ends(), kNoStarts, options(), kAddThenScale,
          softmax_layout(), std::tuple(dq, placeholder(), dk, placeholder(), dv, dpse, dsink));
    } else if (sink_.defined()) {
      run(aclnn::FlashAttentionScoreGradV3, operands, saved, std::tuple(sink_), prefix(), kNoStarts,
          options(), kAddThenScale, results, std::tuple(dsink));
    } else if (tnd_statistics_) {
      run(aclnn::FlashAttentionUnpaddingScoreGradV4, operands, saved, prefix(), ends(), options(),
          results, softmax_layout());
    } else if (packed()) {
      run(aclnn::FlashAttentionUnpaddingScoreGrad, operands, saved, prefix(), ends(), options(),
          results);
    } else {
      run(aclnn::FlashAttentionScoreGrad, operands, saved, prefix(), options(), results);
    }
    return {dq, dk, dv, Tensor(), dsink};
  }

 private:
  // Each entry takes a different selection of these groups of parameters.
  using Pair = std::tuple<IntArrayRef, IntArrayRef>;
  static constexpr Pair kNoStarts{};
  static constexpr std::tuple<int64_t> kAddThenScale{1};

  Pair ends() const { return {query_ends_, key_ends_}; }
  std::tuple<IntArrayRef> prefix() const { return a_.integers("prefix").value_or(IntArrayRef()); }
  std::tuple<std::string_view> softmax_layout() const {
    return tnd_statistics_ ? "same_as_input" : "";
  }

  std::tuple<Tensor, Tensor, Tensor, Tensor> masks(In dropout_mask) const {
    return {a_.tensor("pse"), dropout_mask, Tensor(), a_.tensor("atten_mask")};
  }

  std::tuple<double, double, int64_t, int64_t, int64_t, std::string_view, int64_t, int64_t>
  options() const {
    return {a_.real("scale|scale_value"),
            keep_prob_,
            a_.integer("pre_tockens"),
            a_.integer("next_tockens"),
            heads_,
            layout_,
            a_.integer("inner_precise"),
            a_.integer("sparse_mode")};
  }

  template <class Entry, class... Groups>
  void run(Entry& entry, const Groups&... groups) const {
    std::apply([&](const auto&... all) { a_.launch(entry, all...); }, std::tuple_cat(groups...));
  }

  bool packed() const { return layout_ == "TND"; }

  SymInt size(In tensor, char letter) const {
    return tensor.sym_size(static_cast<int64_t>(layout_.find(letter)));
  }

  // Returns the given argument in an out= overload, and otherwise a new tensor.
  Tensor result(NamedArgument out, c10::SymIntArrayRef shape, ScalarType dtype) const {
    if (!out.exists()) return a_.result(shape, dtype);
    In given = out.tensor();
    out.check(given.sym_sizes() == shape, " has the shape ", given.sym_sizes(), ", but needs ",
              shape);
    return given;
  }

  std::vector<int64_t> ends(NamedArgument argument) const {
    if (!argument.given()) return {};
    if (!argument.value().isTensor()) return argument.integers()->vec();
    In tensor = argument.tensor();
    if (tensor.sym_numel() == 0) return {};
    if (a_.is_meta()) return {0};  // the values do not affect any shape
    argument.check(
        tensor.is_cpu() && tensor.dim() == 1 && at::isIntegralType(tensor.scalar_type(), false),
        " must be a vector of integers on the CPU");
    const Tensor wide = tensor.to(at::kLong).contiguous();
    return IntArrayRef(wide.const_data_ptr<int64_t>(), wide.numel()).vec();
  }

  FusionAttentionArguments a_;
  In query_;
  In key_;
  In value_;
  In sink_;
  std::string layout_;
  int64_t heads_;
  double keep_prob_;
  bool tnd_statistics_;  // whether a packed batch's softmax statistics have the layout of its
                         // queries
  std::vector<int64_t> query_ends_, key_ends_;
};

}  // namespace npu
