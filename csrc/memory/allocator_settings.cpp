// Parses the allocator's settings, with c10's tokenizer.
//
// The values are not left to c10's AcceleratorAllocatorConfig, even for the keys that it knows. It
// is a singleton that CUDA shares, and that reads PYTORCH_CUDA_ALLOC_CONF and PYTORCH_ALLOC_CONF by
// itself. So CUDA's settings would apply to the NPU, and a key that only CUDA has, or `true` in
// lower case, would make every use of it throw. It also reads "2GB" as 2 MB, and keeps the first
// half of a change that fails.
#include "csrc/memory/allocator_settings.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cctype>
#include <charconv>
#include <list>

#include "csrc/cann/environment.h"
#include "csrc/compat/device_allocator.h"
#include "csrc/compat/host_cache.h"
#include "csrc/core/errors.h"

namespace npu {
namespace {

using Settings = AllocatorSettings;

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

// A cursor over the tokens of a settings string. Each method that reads a value advances it.
class Parser {
 public:
  Parser(const std::string& text, const std::string& source)
      : tokens_(lower_case(text)), context_(c10::str("In ", source, ", '", text, "'")) {}

  bool is_done() const { return position_ == tokens_.size(); }
  std::string next() { return is_done() ? "" : tokens_[position_++]; }
  std::string next_key() { return key_ = next(); }

  // Skips the next token if it is this one.
  bool accept(const char* token) {
    if (is_done() || tokens_[position_] != token) return false;
    ++position_;
    return true;
  }

  void require(bool valid, const std::string& expected) const {
    TORCH_CHECK(valid, context_, " is not valid. The value of ", key_, " must be ", expected, ".");
  }

  bool flag() {
    const std::string value = next();
    require(value == "true" || value == "false", "True or False");
    return value == "true";
  }

  size_t number(int64_t least, int64_t most = int64_t{1} << 40) {
    const int64_t found = environment::parse_integer(next()).value_or(-1);
    require(
        found >= least && found <= most,
        c10::str("a whole number from ", least, most < 1 << 30 ? c10::str(" to ", most) : " up"));
    return found;
  }

  double fraction() {
    const std::string value = next();
    double found = -1;
    const char* last = value.data() + value.size();
    require(std::from_chars(value.data(), last, found).ptr == last && found >= 0 && found <= 1,
            "a number from 0 to 1");
    return found;
  }

  size_t power_of_two() {
    const size_t found = number(0);
    require(found == 0 || std::has_single_bit(found), "made of powers of two");
    return found;
  }

 private:
  c10::CachingAllocator::ConfigTokenizer tokens_;
  size_t position_ = 0;
  std::string context_;
  std::string key_;
};

// As in CUDA, the first entry of [256:1,512:2,>:4] also covers all smaller sizes.
std::map<size_t, size_t> read_divisions(Parser& parser) {
  constexpr const char* kExpected = "a number, or a list such as [256:1,512:2,>:4]";
  if (!parser.accept("[")) return {{0, parser.power_of_two()}};
  std::map<size_t, size_t> divisions;
  size_t end = 0;
  do {
    const bool is_remainder = parser.accept(">");
    const size_t start = is_remainder ? end : parser.power_of_two() * kMiB;
    parser.require(parser.accept(":"), kExpected);
    const size_t count = parser.power_of_two();
    divisions[divisions.empty() ? 0 : start] = count;
    if (!is_remainder) divisions.try_emplace(end = 2 * start, 0);
  } while (parser.accept(","));
  parser.require(parser.accept("]"), kExpected);
  return divisions;
}

using Reader = void (*)(Settings&, Parser&);

template <bool Settings::* kField>
void read_flag(Settings& settings, Parser& parser) {
  settings.*kField = parser.flag();
}

template <size_t Settings::* kField, int64_t... kRange>
void read_megabytes(Settings& settings, Parser& parser) {
  settings.*kField = parser.number(kRange...) * kMiB;
}

const std::map<std::string, Reader>& readers() {
  static const auto& table = *new std::map<std::string, Reader>{
      {"backend",
       [](Settings&, Parser& parser) { parser.require(parser.next() == "native", "native"); }},
      {"base_addr_aligned_kb",
       [](Settings& s, Parser& parser) { s.base_alignment = parser.number(0, 16) << 10; }},
      {"expandable_segments", read_flag<&Settings::expandable>},
      {"garbage_collection_threshold",
       [](Settings& s, Parser& parser) { s.garbage_threshold = parser.fraction(); }},
      {"large_segment_size_mb", read_megabytes<&Settings::large_segment, 11>},
      {"max_non_split_rounding_mb", read_megabytes<&Settings::max_non_split_rounding, 1>},
      {"max_split_size_mb", read_megabytes<&Settings::max_split, 1>},
      {"multi_stream_lazy_reclaim", read_flag<&Settings::lazy_reclaim>},
      {"page_size",
       [](Settings& s, Parser& parser) {
         parser.require(parser.next() == "1g", "1g");
         s.gigabyte_pages = true;
       }},
      {"per_process_memory_fraction",
       [](Settings& s, Parser& parser) { s.memory_fraction = parser.fraction(); }},
      {"pin_memory_expandable_segments", read_flag<&Settings::pinned_expandable>},
      {"pinned_max_cached_size_mb", read_megabytes<&Settings::pinned_largest_cached, 1>},
      {"pinned_max_round_threshold_mb", read_megabytes<&Settings::pinned_largest_rounded, 1>},
      {"pinned_mem_register", read_flag<&Settings::pinned_registered>},
      {"pinned_reserve_segment_size_mb", read_megabytes<&Settings::pinned_reserve, 0>},
      {"pinned_use_background_threads", read_flag<&Settings::pinned_background_thread>},
      {"release_lock_on_npumalloc", read_flag<&Settings::unlocks_for_cann>},
      {"roundup_power2_divisions",
       [](Settings& s, Parser& parser) { s.divisions = read_divisions(parser); }},
      {"segment_size_mb", read_megabytes<&Settings::mapped_segment, 20, 512>},
      {"throw_on_npumalloc_oom", read_flag<&Settings::rejects_early>},
  };
  return table;
}

Settings read_environment() {
  const std::string own = environment::text("PYTORCH_NPU_ALLOC_CONF");
  const std::string general = environment::text("PYTORCH_ALLOC_CONF");
  TORCH_CHECK(own.empty() || general.empty() || own == general,
              "PYTORCH_NPU_ALLOC_CONF and PYTORCH_ALLOC_CONF are both set. Unset one of them.");
  Settings defaults;
  defaults.caches = !environment::flag("PYTORCH_NO_NPU_MEMORY_CACHING");
  return own.empty() ? defaults.with(general, "PYTORCH_ALLOC_CONF")
                     : defaults.with(own, "PYTORCH_NPU_ALLOC_CONF");
}

std::atomic<const Settings*> current = nullptr;

// Lets torch.accelerator's settings reach us. A build with a GPU's allocator keeps its own hook.
[[maybe_unused]] const bool hooked = [] {
  using Config = c10::CachingAllocator::AcceleratorAllocatorConfig;
  if (compat::has_settings_hook()) return false;
  std::unordered_set<std::string> keys;
  for (const auto& [key, reader] : readers()) {
    if (!Config::getKeys().contains(key)) keys.insert(key);
  }
  Config::registerDeviceConfigParserHook(change_allocator_settings, keys);
  return true;
}();

}  // namespace

AllocatorSettings AllocatorSettings::with(const std::string& changes,
                                          const std::string& source) const {
  Settings changed = *this;
  changed.text = changes;
  // As in CUDA, these three last only until the next change.
  changed.max_split = SIZE_MAX;
  changed.garbage_threshold = 0;
  changed.divisions.clear();
  for (Parser parser(changes, source); !parser.is_done();) {
    if (parser.accept(",")) continue;
    const std::string key = parser.next_key();
    const auto reader = readers().find(key);
    if (reader == readers().end()) {
      std::string keys;
      for (const auto& [known, unused] : readers()) keys += (keys.empty() ? "" : ", ") + known;
      TORCH_CHECK(false, source, " has the unknown key '", key, "'. Items are written key:value, ",
                  "and the keys are ", keys, ".");
    }
    const bool has_colon = parser.accept(":");
    reader->second(changed, parser);
    parser.require(has_colon && (parser.is_done() || parser.accept(",")),
                   "one value, after a colon");
  }
  const size_t segment = changed.large_segment > 0 ? changed.large_segment : 20 * kMiB;
  TORCH_CHECK(changed.max_split >= segment, "In ", source, ", max_split_size_mb must be at least ",
              segment / kMiB, ", which is large_segment_size_mb.");
  TORCH_CHECK(!changed.pinned_expandable || !changed.pinned_registered, "In ", source,
              ", pin_memory_expandable_segments and pinned_mem_register exclude each other.");
  const bool has_pinned_limits =
      changed.pinned_largest_cached != SIZE_MAX || changed.pinned_largest_rounded != SIZE_MAX;
  TORCH_CHECK(compat::kLimitsPinnedBlocks || !(has_pinned_limits || changed.pinned_expandable),
              "In ", source,
              ", pin_memory_expandable_segments, pinned_max_cached_size_mb and "
              "pinned_max_round_threshold_mb need torch 2.13 or newer.");
  if (changed.pinned_expandable && has_pinned_limits) {
    warn(
        "pinned_max_cached_size_mb and pinned_max_round_threshold_mb have no effect under "
        "pin_memory_expandable_segments, which rounds nothing and caches by the page.");
  }
  return changed;
}

const AllocatorSettings& allocator_settings() {
  if (const Settings* known = current.load(std::memory_order_acquire)) [[likely]] {
    return *known;
  }
  static const auto& from_environment = *new Settings(read_environment());
  const Settings* none = nullptr;
  current.compare_exchange_strong(none, &from_environment);
  return *current;
}

void change_allocator_settings(const std::string& text) {
  static std::mutex mutex;
  static auto& all = *new std::list<Settings>;
  const std::lock_guard lock(mutex);
  current = &all.emplace_back(allocator_settings().with(text, "the allocator's settings"));
}

}  // namespace npu
