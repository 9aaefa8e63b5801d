// Watches the host's memory while a large task runs. See Note [Host memory runs out].
#include "emulator/runtime/memory/commit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <thread>
#include <utility>

#include "emulator/runtime/error.h"
#include "emulator/runtime/memory/host_limits.h"
#include "emulator/runtime/settings.h"

namespace emu::commit {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kScratchBytes = 16 * kMiB;

void map_over(char* start, uint64_t bytes, int flags, int file = -1, uint64_t offset = 0) {
  if (mmap(start, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED | MAP_NORESERVE, file,
           static_cast<off_t>(offset)) == MAP_FAILED)
    return;
  madvise(start, bytes, MADV_DONTDUMP);
  madvise(start, bytes, MADV_DONTFORK);
}

// Maps scratch memory over uncommitted pages. Inputs must still read as zeros, because they may be
// indices. All outputs share one small file.
void divert(const Extent& hole, Access access) {
  if (access == Access::kRead) return map_over(hole.host, hole.bytes, MAP_PRIVATE | MAP_ANONYMOUS);
  static const int scratch = [] {
    const int file = memfd_create("npu-emu-scratch", MFD_CLOEXEC);
    return ftruncate(file, kScratchBytes) == 0 ? file : -1;
  }();
  for (uint64_t done = 0; done < hole.bytes; done += kScratchBytes)
    map_over(hole.host + done, std::min(kScratchBytes, hole.bytes - done), MAP_SHARED, scratch);
}

// Watches the host's memory for the duration of one task.
class Watcher {
 public:
  void add(const std::vector<Extent>& holes, Access access) {
    const std::lock_guard lock(mutex_);
    for (const Extent& hole : holes) (access == Access::kRead ? read_ : written_).push_back(hole);
    check();
    if (!thread_.joinable())
      thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  void report_shortage(const AvailableMemory& available) {
    const std::lock_guard lock(mutex_);
    shortage_ = available;
  }

  std::optional<AvailableMemory> end() {
    thread_ = {};
    if (!shortage_) return std::nullopt;
    for_each_hole([](const Extent& hole, Access /*access*/) {
      map_over(hole.host, hole.bytes, MAP_SHARED, hole.file, hole.offset);
    });
    return shortage_;
  }

 private:
  void for_each_hole(const auto& visit) const {
    for (const Extent& hole : read_) visit(hole, Access::kRead);
    for (const Extent& hole : written_) visit(hole, Access::kWrite);
  }

  void watch(const std::stop_token& stop) {
    std::condition_variable_any timer;
    std::unique_lock lock(mutex_);
    while (
        !timer.wait_for(lock, stop, shortage_ ? 200ms : 2ms, [&] { return stop.stop_requested(); }))
      check();
  }

  // Diverting the holes again frees the page tables that the kernel has filled since.
  void check() {
    if (!shortage_) {
      const AvailableMemory available = available_host_memory();
      if (available.bytes > 0) return;
      shortage_ = available;
    }
    for_each_hole(divert);
    for_each_hole([](const Extent& hole, Access /*access*/) {
      fallocate(hole.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(hole.offset), static_cast<off_t>(hole.bytes));
    });
  }

  std::mutex mutex_;
  std::vector<Extent> read_;
  std::vector<Extent> written_;
  std::optional<AvailableMemory> shortage_;
  std::jthread thread_;
};

struct Budget {
  // Querying the host's memory is slow, so this many more bytes are allowed without a new query.
  uint64_t credit = 0;
  uint64_t unwatched_in_task = 0;
  Watcher* watcher = nullptr;
};
thread_local constinit Budget budget;

bool spend_credit(size_t bytes) {
  if (bytes >= budget.credit) return false;
  budget.credit -= bytes;
  return true;
}

// Whether the allocation leaves plenty of memory for other streams and processes. If so, this
// renews the credit.
bool fits_easily(size_t bytes, const AvailableMemory& available) {
  const uint64_t left = std::max<int64_t>(available.bytes, 0);
  const uint64_t credit = std::min(left / 16, 256 * kMiB);
  budget.credit = 0;
  if (budget.unwatched_in_task + bytes + credit > left / 4) return false;
  budget.unwatched_in_task += bytes + credit;
  budget.credit = credit;
  return true;
}

Watcher& watcher() {
  if (budget.watcher == nullptr) budget.watcher = new Watcher;
  return *budget.watcher;
}

}  // namespace

void prepare_access(const DeviceMemory& memory, const void* address, size_t bytes, Access access) {
  if (spend_credit(bytes)) [[likely]] {
    return;
  }
  if (!settings().kernels || fits_easily(bytes, available_host_memory())) return;
  if (const auto holes = memory.uncommitted(address, bytes); !holes.empty())
    watcher().add(holes, access);
}

bool admit_temporary(size_t bytes) {
  if (spend_credit(bytes)) return true;
  const AvailableMemory available = available_host_memory();
  if (fits_easily(bytes, available) || std::cmp_less(bytes, available.bytes)) return true;
  watcher().report_shortage(available);
  return false;
}

std::optional<std::string> finish() {
  budget.unwatched_in_task = 0;
  if (budget.watcher == nullptr) [[likely]] {
    return std::nullopt;
  }
  const auto shortage = std::unique_ptr<Watcher>(std::exchange(budget.watcher, nullptr))->end();
  if (!shortage) return std::nullopt;
  return text(
      "the host is out of memory. The emulator keeps the device's data in the host's memory, and ",
      shortage->is_cgroup_limit ? "this process's cgroup allows " : "this machine has ",
      shortage->limit / kMiB,
      " MiB. Free tensors and call torch.npu.empty_cache(), or size the program with "
      "`torch-npu check --sizes-only`, which needs no memory for data");
}

}  // namespace emu::commit
