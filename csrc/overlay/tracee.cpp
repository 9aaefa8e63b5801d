// Reads and changes a stopped thread's system call through ptrace.
#include "csrc/overlay/tracee.h"

#include <elf.h>
#include <linux/audit.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <system_error>
#include <utility>

#include "csrc/overlay/view.h"

namespace overlay {
namespace {

constexpr size_t kWord = sizeof(long);
constexpr size_t kBufferBytes = 4 * PATH_MAX;
constexpr int kArguments = 6;

// A thread may be killed at any moment. After any other failure its call must not proceed.
void transfer_registers(__ptrace_request request, pid_t id, long set, void* data, size_t bytes) {
  iovec span{data, bytes};
  if (ptrace(request, id, set, &span) != 0 && errno != ESRCH)
    throw std::system_error(errno, std::generic_category(), "accessing a thread's registers");
}

#if defined(__x86_64__)

auto& argument_in(auto& r, int index) {
  return *std::array{&r.rdi, &r.rsi, &r.rdx, &r.r10, &r.r8, &r.r9}.at(index);
}
auto& result_in(auto& r) { return r.rax; }
long number_in(const user_regs_struct& r) { return static_cast<long>(r.orig_rax); }

void repeat_call(user_regs_struct& r) {
  r.rip -= 2;
  r.rax = r.orig_rax;
}

#elif defined(__aarch64__)

auto& argument_in(auto& r, int index) { return r.regs[index]; }
auto& result_in(auto& r) { return r.regs[0]; }
long number_in(const user_regs_struct& r) { return static_cast<long>(r.regs[8]); }

void repeat_call(user_regs_struct& r) { r.pc -= 4; }

#else
#error "The overlay knows only x86-64 and AArch64."
#endif

}  // namespace

#if defined(__x86_64__)

const uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

void Tracee::set_call_number(long number) { registers_.orig_rax = number; }

#else

const uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;

void Tracee::set_call_number(long number) {
  int value = static_cast<int>(number);
  transfer_registers(PTRACE_SETREGSET, id_, NT_ARM_SYSTEM_CALL, &value, sizeof(value));
}

#endif

void Tracee::store_registers() const {
  user_regs_struct copy = registers_;
  transfer_registers(PTRACE_SETREGSET, id_, NT_PRSTATUS, &copy, sizeof(copy));
}

void Tracee::begin_call() {
  transfer_registers(PTRACE_GETREGSET, id_, NT_PRSTATUS, &original_, sizeof(original_));
  registers_ = original_;
  result_.reset();
  is_changed_ = needs_buffer_ = false;
  buffer_used_ = 0;
}

long Tracee::call_number() const { return number_in(original_); }

uint64_t Tracee::argument(int index) const { return argument_in(original_, index); }

// Reads a word at a time, since containers that allow ptrace may still forbid process_vm_readv. The
// words are aligned, so no read touches a page outside the requested range.
std::string Tracee::read(uint64_t address, size_t bytes) const {
  const size_t skipped = address % kWord;
  std::string words;
  while (words.size() < skipped + bytes) {
    errno = 0;
    const long word = ptrace(PTRACE_PEEKDATA, id_, address - skipped + words.size(), 0L);
    if (errno != 0) throw CallError{EFAULT};
    words.append(reinterpret_cast<const char*>(&word), kWord);
  }
  return words.substr(skipped, bytes);
}

std::string Tracee::read_path(uint64_t address) const {
  std::string path;
  while (path.size() < PATH_MAX) {
    const uint64_t next = address + path.size();
    const std::string part = read(next, kWord - next % kWord);
    const size_t end = part.find('\0');
    path.append(part, 0, end);
    if (end != std::string::npos) return path;
  }
  throw CallError{ENAMETOOLONG};
}

void Tracee::write(uint64_t address, std::string_view bytes) const {
  const uint64_t end = address + bytes.size();
  const size_t before = address % kWord;
  const size_t after = (kWord - end % kWord) % kWord;
  std::string words = before == 0 ? "" : read(address - before, before);
  words.append(bytes).append(after == 0 ? "" : read(end, after));
  for (size_t done = 0; done < words.size(); done += kWord) {
    long word = 0;
    std::memcpy(&word, &words[done], kWord);
    if (ptrace(PTRACE_POKEDATA, id_, address - before + done, word) != 0) throw CallError{EFAULT};
  }
}

void Tracee::set_argument(int index, uint64_t value) {
  argument_in(registers_, index) = value;
  is_changed_ = true;
}

void Tracee::set_argument(int index, std::string_view bytes) {
  if (buffer_error_ != 0) throw CallError{std::exchange(buffer_error_, 0)};
  needs_buffer_ = buffer_ == 0;
  if (needs_buffer_) return;
  std::string padded(bytes);
  padded.resize((bytes.size() / kWord + 1) * kWord, '\0');
  if (buffer_used_ + padded.size() > kBufferBytes) throw CallError{ENAMETOOLONG};
  write(buffer_ + buffer_used_, padded);
  set_argument(index, buffer_ + buffer_used_);
  buffer_used_ += padded.size();
}

void Tracee::skip_call(long result) { result_ = result; }

void Tracee::resume_call() {
  if (result_) {
    registers_ = original_;
    set_call_number(-1);
    result_in(registers_) = *result_;
    store_registers();
    ptrace(PTRACE_CONT, id_, 0L, 0L);
    return;
  }
  if (needs_buffer_) {  // the thread maps a buffer, and then repeats its own call
    constexpr std::array<uint64_t, kArguments> kMapping{
        0, kBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0};
    set_call_number(SYS_mmap);
    for (int index = 0; index < kArguments; ++index) set_argument(index, kMapping.at(index));
  }
  if (is_changed_) store_registers();
  ptrace(is_changed_ ? PTRACE_SYSCALL : PTRACE_CONT, id_, 0L, 0L);
}

void Tracee::end_call() {
  transfer_registers(PTRACE_GETREGSET, id_, NT_PRSTATUS, &registers_, sizeof(registers_));
  const auto result = static_cast<long>(result_in(registers_));
  registers_ = original_;
  if (needs_buffer_) {
    if (result < 0) {
      buffer_error_ = static_cast<int>(-result);
    } else {
      buffer_ = result;
    }
    repeat_call(registers_);
  } else {
    result_in(registers_) = result;
  }
  store_registers();
  ptrace(PTRACE_CONT, id_, 0L, 0L);
}

}  // namespace overlay
