#include "emulator/hccl/rank_table.h"

#include <charconv>
#include <deque>
#include <fstream>
#include <iomanip>
#include <map>
#include <vector>

#include "csrc/cann/hccl_types.h"
#include "emulator/runtime/error.h"

namespace emu::hccl {
namespace {

// An object's plain members, and the object around it. Nothing else of the file matters.
struct Object {
  std::string operator[](const std::string& key) const {
    const auto found = members.find(key);
    return found != members.end() ? found->second : "";
  }

  Object* outer;
  std::map<std::string, std::string> members;
};

std::optional<std::deque<Object>> read_objects(std::istream& in) {
  std::deque<Object> objects;
  Object* open = nullptr;
  std::string word;
  std::string key;
  for (char letter = 0; in >> letter;) {
    if (letter == '{') open = &objects.emplace_back(Object{open});
    if (open == nullptr) return {};
    if (letter == '"') {
      in.unget() >> std::quoted(word);
    } else if (letter == ':') {
      key = std::exchange(word, "");
    } else if (std::string_view("{}[],").find(letter) == std::string_view::npos) {
      word += letter;
    } else {
      if (!key.empty() && !word.empty()) open->members[key] = word;
      key = word = "";
      if (letter == '}') open = open->outer;
    }
  }
  if (open != nullptr || objects.empty()) return {};
  return objects;
}

}  // namespace

RankTable RankTable::read(const std::string& path) {
  std::ifstream file(path);
  if (!file) fail(HCCL_E_OPEN_FILE_FAILURE, "cannot read the rank table ", path);
  const auto reject = [&](const auto&... why) {
    fail(HCCL_E_PARA, "the rank table ", path, " ", why...);
  };
  const auto number = [&](const Object& object, const std::string& key) {
    const std::string value = object[key];
    uint16_t result = 0;
    const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), result);
    if (error != std::errc() || *stop != '\0') reject("has ", key, " \"", value, "\"");
    return result;
  };

  // A table that works here must work with HCCL, which may not skip one.
  if (file.peek() >= 0xef) reject("starts with a byte-order mark. Save it as UTF-8 without one");
  const auto objects = read_objects(file);
  if (!objects) reject("is not a JSON object");
  if (objects->front()["status"] != "completed")
    reject("does not have the \"status\" \"completed\", in lower case");
  std::map<uint32_t, const Object*> devices;
  for (const Object& object : *objects) {
    if (object["rank_id"].empty() || object.outer == nullptr) continue;
    if (!devices.emplace(number(object, "rank_id"), &object).second)
      reject("has rank_id ", object["rank_id"], " twice");
  }
  if (devices.empty() || devices.rbegin()->first + 1 != devices.size())
    reject("does not number its devices with rank_id from 0 without gaps");

  const Object& first = *devices[0];
  const Object& server = *first.outer;
  RankTable table{static_cast<uint32_t>(devices.size()), false, {kLoopback}};
  for (const auto& [rank, device] : devices) table.spans_hosts |= device->outer != &server;
  if (table.spans_hosts)
    table.root.host = server[server["host_ip"].empty() ? "server_id" : "host_ip"];
  table.root.port = first["host_port"].empty()
                        ? number_in_variable("HCCL_IF_BASE_PORT", 1024, 60000)
                        : number(first, "host_port");
  return table;
}

}  // namespace emu::hccl
