// Keeps the recent operations in a ring, and pickles them.
#include "csrc/distributed/flight_recorder.h"

#include <torch/csrc/jit/serialization/pickle.h>

#include <deque>
#include <filesystem>
#include <fstream>
#include <map>

#include "csrc/cann/environment.h"

namespace npu::hccl {
namespace {

using c10::IValue;

// The version of torch's flight recorder format that we write.
constexpr const char* kVersion = "2.10";

struct Recorder {
  struct Group {
    std::string description;
    std::vector<uint64_t> ranks;
  };

  std::mutex mutex;
  size_t capacity = 0;
  bool writes_on_failure = false;
  int64_t global_rank = 0;
  int64_t dropped = 0;
  std::map<std::string, Group> groups;
  std::deque<std::shared_ptr<const Record>> records;
};

Recorder& recorder = *new Recorder;

c10::impl::GenericDict dictionary(std::initializer_list<std::pair<const char*, IValue>> items) {
  c10::impl::GenericDict result(c10::AnyType::get(), c10::AnyType::get());
  for (const auto& [key, value] : items) result.insert(key, value);
  return result;
}

// A typed list would be pickled as a call into torch.
template <class Items, class Convert>
IValue list_of(const Items& items, const Convert& convert) {
  c10::impl::GenericList list(c10::AnyType::get());
  for (const auto& item : items) list.push_back(IValue(convert(item)));
  return list;
}

IValue entry(const Record& record, int64_t id) {
  const auto sizes = [](const auto& operand) { return list_of(operand.sizes, std::identity()); };
  const auto dtype = [](const auto& operand) { return c10::toString(operand.dtype); };
  const auto group = std::distance(recorder.groups.begin(), recorder.groups.find(record.group));
  return dictionary({
      {"record_id", id},
      {"pg_id", group},
      {"process_group", c10::ivalue::Tuple::create(record.group, record.group_description)},
      {"collective_seq_id", static_cast<int64_t>(record.collectives)},
      {"p2p_seq_id", static_cast<int64_t>(record.transfers)},
      {"op_id", static_cast<int64_t>(record.collectives + record.transfers)},
      {"profiling_name", "hccl:" + record.name},
      {"time_created_ns", std::chrono::nanoseconds(record.created.time_since_epoch()).count()},
      {"input_sizes", list_of(record.inputs, sizes)},
      {"input_dtypes", list_of(record.inputs, dtype)},
      {"output_sizes", list_of(record.outputs, sizes)},
      {"output_dtypes", list_of(record.outputs, dtype)},
      {"state", record.is_complete ? "completed" : "scheduled"},
      {"retired", record.is_complete.load()},
      {"timeout_ms", record.timeout.count()},
      {"is_p2p", record.is_transfer},
      {"frames", c10::impl::GenericList(c10::AnyType::get())},
  });
}

}  // namespace

std::string Record::describe() const {
  const auto& operands = inputs.empty() ? outputs : inputs;
  std::string first;
  if (!operands.empty()) {
    first = c10::str(" (", operands[0].dtype, c10::IntArrayRef(operands[0].sizes),
                     operands.size() > 1 ? " and more)" : ")");
  }
  return c10::str(name, first, is_transfer ? ", transfer " : ", collective ",
                  is_transfer ? transfers : collectives, " of process group ", group, ",");
}

void record_group(const std::string& name, const std::string& description,
                  const std::vector<uint64_t>& global_ranks, int64_t own_global_rank) {
  const std::lock_guard lock(recorder.mutex);
  recorder.capacity =
      environment::number("TORCH_HCCL_TRACE_BUFFER_SIZE", 0, INT32_MAX, "a number of operations")
          .value_or(2000);
  recorder.writes_on_failure = environment::flag("TORCH_HCCL_DUMP_ON_TIMEOUT");
  recorder.global_rank = own_global_rank;
  recorder.groups[name] = {description, global_ranks};
}

void record(std::shared_ptr<const Record> operation) {
  const std::lock_guard lock(recorder.mutex);
  recorder.records.push_back(std::move(operation));
  for (; recorder.records.size() > recorder.capacity; ++recorder.dropped)
    recorder.records.pop_front();
}

std::string dump_trace() {
  const std::lock_guard lock(recorder.mutex);
  auto groups = dictionary({});
  for (const auto& [name, group] : recorder.groups) {
    groups.insert(name, dictionary({{"name", name},
                                    {"desc", group.description},
                                    {"ranks", c10::str(c10::ArrayRef(group.ranks))}}));
  }
  int64_t id = recorder.dropped;
  const auto entries =
      list_of(recorder.records, [&](const auto& one) { return entry(*one, id++); });
  const std::vector<char> bytes = torch::jit::pickle(
      dictionary({{"version", kVersion}, {"pg_config", groups}, {"entries", entries}}));
  return {bytes.begin(), bytes.end()};
}

std::string write_trace_if_enabled() {
  std::unique_lock lock(recorder.mutex);
  if (!recorder.writes_on_failure) return "";
  const std::string prefix = environment::text("TORCH_HCCL_DEBUG_INFO_TEMP_FILE");
  const std::string path =
      c10::str(prefix.empty() ? "hccl_trace_rank_" : prefix, recorder.global_rank);
  lock.unlock();
  std::ofstream file(path, std::ios::binary);
  const bool written = static_cast<bool>(file << dump_trace() << std::flush);
  return c10::str(written ? " The flight record is in " : " Cannot write the flight record to ",
                  path, ".");
}

}  // namespace npu::hccl
