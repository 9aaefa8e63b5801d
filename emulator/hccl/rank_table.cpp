// Reads and validates a rank table.
#include "emulator/hccl/rank_table.h"

#include <charconv>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "abi/hccl_types.h"
#include "emulator/runtime/error.h"

namespace emu::hccl {
namespace {

using nlohmann::json;

[[noreturn]] void reject(const std::string& path, const auto&... why) {
  fail(HCCL_E_PARA, "the rank table ", path, " ", why...);
}

const json& list_in(const json& object, const char* key, const std::string& path) {
  if (!object.contains(key) || !object[key].is_array()) reject(path, "lacks a list \"", key, "\"");
  return object[key];
}

uint16_t number_in(const json& object, const char* key, const std::string& path) {
  const json& member = object.at(key);
  const std::string value = member.is_number() ? member.dump() : member.get<std::string>();
  uint16_t result = 0;
  const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), result);
  if (error != std::errc() || *stop != '\0') reject(path, "has ", key, " \"", value, "\"");
  return result;
}

RankTable interpret(const json& root, const std::string& path) {
  if (root.value("status", "") != "completed")
    reject(path, "does not have the \"status\" \"completed\", in lower case");
  struct Rank {
    const json* server;
    const json* device;
  };
  std::map<uint32_t, Rank> ranks;
  for (const json& server : list_in(root, "server_list", path)) {
    for (const json& device : list_in(server, "device", path)) {
      const uint16_t id = number_in(device, "rank_id", path);
      if (!ranks.emplace(id, Rank{&server, &device}).second)
        reject(path, "has rank_id ", id, " twice");
    }
  }
  if (ranks.empty() || ranks.rbegin()->first + 1 != ranks.size())
    reject(path, "does not number its devices with rank_id from 0 without gaps");

  const auto [server, device] = ranks[0];
  RankTable table{static_cast<uint32_t>(ranks.size()), false, {kLoopback}};
  for (const auto& [id, rank] : ranks) table.spans_hosts |= rank.server != server;
  if (table.spans_hosts)
    table.root.host = server->at(server->value("host_ip", "").empty() ? "server_id" : "host_ip");
  table.root.port = device->contains("host_port")
                        ? number_in(*device, "host_port", path)
                        : number_in_variable("HCCL_IF_BASE_PORT", 1024, 60000);
  return table;
}

}  // namespace

RankTable RankTable::read(const std::string& path) {
  std::ifstream file(path);
  if (!file) fail(HCCL_E_OPEN_FILE_FAILURE, "cannot read the rank table ", path);
  // A table that works here must also work with real HCCL, which may not skip a byte-order mark.
  if (file.peek() >= 0xef)
    reject(path, "starts with a byte-order mark. Save it as UTF-8 without one");
  try {
    return interpret(json::parse(file), path);
  } catch (const json::exception& error) {
    reject(path, "is not a JSON object of HCCL's form: ", error.what());
  }
}

}  // namespace emu::hccl
