// Implements aclAppLog by printing to stdout.
#include "emulator/runtime/log.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

std::string_view variable(const char* name, std::string_view otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): CANN's signature
void aclAppLog(int32_t level, const char* function, const char* file, uint32_t line,
               const char* format, ...) {
  static const bool printing = variable("ASCEND_SLOG_PRINT_TO_STDOUT", "0") == "1";
  static const int32_t lowest_level = variable("ASCEND_GLOBAL_LOG_LEVEL", "3")[0] - '0';
  if (!printing || level < lowest_level) return;
  std::printf("[%s:%u] %s: ", file, line, function);
  va_list arguments;
  va_start(arguments, format);
  std::vprintf(format, arguments);
  va_end(arguments);
  std::putchar('\n');
}
