// The first-phase checks of inference attention that depend on the layout, or on which features a
// call combines.
#include <bit>
#include <ranges>

#include "abi/aclnn/attention.h"
#include "emulator/opapi/arguments.h"
#include "emulator/ops/attention/inference_call.h"
#include "generated/attention.h"

namespace emu {
namespace inference {
namespace {

bool is_half(aclDataType dtype) { return dtype == ACL_FLOAT16 || dtype == ACL_BF16; }

class Checker {
 public:
  explicit Checker(const Arguments& a) : a_(a), call_(a) {}

  void check() const {
    check_shapes();
    check_sizes();
    if (call_.packed) check_packing();
    if (call_.paged) check_paging();
    if (call_.has_rope) check_rope();
    if (call_.masking == Masking::kWhole) check_mask();
    if (call_.masking == Masking::kTree) check_tree();
    if (!on_950_ && is_fused_) check_left_padding();
    if (a_.tensor("pseShift")) check_pse();
    if (a_.tensor("keySharedPrefix")) check_prefix();
    if (a_.tensor("learnableSink")) check_sink();
    is_half(query_.dtype) ? check_dequantization() : check_quantized_query();
    check_quantized_result();
  }

 private:
  Grid cache_grid(ParameterName name) const {
    const View& view = *a_.tensor(name);
    Grid grid(name.text(), view.sizes(), call_.cache_layout(view.rank), call_.key_heads);
    refuse_unless(!is_half_byte(view.dtype) || view.strides().back() == 1, name,
                  " must be packed along its last dimension");
    if (view.dtype == ACL_INT32) grid.width *= 8;
    return grid;
  }

  void require_grid(ParameterName name, const Grid& grid, const Grid& like, int64_t width) const {
    refuse_unless(grid.batch == like.batch && grid.length == like.length && grid.width == width,
                  name, " has the shape ", a_.sizes(name), ", but needs a batch of ", like.batch,
                  ", ", like.length, " tokens and heads of width ", width);
  }

  void refuse_with(std::string_view feature, ParameterNames names) const {
    for (const ParameterName name : names) {
      refuse_unless(a_.tensor(name) == nullptr, name, " cannot be used with ", feature);
    }
  }

  // Whether the A2 or A3 gives the call to its separate kernel for plain packed sequences.
  bool uses_packed_kernel() const {
    const View* sink = a_.tensor("learnableSink");
    if (on_950_ || !is_fused_ || a_.text("inputLayout") != "TND" || call_.has_rope ||
        (sink != nullptr && sink->dtype == ACL_BF16 && width_ == 64)) {
      return false;
    }
    const int64_t precision = a_.integer("innerPrecise");
    const bool takes_heads = call_.heads == call_.key_heads
                                 ? !(query_.dtype == ACL_BF16 && precision == 1) &&
                                       !(call_.mode == 0 && a_.tensor("attenMask"))
                                 : precision == 0;
    return takes_heads && (call_.mode == 0 || call_.mode == 3 || call_.mode == 4) &&
           width_ == value_width_ && width_ <= 256 &&
           (!call_.paged || (key_.rank == 3 && call_.block_size <= 512));
  }

  // Returns how many columns a mask or another per-key tensor must have.
  int64_t needed_columns() const {
    if (!call_.paged) return call_.prefix + (call_.packed ? call_.most_keys : call_.key.length);
    const int64_t used = (call_.most_keys + call_.block_size - 1) / call_.block_size;
    return call_.block_size * (call_.decodes ? a_.sizes(kTable)[1] : used);
  }

  void check_shapes() const {
    require_grid("key", cache_grid("key"), call_.key, width_);
    require_grid("value", cache_grid("value"), call_.key, value_width_);
    require_grid("attentionOut",
                 Grid("attentionOut", out_.sizes(), call_.result_layout, call_.heads), call_.query,
                 value_width_);
    if (a_.integer("softmaxLseFlag", 0) == 0) return;
    const View* lse = a_.tensor("softmaxLse");
    refuse_unless(lse != nullptr && lse->dtype == ACL_FLOAT,
                  "softmaxLseFlag needs a softmaxLse of float32");
    require_grid("softmaxLse", Grid("softmaxLse", lse->sizes(), call_.lse_layout(), call_.heads),
                 call_.query, 1);
  }

  void check_sizes() const {
    refuse_unless(width_ >= 1 && width_ <= 512, "a head has ", width_,
                  " elements, but may have 512");
    refuse_unless(width_ == value_width_ || (width_ == 192 && value_width_ == 128) ||
                      (on_950_ && std::max(width_, value_width_) <= 128 && value_width_ > 0),
                  "heads of key and value have ", width_, " and ", value_width_,
                  " elements, but must have as many, or 192 and 128");
    const int64_t unit = has_4_bits_ ? 64 : is_half(key_.dtype) && is_half(out_.dtype) ? 16 : 32;
    // Before the 950, only the first phase of PromptFlashAttention pads the heads of a prompt.
    const bool lenient =
        call_.decodes ? !has_4_bits_ && !a_.tensor("pseShift")
                      : unit == 16 && call_.layout == call_.result_layout &&
                            (on_950_ || (!is_fused_ && !call_.packed && call_.query.batch <= 128));
    refuse_unless(lenient || (width_ % unit == 0 && value_width_ % unit == 0), "heads have ",
                  width_, " and ", value_width_, " elements, but such a call needs a multiple of ",
                  unit);
    refuse_unless(call_.query.batch <= 65536, "the batch may have 65536 sequences");
    const int64_t precision = a_.integer("innerPrecise");
    refuse_unless(precision >= 0 && precision <= 3, "there is no innerPrecise ", precision);
    if (on_950_) return;
    refuse_unless(call_.heads <= 256 && (call_.has_rope || call_.heads / call_.key_heads <= 64),
                  "numHeads is ", call_.heads, ", but may be 256, and 64 times numKeyValueHeads");
    refuse_unless(!call_.decodes || call_.layout != "BNSD" || call_.result_layout != "BSND",
                  "the layout BNSD_BSND needs more than one query");
  }

  void check_packing() const {
    refuse_with(call_.layout, {"pseShift", "keySharedPrefix", "queryPaddingSize", "kvPaddingSize"});
    if (on_950_) return;
    refuse_unless(call_.sequences.size() <= 4096, call_.layout, " may have 4096 sequences");
    refuse_unless(!call_.paged || a_.sizes(kTable)[0] == std::ssize(call_.sequences), call_.layout,
                  " needs exactly one row of blockTable for each sequence");
    if (call_.has_rope) return;
    refuse_with(call_.layout, {"antiquantScale", "keyAntiquantScale", "quantScale2", kScoreScale});
    refuse_unless(width_ <= 256, "a head has ", width_, " elements, but ", call_.layout,
                  " without queryRope takes at most 256");
  }

  void check_paging() const {
    refuse_with("blockTable",
                {"keySharedPrefix", "queryPaddingSize", "kvPaddingSize", kScoreScale});
    refuse_unless(on_950_ || !has_4_bits_, "int4 cannot be used with blockTable");
    const bool flexible = call_.has_rope || call_.packed || width_ == 64 || width_ == 128;
    const int64_t unit = has_4_bits_                 ? 64
                         : !is_half(key_.dtype)      ? 32
                         : flexible || call_.decodes ? 16
                                                     : 128;
    const int64_t most = is_half(key_.dtype) && (flexible || !call_.decodes) ? 1024 : 512;
    refuse_unless(call_.block_size % unit == 0 && call_.block_size <= most, "blockSize is ",
                  call_.block_size, ", but such a call needs a multiple of ", unit, " up to ",
                  most);
    refuse_unless(key_.rank != 3 || call_.key_heads * width_ <= 65535,
                  "a cache of three dimensions may have 65535 elements for each token");
    refuse_unless(on_950_ || key_.rank != 5 || !is_half(key_.dtype) || call_.has_rope ||
                      width_ == 64 || width_ == 128 || width_ != value_width_,
                  "a cache of five dimensions needs heads of 64 or 128");
    for (const ParameterName name : ParameterNames{"key", "value", "keyRope"}) {
      const View* cache = a_.tensor(name);
      refuse_unless(cache == nullptr || cache->rank != 5 || has_4_bits_ ||
                        cache->sizes()[4] == (is_half(cache->dtype) ? 16 : 32),
                    "the last of the five dimensions of ", name, " must have 32 bytes");
    }
  }

  void check_rope() const {
    refuse_with("queryRope", {"pseShift", "keySharedPrefix", "queryPaddingSize", "kvPaddingSize",
                              "antiquantScale", kScoreScale});
    if (!on_950_) refuse_with("queryRope", {"quantScale2"});
    const View& rope = *a_.tensor("queryRope");
    require_grid("queryRope", Grid("queryRope", rope.sizes(), call_.layout, call_.heads),
                 call_.query, 64);
    require_grid("keyRope", cache_grid("keyRope"), call_.key, 64);
    const aclDataType dtype = is_half(query_.dtype) ? query_.dtype : ACL_BF16;
    refuse_unless(
        rope.dtype == dtype && a_.tensor("keyRope")->dtype == dtype && key_.dtype == query_.dtype,
        "queryRope and keyRope must be ", dtype_name(dtype), ", and key like query");
    refuse_unless(width_ == 128 || width_ == 512, "a head has ", width_,
                  " elements, but with queryRope it needs 128 or 512");
    if (width_ == 128) return;
    refuse_unless(call_.key_heads == 1 && call_.mode != 1 && call_.mode != 2,
                  "heads of 512 with queryRope need numKeyValueHeads 1, and no sparseMode 1 or 2");
    refuse_unless(on_950_ || (call_.heads <= 128 && std::has_single_bit<uint64_t>(call_.heads)),
                  "heads of 512 with queryRope need numHeads to be a power of two up to 128");
  }

  void check_mask() const {
    const Sizes sizes = a_.sizes("attenMask");
    refuse_unless(sizes.size() >= (on_950_ ? 3 : 2) && sizes.size() <= 4 &&
                      (sizes.size() < 4 || sizes[1] == 1),
                  "attenMask has the shape ", sizes, ", but must be [B or 1, 1, Q_S, KV_S] or ",
                  on_950_ ? "[B or 1, Q_S, KV_S]" : "an end of that");
    refuse_unless(!uses_packed_kernel(),
                  "such a call with TND takes attenMask only in sparseMode 3 or 4");
    const bool takes_matrix =
        !call_.has_rope && !call_.packed && width_ == value_width_ &&
        (call_.layout == call_.result_layout || call_.result_layout == "BSND");
    refuse_unless(sizes.size() > 2 || !is_fused_ || takes_matrix,
                  "such a call needs an attenMask of three or four dimensions");
    require_scores("attenMask", Grid("attenMask", sizes, call_.mask_layout(sizes.size()), 1),
                   false);
  }

  void check_left_padding() const {
    refuse_unless(!a_.tensor("queryPaddingSize") || !a_.integers("actualSeqLengths").empty(),
                  "queryPaddingSize needs actualSeqLengths");
    refuse_unless(!a_.tensor("kvPaddingSize") || !a_.integers("actualSeqLengthsKv").empty(),
                  "kvPaddingSize needs actualSeqLengthsKv");
  }

  void check_pse() const {
    const View& pse = *a_.tensor("pseShift");
    const aclDataType dtype = is_half(query_.dtype) ? query_.dtype : ACL_FLOAT16;
    refuse_unless(pse.dtype == dtype, "pseShift must be ", dtype_name(dtype));
    require_scores("pseShift", Grid("pseShift", pse.sizes(), "BNSD", call_.heads), on_950_);
  }

  void require_scores(ParameterName name, const Grid& grid, bool may_have_one_row) const {
    const int64_t rows = call_.packed ? call_.most_queries : call_.query.length;
    const int64_t count = std::ssize(call_.sequences);
    refuse_unless((grid.batch == 1 || grid.batch == count) && grid.width >= needed_columns() &&
                      (grid.length >= rows || (may_have_one_row && grid.length == 1)),
                  name, " has the shape ", a_.sizes(name), ", but needs a batch of 1 or ", count,
                  ", and at least ", rows, " rows and ", needed_columns(), " columns");
  }

  void check_tree() const {
    refuse_with("sparseMode 9", {"pseShift", "keySharedPrefix", "queryPaddingSize", "kvPaddingSize",
                                 "quantScale2"});
    refuse_unless(call_.has_rope || (key_.rank == 5 && !is_half(key_.dtype)),
                  "sparseMode 9 needs queryRope, or a quantized cache of five dimensions");
    int64_t squares = 0;
    for (const Sequence& sequence : call_.sequences) {
      refuse_unless(sequence.queries.size() <= sequence.keys.size(),
                    "sparseMode 9 needs at least as many keys as queries");
      squares += sequence.queries.size() * sequence.queries.size();
    }
    const std::array batched{call_.query.batch, call_.query.length, call_.query.length};
    const Sizes wanted = call_.packed ? Sizes(&squares, 1) : batched;
    refuse_unless(a_.tensor("attenMask")->has_shape(wanted), "attenMask has the shape ",
                  a_.sizes("attenMask"), ", but sparseMode 9 takes ", wanted);
  }

  void check_prefix() const {
    refuse_with("keySharedPrefix", {"queryPaddingSize", "kvPaddingSize", kScoreScale});
    Grid single = cache_grid("keySharedPrefix");
    single.batch = 1;
    require_grid("keySharedPrefix", cache_grid("keySharedPrefix"), single, width_);
    require_grid("valueSharedPrefix", cache_grid("valueSharedPrefix"), single, value_width_);
  }

  void check_sink() const {
    refuse_with("learnableSink",
                {"pseShift", "keySharedPrefix", "queryPaddingSize", "kvPaddingSize", "quantScale2",
                 "keyAntiquantScale", "antiquantScale", kScoreScale});
    refuse_unless((on_950_ || call_.packed) && value_width_ <= 128,
                  "learnableSink needs heads of at most 128 in value",
                  on_950_ ? "" : ", and the layout TND or NTD");
    if (on_950_) return;
    const aclDataType dtype = uses_packed_kernel() ? query_.dtype : ACL_BF16;
    refuse_unless(a_.tensor("learnableSink")->dtype == dtype,
                  "such a call needs a learnableSink of ", dtype_name(dtype));
    refuse_unless(!uses_packed_kernel() || a_.integer("innerPrecise") == 0,
                  "learnableSink needs innerPrecise 0");
  }

  void require_alike(ParameterName offset_name, ParameterName scale_name) const {
    const View* offset = a_.tensor(offset_name);
    const View* scale = a_.tensor(scale_name);
    refuse_unless(offset == nullptr || (scale != nullptr && offset->dtype == scale->dtype &&
                                        offset->has_shape(scale->sizes())),
                  offset_name, " must have the dtype and shape of ", scale_name);
  }

  void check_scale(ParameterName name, Sizes sizes, int64_t mode, int64_t width) const {
    refuse_unless(mode >= 0 && mode <= (on_950_ ? 6 : 5) && (call_.paged || mode < 4 || mode == 6),
                  "the mode ", mode, " of ", name, " does not exist, or needs blockTable");
    const int64_t count = std::ssize(call_.sequences);
    const int64_t heads = call_.key_heads;
    const int64_t given = sizes.size() > (mode == 6 ? 1 : 0) ? sizes.end()[mode == 6 ? -2 : -1] : 0;
    const int64_t tokens = std::max(given, needed_columns());
    const std::array<std::vector<int64_t>, 7> shapes{{{heads, width},
                                                      {count, tokens},
                                                      {heads},
                                                      {count, heads, tokens},
                                                      {call_.key.batch, call_.block_size},
                                                      {call_.key.batch, heads, call_.block_size},
                                                      {count, heads, tokens, width / 32}}};
    const auto fits = [&](Sizes shape) {
      const auto counts = std::views::filter([](int64_t size) { return size != 1; });
      return std::ranges::equal(sizes | counts, shape | counts);
    };
    const bool flat = mode == 0 && (fits({}) || fits(std::array{heads * width}));
    refuse_unless(flat || fits(shapes.at(mode)), name, " has the shape ", a_.sizes(name),
                  ", but the mode ", mode, " takes ", Sizes(shapes.at(mode)));
    const aclDataType dtype = mode == 6                ? ACL_FLOAT8_E8M0
                              : mode == 0 || mode == 2 ? query_.dtype
                                                       : ACL_FLOAT;
    refuse_unless(a_.tensor(name)->dtype == dtype, name, " must be ", dtype_name(dtype),
                  " in the mode ", mode);
    refuse_unless((mode == 6) == (key_.dtype == ACL_FLOAT4_E2M1),
                  "the mode 6 and a key of float4 need each other");
  }

  void check_dequantization() const {
    refuse_with("a query of floats",
                {kScoreScale, "quantScale1", kContextScale, "dequantScaleQuery"});
    require_alike("antiquantOffset", "antiquantScale");
    require_alike("keyAntiquantOffset", "keyAntiquantScale");
    require_alike("valueAntiquantOffset", "valueAntiquantScale");
    if (is_half(key_.dtype)) {
      refuse_unless(key_.dtype == query_.dtype, "query and key differ in dtype");
      return refuse_with("a key of floats", {"antiquantScale", "keyAntiquantScale"});
    }
    const bool integers =
        key_.dtype == ACL_INT8 || key_.dtype == ACL_INT4 || key_.dtype == ACL_INT32;
    if (!integers) refuse_with("a key of narrow floats", {"antiquantOffset", "keyAntiquantOffset"});
    refuse_unless(call_.most_queries <= 1 || !integers || !has_4_bits_,
                  "a key of int4 needs a single query");
    const bool prefills = !call_.decodes && key_.dtype == ACL_INT8;
    if (a_.tensor("keyAntiquantScale")) {
      const int64_t mode = a_.integer("keyAntiquantMode");
      refuse_unless(
          !prefills ||
              (mode <= 1 && query_.dtype == ACL_BF16 && !call_.packed && call_.query.length <= 16),
          "with several queries, keyAntiquantScale needs at most 16 of them, in bfloat16, ",
          "the mode 0 or 1, and a layout with a batch");
      check_scale("keyAntiquantScale", a_.sizes("keyAntiquantScale"), mode, width_);
      return check_scale("valueAntiquantScale", a_.sizes("valueAntiquantScale"),
                         a_.integer("valueAntiquantMode"), value_width_);
    }
    const Sizes both = a_.sizes("antiquantScale");
    refuse_unless(!both.empty() && both[0] == 2 && width_ == value_width_, "a key of ",
                  dtype_name(key_.dtype),
                  " needs keyAntiquantScale, or an antiquantScale whose first size is 2");
    const int64_t mode = call_.decodes ? a_.integer("antiquantMode", 0) : 0;
    refuse_unless(mode <= 1, "there is no antiquantMode ", mode);
    refuse_unless(!prefills || query_.dtype == ACL_FLOAT16,
                  "with several queries, antiquantScale needs float16");
    check_scale("antiquantScale", both.subspan(1), mode, width_);
  }

  void require_one_element(ParameterName name) const {
    refuse_unless(a_.tensor(name) != nullptr && a_.tensor(name)->numel == 1, "such a query needs ",
                  name.first_alternative(), ", with one element");
  }

  void check_quantized_query() const {
    refuse_unless(key_.dtype == query_.dtype, "query and key differ in dtype");
    refuse_with("a quantized query", {"antiquantScale", "antiquantOffset", "keyAntiquantOffset"});
    if (!call_.has_rope) {
      refuse_unless(query_.dtype == ACL_INT8, "a query of ", dtype_name(query_.dtype),
                    " is only emulated with queryRope");
      refuse_unless(!call_.decodes, "a query of int8 needs several tokens, or queryRope");
      refuse_with("int8 without queryRope", {"keyAntiquantScale", "dequantScaleQuery"});
      for (const ParameterName name : ParameterNames{kScoreScale, "quantScale1", kContextScale}) {
        require_one_element(name);
      }
      return;
    }
    refuse_with("queryRope", {"quantScale1", kContextScale, "quantScale2"});
    refuse_unless(width_ == 512 && (query_.dtype != ACL_INT8 || key_.rank == 5),
                  "a quantized query with queryRope needs heads of 512, and int8 a cache of five "
                  "dimensions");
    refuse_unless(a_.integer("valueAntiquantMode") == 0, "valueAntiquantMode must be 0");
    for (const ParameterName name : ParameterNames{"keyAntiquantScale", "valueAntiquantScale"}) {
      require_one_element(name);
      refuse_unless(a_.tensor(name)->dtype == ACL_FLOAT, name, " must be float32");
    }
    const std::array merged{call_.query.batch, call_.query.length, call_.heads};
    const Sizes rows = call_.layout == "BSH" ? merged : query_.sizes().first(query_.rank - 1);
    refuse_unless(std::ranges::equal(a_.sizes("dequantScaleQuery"), rows),
                  "such a query needs a dequantScaleQuery of shape ", rows);
  }

  void check_quantized_result() const {
    require_alike("quantOffset2", "quantScale2");
    const View* scale = a_.tensor("quantScale2");
    if (scale == nullptr) {
      const aclDataType dtype = is_half(query_.dtype) ? query_.dtype
                                : call_.has_rope      ? ACL_BF16
                                                      : ACL_FLOAT16;
      return refuse_unless(out_.dtype == dtype, "attentionOut must be ", dtype_name(dtype));
    }
    refuse_unless(!is_half(out_.dtype), "quantScale2 needs a quantized attentionOut");
    refuse_unless(scale->dtype == ACL_FLOAT || query_.dtype == ACL_BF16,
                  "quantScale2 must be float32, unless query is bfloat16");
    refuse_unless(scale->numel == 1 || scale->numel == call_.heads * value_width_,
                  "quantScale2 has ", scale->numel, " elements, but needs 1 or ",
                  call_.heads * value_width_);
    refuse_unless(call_.mode != 4 || (call_.before >= 0 && call_.after >= 0),
                  "quantScale2 cannot be used with a negative preTokens or nextTokens");
    if (a_.tensor("quantOffset2") == nullptr || call_.masking == Masking::kNone) return;
    for (const Sequence& sequence : call_.sequences) {
      const int64_t last = sequence.queries.size() - 1;
      refuse_unless(
          call_.decodes || last < 0 ||
              (call_.visible(sequence, 0).size() > 0 && call_.visible(sequence, last).size() > 0),
          "quantOffset2 cannot be used where some query sees no key");
    }
  }

  const Arguments& a_;
  Call call_;
  const View& query_ = *a_.tensor("query");
  const View& key_ = *a_.tensor("key");
  const View& out_ = *a_.tensor("attentionOut");
  int64_t width_ = call_.query.width;
  int64_t value_width_ = cache_grid("value").width;
  bool has_4_bits_ = is_half_byte(key_.dtype) || key_.dtype == ACL_INT32;
  bool on_950_ = operator_settings().chip.family == Family::k950;
  bool is_fused_ = a_.has("softmaxLseFlag");  // a version of FusedInferAttentionScore
};

// CANN makes these checks in the tiling.
void check_limits(const Arguments& a) {
  try {
    Checker(a).check();
  } catch (const Error& error) {
    fail(ACLNN_ERR_INNER_TILING_ERROR, error.what());
  }
}

}  // namespace
}  // namespace inference

CHECK_ARGUMENTS(FusedInferAttentionScoreV3, inference::check_limits);
CHECK_ARGUMENTS(FusedInferAttentionScoreV4, inference::check_limits);
CHECK_ARGUMENTS(FusedInferAttentionScoreV5, inference::check_limits);
CHECK_ARGUMENTS(PromptFlashAttentionV3, inference::check_limits);
CHECK_ARGUMENTS(IncreFlashAttentionV4, inference::check_limits);

}  // namespace emu
