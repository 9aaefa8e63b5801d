// Counting, reporting and forbidding the operators that fall back to the CPU.
#pragma once

#include <c10/macros/Export.h>

#include <cstdint>
#include <exception>
#include <map>
#include <string>

namespace npu {

// Surrounds an operator that runs on the CPU. The constructor throws if fallbacks are forbidden.
// The destructor counts the fallback and warns once for each operator, unless the CPU kernel threw.
class CpuFallbackScope {
 public:
  CpuFallbackScope(std::string name, std::string reason);
  CpuFallbackScope(const CpuFallbackScope&) = delete;
  CpuFallbackScope& operator=(const CpuFallbackScope&) = delete;
  ~CpuFallbackScope();

 private:
  std::string name_;
  std::string reason_;
  int exceptions_ = std::uncaught_exceptions();
};

// How often each operator has run on the CPU.
C10_EXPORT std::map<std::string, int64_t> fallback_counts();

}  // namespace npu
