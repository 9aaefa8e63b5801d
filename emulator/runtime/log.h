// CANN's log. The emulator keeps no log files, so entries appear only if
// ASCEND_SLOG_PRINT_TO_STDOUT is 1.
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

// CANN treats a timeout as an error, and logs it as one.
[[noreturn]] inline void time_out(aclError code, const char* awaited) {
  const std::string message = text(awaited, " did not end within the time limit");
  write_log(LogLevel::kError, message);
  throw Error(code, message);
}

}  // namespace emu
