// Parses TORCH_NPU_LOGS and TORCH_NPU_LOGS_FILTER, and formats the log's lines.
#include "csrc/cann/log.h"

#include <c10/util/Exception.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <sstream>
#include <vector>

#include "csrc/cann/environment.h"

namespace npu::log {
namespace {

constexpr std::array<std::string_view, kTopics> kNames{
    "memory",    "dispatch", "dispatch_time", "silent", "recovery",
    "op_plugin", "shmem",    "env",           "acl",    "aclgraph"};

struct Filter {
  bool accepts(const std::string& line) const {
    const auto occurs = [&](const std::string& word) { return line.find(word) != line.npos; };
    return std::ranges::none_of(dropped, occurs) &&
           (kept.empty() || std::ranges::any_of(kept, occurs));
  }

  std::vector<std::string> kept;
  std::vector<std::string> dropped;
};

Filter& filter = *new Filter;

Filter read_filter() {
  Filter found;
  std::istringstream items(environment::text("TORCH_NPU_LOGS_FILTER"));
  for (std::string item; std::getline(items >> std::ws, item, ',');) {
    item.erase(item.find_last_not_of(" \t") + 1);
    if (item.empty()) continue;
    TORCH_CHECK_VALUE(item.size() > 1 && (item[0] == '+' || item[0] == '-'),
                      "TORCH_NPU_LOGS_FILTER has '", item,
                      "'. Write +WORD to keep the lines that have a word, or -WORD to drop them.");
    (item[0] == '+' ? found.kept : found.dropped)
        .push_back(item.substr(item.find_first_not_of(" \t", 1)));
  }
  return found;
}

std::array<Level, kTopics> read_levels() {
  std::array<Level, kTopics> found{};
  Level others = kOff;
  for (const std::string& item : environment::split(environment::text("TORCH_NPU_LOGS"), ',')) {
    if (item.empty()) continue;
    const Level level = item[0] == '+' ? kDebug : item[0] == '-' ? kError : kInfo;
    const std::string name = item.substr(level == kInfo ? 0 : 1);
    (name == "all" ? others : found[topic_named(name)]) = level;
  }
  std::ranges::replace(found, kOff, others);
  return found;
}

}  // namespace

std::array<Level, kTopics> levels{};

Topic topic_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  TORCH_CHECK_VALUE(found != kNames.end(), "TORCH_NPU_LOGS has no topic '", name,
                    "'. The topics are all, ", c10::Join(", ", kNames), ".");
  return static_cast<Topic>(found - kNames.begin());
}

void configure() {
  [[maybe_unused]] static const bool done = [] {
    filter = read_filter();
    levels = read_levels();
    return true;
  }();
}

std::string timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%d-%H:%M:%S", localtime_r(&now, &local));
  return text.data();
}

void write_line(Topic topic, Level level, const std::string& text) {
  const std::string body = c10::str(kNames[topic], ": ", text);
  if (!filter.accepts(body)) return;
  constexpr std::array kLevelNames{"", "ERROR", "INFO", "DEBUG"};
  std::fprintf(stderr, "[%s] %s (PID:%d) torch_npu.%s\n", kLevelNames[level], timestamp().c_str(),
               getpid(), body.c_str());
}

}  // namespace npu::log
