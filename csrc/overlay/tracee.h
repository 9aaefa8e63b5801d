// A traced thread's registers and memory. Only this class depends on the CPU architecture.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace overlay {

extern const uint32_t kAuditArchitecture;

class Tracee {
 public:
  explicit Tracee(pid_t id) : id_(id) {}

  pid_t id() const { return id_; }

  // Call this when the thread has stopped before a system call.
  void begin_call();
  long call_number() const;
  uint64_t argument(int index) const;
  std::string read(uint64_t address, size_t bytes) const;
  std::string read_path(uint64_t address) const;
  void write(uint64_t address, std::string_view bytes) const;

  void set_argument(int index, uint64_t value);
  // Points the argument at a copy of the bytes.
  void set_argument(int index, std::string_view bytes);
  // The kernel does not perform the call, and the thread gets this result.
  void skip_call(long result);
  // Lets the call proceed, with the changes above.
  void resume_call();

  // Call this when the thread has stopped after a call whose arguments were changed. It restores
  // them, since programs rely on finding those registers unchanged.
  void end_call();

 private:
  void store_registers() const;
  void set_call_number(long number);

  pid_t id_;
  user_regs_struct original_{};
  user_regs_struct registers_{};
  std::optional<long> result_;
  bool is_changed_ = false;
  // Memory in the thread's process for changed arguments. A stack may be too small, as Go's are.
  uint64_t buffer_ = 0;
  size_t buffer_used_ = 0;
  bool needs_buffer_ = false;
  int buffer_error_ = 0;
};

}  // namespace overlay
