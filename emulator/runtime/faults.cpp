#include "emulator/runtime/faults.h"

#include "emulator/runtime/error.h"

namespace emu {
namespace {

class FaultyTask final : public Task {
 public:
  explicit FaultyTask(PlannedFault fault, Task* task) : task(task), fault_(fault) {}
  ~FaultyTask() override {
    if (task != nullptr) task->release();
  }

  const char* name() const override { return task->name(); }

  void run() override {
    if (std::exchange(struck_, true) && !fault_.lasts) return task->run();
    if (fault_.kind == PlannedFault::kKernel) {
      throw std::runtime_error(task->describe() + " failed: NPU_EMU_FAULT asked for that");
    }
    if (fault_.kind == PlannedFault::kHang) return hang();
    task->run();
    // The second highest bit: the top of a float's exponent, so that the damage shows.
    const std::span<char> element = task->first_result();
    if (!element.empty()) element.back() ^= 0x40;
  }

  Task* task;

 private:
  void hang() const {
    const auto limit = operator_time_limit.load();
    if (hold_stream_until([] { return false; }, Clock::now() + limit)) return;
    throw TimeLimit(ACL_ERROR_RT_VECTOR_CORE_TIMEOUT,
                    text(task->describe(), " did not end within the time limit of ",
                         limit.count() / 1000, " ms: NPU_EMU_FAULT made it hang"));
  }

  PlannedFault fault_;
  bool struck_ = false;  // a graph runs its tasks again
};

}  // namespace

void count_allocation() {
  static std::atomic<uint64_t> calls = 0;
  const uint64_t call = ++calls;
  for (const PlannedFault& fault : settings().faults) {
    if (fault.kind != PlannedFault::kAllocation || !fault.strikes(call)) continue;
    fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "EL0004: NPU_EMU_FAULT made allocation ", call, " fail");
  }
}

void submit_counted(Stream& stream, Task* task) {
  static std::atomic<uint64_t> calls = 0;
  const uint64_t call = ++calls;
  for (const PlannedFault& fault : settings().faults) {
    if (fault.kind == PlannedFault::kAllocation || fault.kind == PlannedFault::kLink ||
        !fault.strikes(call))
      continue;
    auto* faulty = new FaultyTask(fault, task);
    try {
      stream.submit(faulty, /*is_operator=*/true);
    } catch (...) {
      faulty->task = nullptr;  // it stays the caller's
      faulty->release();
      throw;
    }
    return;
  }
  stream.submit(task, /*is_operator=*/true);
}

}  // namespace emu
