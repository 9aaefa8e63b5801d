// CANN's log. The emulator keeps no log files, so entries are shown only under CANN's switch for
// printing them.
#pragma once

#include "emulator/runtime/error.h"
#include "emulator/runtime/services.h"

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): CANN's signature
EMU_EXPORT void aclAppLog(int32_t level, const char* function, const char* file, uint32_t line,
                          const char* format, ...);

namespace emu {

enum class LogLevel : uint8_t { kWarning = 2, kError = 3 };

inline void write_log(LogLevel level, const std::string& message) {
  aclAppLog(static_cast<int32_t>(level), level == LogLevel::kError ? "ERROR" : "WARNING",
            "emulator", 0, "%s", message.c_str());
}

// To CANN a wait that runs out of time is an error, and is logged as one.
[[noreturn]] inline void time_out(aclError code, const char* awaited) {
  const std::string message = text(awaited, " did not end within the time limit");
  write_log(LogLevel::kError, message);
  throw Error(code, message);
}

}  // namespace emu
