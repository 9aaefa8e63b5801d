// Allocates shared pages from a memory file that other processes open through /proc.
#include "emulator/runtime/memory/shared_page.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <cstring>
#include <mutex>

#include "emulator/runtime/error.h"

namespace emu {
namespace {

constexpr std::string_view kKeyPrefix = "npu-emu-1-";
constexpr uint64_t kPages = uint64_t{1} << 26;

int pages_file() {
  static const int file = memfd_create("npu-emu-shared", MFD_CLOEXEC);
  return file;
}

// Many Arm hosts have pages of 64 KiB, and a mapping has to start at one.
off_t offset_of(uint64_t number) { return static_cast<off_t>(number * getpagesize()); }

[[noreturn]] void fail_stale_handle(int process) {
  fail(ACL_ERROR_RT_IPC_ERROR, "process ", process, " no longer shares what the handle names");
}

std::atomic_ref<uint64_t> stamp(char* start) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(start));
}

}  // namespace

int open_file_of(int process, int descriptor) {
  const int file = open(text("/proc/", process, "/fd/", descriptor).c_str(), O_RDWR | O_CLOEXEC);
  if (file >= 0) return file;
  fail(ACL_ERROR_RT_IPC_ERROR, "cannot reach the memory of process ", process, " (",
       std::strerror(errno), "). It must be alive, and have the same user and PID namespace");
}

// Page numbers are never reused, so a stale id cannot refer to another page.
SharedPage::SharedPage() : is_creator_(true) {
  static std::mutex mutex;
  static uint64_t count = 0;
  const std::lock_guard lock(mutex);
  const int file = pages_file();
  if (file < 0 || file > 0xffff || count == kPages || ftruncate(file, offset_of(count + 1)) != 0) {
    fail(ACL_ERROR_RT_IPC_ERROR, "the emulator cannot share any more with other processes");
  }
  id_ = static_cast<uint64_t>(getpid()) << 42 | static_cast<uint64_t>(file) << 26 | count++;
  map(file);
  stamp(start_) = id_;
}

SharedPage::SharedPage(uint64_t id) : id_(id), is_creator_(false) {
  const int file = open_file_of(creator(), static_cast<int>(id >> 26 & 0xffff));
  uint64_t found = 0;
  const bool live = pread(file, &found, 8, offset_of(id % kPages)) == 8 && found == id;
  if (live) map(file);
  close(file);
  if (!live) fail_stale_handle(creator());
}

SharedPage::~SharedPage() {
  if (is_creator_ && creator() == getpid()) madvise(start_, kBytes, MADV_REMOVE);
  munmap(start_, kBytes);
}

void SharedPage::map(int file) {
  void* start =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset_of(id_ % kPages));
  if (start == MAP_FAILED) throw std::bad_alloc();
  start_ = static_cast<char*>(start);
}

bool SharedPage::is_live() const { return stamp(start_) == id_; }

std::string SharedPage::key() const { return text(kKeyPrefix, id_); }

uint64_t SharedPage::id_in(const char* key, size_t longest) {
  const std::string_view view(key, strnlen(&required(key, "key"), longest));
  uint64_t id = 0;
  if (view.starts_with(kKeyPrefix)) std::from_chars(key + kKeyPrefix.size(), view.end(), id);
  if (id == 0) fail(ACL_ERROR_RT_PARAM_INVALID, "the handle is not one that this emulator made");
  return id;
}

}  // namespace emu
