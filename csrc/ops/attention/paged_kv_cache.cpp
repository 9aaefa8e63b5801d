// Writing tokens into a paged KV cache, and gathering them from it.
#include "abi/aclnn/attention.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/fractal.h"

namespace npu {
namespace {

// A FRACTAL_NZ cache that is one strip wide has the same bytes as a plain one, so it need not be
// unpacked.
Tensor as_plain(In cache) {
  if (!is_npu(cache) || !is_whole_fractal(cache) || !cache.is_contiguous() ||
      cache.size(-1) != formatted_storage(cache)->fractal_sizes()[3] || cache.size(-2) % 16 != 0) {
    return cache;
  }
  return same_view_of(c10::Storage(c10::Storage::use_byte_size_t(), cache.nbytes(),
                                   c10::DataPtr(cache.data_ptr(), cache.device())),
                      cache);
}

constexpr Schema kScatterPaKvCache(R"(
    npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache,
        Tensor slot_mapping, *, Tensor? compress_lens=None, Tensor? compress_seq_offsets=None,
        Tensor? seq_lens=None, str? cache_mode='PA_NZ') -> ())");

constexpr Schema kReshapeAndCache(R"(
    _npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache,
        Tensor slot_indices) -> ())");

using CacheWriteArguments = Arguments<kScatterPaKvCache, kReshapeAndCache>;

void write_cache(CacheWriteArguments a, In key, In key_cache, In value, In value_cache,
                 std::string_view mode) {
  a.launch(aclnn::ScatterPaKvCache, key, as_plain(key_cache), a.tensor("slot_mapping|slot_indices"),
           value, as_plain(value_cache), a.tensor("compress_lens"),
           a.tensor("compress_seq_offsets"), a.tensor("seq_lens"), mode, std::string_view("None"),
           std::array<int64_t, 2>{1, 1}, std::array<int64_t, 2>{0, 0});
}

Results scatter_pa_kv_cache(Arguments<kScatterPaKvCache> a) {
  write_cache(a, a.tensor("key"), a.tensor("key_cache"), a.tensor("value"), a.tensor("value_cache"),
              a.text("cache_mode", "Norm"));
  return {};
}

constexpr Schema kGatherPaKvCache(R"(
    npu_gather_pa_kv_cache(Tensor key_cache, Tensor value_cache, Tensor block_tables,
        Tensor seq_lens, Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None,
        bool is_seq_lens_cumsum=False) -> ())");

Results gather_pa_kv_cache(Arguments<kGatherPaKvCache> a) {
  for (const NamedArgument cache : {a.arg("key_cache"), a.arg("value_cache")}) {
    cache.check(!is_npu(cache.tensor()) || !is_fractal(cache.tensor()),
                " may not have the format FRACTAL_NZ");
  }
  a.launch(aclnn::GatherPaKvCache, a.tensor("key_cache"), a.tensor("value_cache"),
           a.tensor("block_tables"), a.tensor("seq_lens"), a.tensor("key"), a.tensor("value"),
           a.tensor("seq_offset"), std::string_view("Norm"), a.flag("is_seq_lens_cumsum"));
  return {};
}

Results reshape_and_cache(Arguments<kReshapeAndCache> a) {
  In key = a.tensor("key");
  In value = a.tensor("value");
  In key_cache = a.tensor("key_cache");
  In value_cache = a.tensor("value_cache");
  const std::string_view mode = is_npu(key_cache) && is_fractal(key_cache) ? "PA_NZ" : "Norm";
  if (key.dtype() == value.dtype()) {
    write_cache(a, key, key_cache, value, value_cache, mode);
  } else {
    write_cache(a, key, key_cache, key, key_cache, mode);
    write_cache(a, value, value_cache, value, value_cache, mode);
  }
  return {};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kScatterPaKvCache, scatter_pa_kv_cache>(library);
  define_operator<kGatherPaKvCache, gather_pa_kv_cache>(library);
}

TORCH_LIBRARY_FRAGMENT(atb, library) {
  define_operator<kReshapeAndCache, reshape_and_cache>(library);
}

}  // namespace npu
