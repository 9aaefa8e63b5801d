// Writes the lines of NPU_EMU_TRACE.
#include "emulator/runtime/trace.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "emulator/runtime/trace_json.h"

void npuEmuTrace(const emu::TracedCall* call) {
  constexpr int kFormatVersion = 1;
  int file = -1;
  try {
    file = emu::settings().trace_file;
  } catch (const emu::Error&) {
    return;  // The call that needed the settings has reported the error.
  }
  emu::Json arguments = emu::Json::object();
  for (const auto& [name, value] : call->arguments)
    arguments[std::string(name)] = emu::as_json(value);
  emu::Json record{{"call", call->function},       {"result", emu::as_json(call->result)},
                   {"args", std::move(arguments)}, {"pid", getpid()},
                   {"thread", gettid()},           {"version", kFormatVersion}};
  if (call->uses_ai_cpu) record["core"] = "AI_CPU";
  // A single write keeps the lines of different threads and processes from interleaving.
  const std::string line = emu::serialize(record) + '\n';
  static std::atomic_flag warned;
  if (file >= 0 && write(file, line.data(), line.size()) != std::ssize(line) &&
      !warned.test_and_set()) {
    std::fprintf(stderr, "NPU_EMU_TRACE: the trace is incomplete: %s\n", std::strerror(errno));
  }
}
