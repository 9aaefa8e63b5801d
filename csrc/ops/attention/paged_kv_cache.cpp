// Writing tokens into a paged KV cache, and gathering them from it.
#include "abi/aclnn/attention.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/fractal.h"

namespace npu {
namespace {

// A fractal cache that is one strip wide has the bytes of a plain one, and need not be unpacked.
Tensor as_plain(In cache) {
  if (!is_npu(cache) || !is_whole_fractal(cache) || !cache.is_contiguous() ||
      cache.size(-1) != formatted_storage(cache)->fractal_sizes()[3] || cache.size(-2) % 16 != 0) {
    return cache;
  }
  return same_view_of(c10::Storage(c10::Storage::use_byte_size_t(), cache.nbytes(),
                                   c10::DataPtr(cache.data_ptr(), cache.device())),
                      cache);
}

void write_cache(Arguments& a, const char* key, const char* value, std::string_view mode) {
  const auto cache = [&](const char* name) { return as_plain(a.tensor(c10::str(name, "_cache"))); };
  a.launch(aclnn::ScatterPaKvCache, a.tensor(key), cache(key),
           a.tensor("slot_mapping|slot_indices"), a.tensor(value), cache(value),
           a.tensor("compress_lens"), a.tensor("compress_seq_offsets"), a.tensor("seq_lens"), mode,
           std::string_view("None"), std::array<int64_t, 2>{1, 1}, std::array<int64_t, 2>{0, 0});
}

Results scatter_pa_kv_cache(Arguments& a) {
  write_cache(a, "key", "value", a.text("cache_mode", "Norm"));
  return {};
}

Results gather_pa_kv_cache(Arguments& a) {
  for (const char* name : {"key_cache", "value_cache"}) {
    In cache = a.tensor(name);
    a.check(!is_npu(cache) || !is_fractal(cache), name, " may not have the format FRACTAL_NZ");
  }
  a.launch(aclnn::GatherPaKvCache, a.tensor("key_cache"), a.tensor("value_cache"),
           a.tensor("block_tables"), a.tensor("seq_lens"), a.tensor("key"), a.tensor("value"),
           a.tensor("seq_offset"), std::string_view("Norm"), a.flag("is_seq_lens_cumsum"));
  return {};
}

Results reshape_and_cache(Arguments& a) {
  In cache = a.tensor("key_cache");
  const std::string_view mode = is_npu(cache) && is_fractal(cache) ? "PA_NZ" : "Norm";
  a.accept({"value_cache"});
  if (a.tensor("key").dtype() == a.tensor("value").dtype()) {
    write_cache(a, "key", "value", mode);
  } else {
    for (const char* name : {"key", "value"}) write_cache(a, name, name, mode);
  }
  return {};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache,
          Tensor(b!) value_cache, Tensor slot_mapping, *, Tensor? compress_lens=None,
          Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, str? cache_mode='PA_NZ')
          -> ())",
                  scatter_pa_kv_cache);
  define_operator(library, R"(
      npu_gather_pa_kv_cache(Tensor key_cache, Tensor value_cache, Tensor block_tables,
          Tensor seq_lens, Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None,
          bool is_seq_lens_cumsum=False) -> ())",
                  gather_pa_kv_cache);
}

TORCH_LIBRARY_FRAGMENT(atb, library) {
  define_operator(library, R"(
      _npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache,
          Tensor(b!) value_cache, Tensor slot_indices) -> ())",
                  reshape_and_cache);
}

}  // namespace npu
