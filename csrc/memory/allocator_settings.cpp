#include "csrc/memory/allocator_settings.h"

#include <atomic>
#include <bit>
#include <charconv>
#include <list>

#include "csrc/cann/environment.h"
#include "csrc/compat/device_allocator.h"
#include "csrc/compat/host_cache.h"
#include "csrc/core/errors.h"

namespace npu {
namespace {

using environment::split;
using Settings = AllocatorSettings;

class Item {
 public:
  Item(std::string value, std::string context)
      : value_(std::move(value)), context_(std::move(context)) {}

  const std::string& value() const { return value_; }
  Item part(std::string value) const { return {std::move(value), context_}; }

  void require(bool valid, const std::string& expected) const {
    TORCH_CHECK(valid, context_, " is not valid. The value must be ", expected, ".");
  }

  bool flag() const {
    require(value_ == "true" || value_ == "false", "True or False");
    return value_ == "true";
  }

  size_t number(int64_t least, int64_t most = int64_t{1} << 40) const {
    const int64_t found = environment::whole_number(value_).value_or(-1);
    require(
        found >= least && found <= most,
        c10::str("a whole number from ", least, most < 1 << 30 ? c10::str(" to ", most) : " up"));
    return found;
  }

  double share() const {
    double found = -1;
    const char* last = value_.data() + value_.size();
    require(std::from_chars(value_.data(), last, found).ptr == last && found >= 0 && found <= 1,
            "a number from 0 to 1");
    return found;
  }

  size_t power_of_two() const {
    const size_t found = number(0);
    require(found == 0 || std::has_single_bit(found), "made of powers of two");
    return found;
  }

 private:
  std::string value_;
  std::string context_;
};

// As in CUDA, the first entry of [256:1,512:2,>:4] also covers all smaller sizes.
std::map<size_t, size_t> read_divisions(const Item& item) {
  const std::string& list = item.value();
  if (!list.starts_with('[')) return {{0, item.power_of_two()}};
  std::map<size_t, size_t> divisions;
  size_t end = 0;
  item.require(list.ends_with(']'), "a number, or a list such as [256:1,512:2,>:4]");
  for (const std::string& entry : split(list.substr(1, list.size() - 2), ',')) {
    const auto parts = split(entry, ':');
    item.require(parts.size() == 2, "a number, or a list such as [256:1,512:2,>:4]");
    const size_t count = item.part(parts[1]).power_of_two();
    if (parts[0] == ">") {
      divisions[end] = count;
      continue;
    }
    const size_t start = item.part(parts[0]).power_of_two() * kMiB;
    divisions[divisions.empty() ? 0 : start] = count;
    divisions.try_emplace(end = 2 * start, 0);
  }
  return divisions;
}

using Reader = void (*)(Settings&, const Item&);

template <bool Settings::* kField>
void read_flag(Settings& settings, const Item& item) {
  settings.*kField = item.flag();
}

template <size_t Settings::* kField, int64_t... kRange>
void read_megabytes(Settings& settings, const Item& item) {
  settings.*kField = item.number(kRange...) * kMiB;
}

const std::map<std::string, Reader>& readers() {
  static const auto& table = *new std::map<std::string, Reader>{
      {"backend",
       [](Settings&, const Item& item) { item.require(item.value() == "native", "native"); }},
      {"base_addr_aligned_kb",
       [](Settings& s, const Item& item) { s.base_alignment = item.number(0, 16) << 10; }},
      {"expandable_segments", read_flag<&Settings::expandable>},
      {"garbage_collection_threshold",
       [](Settings& s, const Item& item) { s.garbage_threshold = item.share(); }},
      {"large_segment_size_mb", read_megabytes<&Settings::large_segment, 11>},
      {"max_non_split_rounding_mb", read_megabytes<&Settings::max_non_split_rounding, 1>},
      {"max_split_size_mb", read_megabytes<&Settings::max_split, 1>},
      {"multi_stream_lazy_reclaim", read_flag<&Settings::lazy_reclaim>},
      {"page_size",
       [](Settings& s, const Item& item) {
         item.require(item.value() == "1g", "1g");
         s.gigabyte_pages = true;
       }},
      {"per_process_memory_fraction",
       [](Settings& s, const Item& item) { s.memory_fraction = item.share(); }},
      {"pin_memory_expandable_segments", read_flag<&Settings::pinned_expandable>},
      {"pinned_max_cached_size_mb", read_megabytes<&Settings::pinned_largest_cached, 1>},
      {"pinned_max_round_threshold_mb", read_megabytes<&Settings::pinned_largest_rounded, 1>},
      {"pinned_mem_register", read_flag<&Settings::pinned_registered>},
      {"pinned_reserve_segment_size_mb", read_megabytes<&Settings::pinned_reserve, 0>},
      {"pinned_use_background_threads", read_flag<&Settings::pinned_background_thread>},
      {"release_lock_on_npumalloc", read_flag<&Settings::unlocks_for_cann>},
      {"roundup_power2_divisions",
       [](Settings& s, const Item& item) { s.divisions = read_divisions(item); }},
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
  for (const std::string& item : split(changes, ',')) {
    if (item.empty()) continue;
    const std::string key = item.substr(0, item.find(':'));
    const auto reader = readers().find(key);
    if (reader == readers().end()) {
      std::string keys;
      for (const auto& [known, unused] : readers()) keys += (keys.empty() ? "" : ", ") + known;
      TORCH_CHECK(false, source, " has the unknown key '", key, "'. Items are written key:value, ",
                  "and the keys are ", keys, ".");
    }
    reader->second(changed, Item(item.substr(std::min(key.size() + 1, item.size())),
                                 c10::str("In ", source, ", '", item, "'")));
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
