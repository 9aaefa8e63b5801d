// Injects the faults that NPU_EMU_FAULT lists.
#include "emulator/runtime/faults.h"

#include "emulator/runtime/error.h"

namespace emu {
namespace {

class FaultyTask final : public Task {
 public:
  explicit FaultyTask(InjectedFault fault, Task* task) : task(task), fault_(fault) {}
  ~FaultyTask() override {
    if (task != nullptr) task->release();
  }

  const char* name() const override { return task->name(); }

  void run() override {
    if (std::exchange(injected_, true) && !fault_.repeats) return task->run();
    if (fault_.kind == InjectedFault::kKernel) {
      throw std::runtime_error(task->describe() + " failed: NPU_EMU_FAULT asked for that");
    }
    if (fault_.kind == InjectedFault::kHang) return hang();
    task->run();
    // Flip the second highest bit. That is the top bit of a float's exponent, so the corruption is
    // easy to see.
    const std::span<char> element = task->first_result();
    if (!element.empty()) element.back() ^= 0x40;
  }

  Task* task;

 private:
  void hang() const {
    const auto limit = operator_timeout.load();
    if (block_stream_until([] { return false; }, Clock::now() + limit)) return;
    throw TimeoutError(ACL_ERROR_RT_VECTOR_CORE_TIMEOUT,
                       text(task->describe(), " did not end within the time limit of ",
                            limit.count() / 1000, " ms: NPU_EMU_FAULT made it hang"));
  }

  InjectedFault fault_;
  bool injected_ = false;  // A graph may run the task more than once.
};

}  // namespace

void count_allocation() {
  static std::atomic<uint64_t> calls = 0;
  const uint64_t call = ++calls;
  for (const InjectedFault& fault : settings().faults) {
    if (fault.kind != InjectedFault::kAllocation || !fault.applies_to(call)) continue;
    fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "EL0004: NPU_EMU_FAULT made allocation ", call, " fail");
  }
}

void submit_counted(Stream& stream, Task* task) {
  static std::atomic<uint64_t> calls = 0;
  const uint64_t call = ++calls;
  for (const InjectedFault& fault : settings().faults) {
    if (fault.kind == InjectedFault::kAllocation || fault.kind == InjectedFault::kLink ||
        !fault.applies_to(call))
      continue;
    auto* faulty = new FaultyTask(fault, task);
    try {
      stream.submit(faulty, /*is_operator=*/true);
    } catch (...) {
      faulty->task = nullptr;  // The caller still owns the task.
      faulty->release();
      throw;
    }
    return;
  }
  stream.submit(task, /*is_operator=*/true);
}

}  // namespace emu
