// Runs the programs of a Triton kernel's grid on the host's threads.
#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

#include "abi/aclnn/fusion.h"
#include "emulator/numerics/parallel.h"
#include "emulator/opapi/kernel.h"
#include "emulator/ops/fusion/triton_dot.h"
#include "emulator/ops/fusion/triton_memory.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/running_task.h"

namespace emu {
namespace {

using triton::Program;

// Ends a program early, without a fault of its own.
struct ProgramStopped : std::exception {};

char* thread_scratch(size_t bytes) {
  struct alignas(64) CacheLine {
    std::array<char, 64> bytes;
  };
  thread_local std::vector<CacheLine> lines;
  if (lines.size() * sizeof(CacheLine) < bytes) lines.assign(bytes / sizeof(CacheLine) + 1, {});
  return reinterpret_cast<char*>(lines.data());
}

class Grid {
 public:
  Grid(const triton::Kernel& kernel, IntArrayRef counts, IntArrayRef arguments,
       std::span<const aclnn::TritonStorage> storages)
      : kernel_(kernel),
        counts_(counts),
        arguments_(arguments),
        programs_(c10::multiply_integers(counts)),
        batch_(std::clamp<int64_t>(programs_ / at::get_num_threads() / kBatchesPerThread, 1, 1024)),
        memory_(storages) {}

  // Runs all programs, and returns the first fault.
  std::optional<std::string> run(bool has_small_operands) {
    // Waking the other threads takes longer than many a small kernel.
    if (has_small_operands) work(Clock::now() + std::chrono::microseconds(100));
    const int64_t left = stopped_ ? 0 : programs_ - next_;
    parallel_for(std::min<int64_t>(left, at::get_num_threads()), 1,
                 [&](int64_t /*first*/, int64_t /*last*/) { work(); });
    while (take_extra_thread().joinable()) {
    }
    return fault_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  // A grid that a card runs all at once has batches of one program, so none waits behind another.
  static constexpr int64_t kBatchesPerThread = 64;
  static constexpr int64_t kPollsBetweenYields = 1 << 10;
  static constexpr int64_t kPollsBetweenThreads = 1 << 16;
  static constexpr int64_t kMostPollsWithKernelsOff = 1 << 22;

  // What Program::launch points at.
  struct Worker {
    Grid& grid;
    int64_t polls = 0;  // by the running program
  };

  static Worker& worker_of(const Program& program) { return *static_cast<Worker*>(program.launch); }
  static const KernelMemory& memory_of(const Program& program) {
    return worker_of(program).grid.memory_;
  }
  static char* bytes_of(const void* tile) { return static_cast<char*>(const_cast<void*>(tile)); }

  static void print(const char* format, ...) {
    va_list values;
    va_start(values, format);
    std::vprintf(format, values);
    va_end(values);
    std::fflush(stdout);
  }

  static const triton::Services& services() {
    using Pointers = const triton::Pointer*;
    using Mask = const triton::u8*;
    using triton::Access;
    static constexpr triton::Services kServices{
        [](const Program& program, const Access& access, Pointers ends, Mask mask, void* tile) {
          return memory_of(program).move_rows<false>(access, ends, mask, bytes_of(tile));
        },
        [](const Program& program, const Access& access, Pointers ends, Mask mask,
           const void* tile) {
          return memory_of(program).move_rows<true>(access, ends, mask, bytes_of(tile));
        },
        [](const Program& program, const Access& access, Pointers all, Mask mask, void* tile) {
          memory_of(program).move_elements<false>(access, all, mask, bytes_of(tile));
        },
        [](const Program& program, const Access& access, Pointers all, Mask mask,
           const void* tile) {
          memory_of(program).move_elements<true>(access, all, mask, bytes_of(tile));
        },
        [](const Program& program, const char* site, triton::Pointer pointer, triton::i64 bytes,
           bool writes) -> void* {
          return memory_of(program).locate(site, pointer, bytes, writes);
        },
        tile_dot<float>,
        tile_dot<double>,
        tile_dot<triton::i32>,
        print,
        [](const Program& /*program*/, const char* site, const char* message) {
          throw ProgramFault(site, message);
        },
        [](const Program& program) { worker_of(program).grid.poll(++worker_of(program).polls); },
    };
    return kServices;
  }

  // Runs batches of programs until none is left, or until the deadline.
  void work(std::optional<Clock::time_point> deadline = std::nullopt) noexcept {
    Worker worker{*this};
    Program program{.arguments = reinterpret_cast<const triton::u64*>(arguments_.data()),
                    .services = &services(),
                    .launch = &worker};
    std::ranges::copy(counts_, program.count);
    try {
      program.scratch = thread_scratch(kernel_.scratch_bytes);
      do {
        const int64_t first = next_.fetch_add(batch_, std::memory_order_relaxed);
        if (first >= programs_) return;
        if (npuEmuIsCancelled(stream_)) throw ProgramStopped();
        run_batch(program, first, std::min(programs_, first + batch_));
      } while (!deadline || Clock::now() < *deadline);
    } catch (const ProgramStopped&) {
      stopped_ = true;
    } catch (const std::exception& error) {
      if (stopped_.exchange(true)) return;
      fault_ = text("program (", program.id[0], ", ", program.id[1], ", ", program.id[2], "), ",
                    error.what());
    }
  }

  void run_batch(Program& program, int64_t first, int64_t end) const {
    program.id[0] = first % counts_[0];
    program.id[1] = first / counts_[0] % counts_[1];
    program.id[2] = first / counts_[0] / counts_[1];
    for (; first < end; ++first) {
      if (stopped_.load(std::memory_order_relaxed)) throw ProgramStopped();
      worker_of(program).polls = 0;
      kernel_.run(program);
      for (int axis = 0; axis < 3 && ++program.id[axis] == program.count[axis]; ++axis)
        program.id[axis] = 0;
    }
  }

  void poll(int64_t polls) {
    if (stopped_.load(std::memory_order_relaxed)) throw ProgramStopped();
    if (polls % kPollsBetweenYields != 0) return;
    if (npuEmuIsCancelled(stream_)) throw ProgramStopped();
    if (polls >= kMostPollsWithKernelsOff && !operator_settings().kernels)
      throw std::runtime_error("a loop does not end");
    if (programs_ == 1) return;
    if (polls % kPollsBetweenThreads == 0) add_extra_thread();
    std::this_thread::yield();
  }

  // A card runs a program on each of its cores at once, so a program may wait for one that has not
  // started here, as at a barrier. One that has looped for long therefore adds a thread.
  void add_extra_thread() {
    const std::lock_guard lock(mutex_);
    if (next_ >= programs_ || extra_threads_started_ + 1 >= operator_settings().chip.vector_cores)
      return;
    ++extra_threads_started_;
    extra_threads_.emplace_back([this] { work(); });
  }

  // The thread is joined when the result is destroyed. It is not joinable if none was left.
  std::jthread take_extra_thread() {
    const std::lock_guard lock(mutex_);
    if (extra_threads_.empty()) return {};
    std::jthread last = std::move(extra_threads_.back());
    extra_threads_.pop_back();
    return last;
  }

  const triton::Kernel& kernel_;
  IntArrayRef counts_;
  IntArrayRef arguments_;
  int64_t programs_;
  int64_t batch_;
  const void* stream_ = npuEmuRunningStream();
  std::atomic<bool> stopped_ = false;
  KernelMemory memory_;

  alignas(64) std::atomic<int64_t> next_ = 0;
  std::optional<std::string> fault_;  // set by the thread that sets stopped_
  std::mutex mutex_;
  int extra_threads_started_ = 0;
  std::vector<std::jthread> extra_threads_;
};

void run_triton(std::string_view name, int64_t kernel, IntArrayRef counts, IntArrayRef arguments,
                IntArrayRef storages, TensorList inputs, TensorList results) {
  constexpr int64_t kSmallElements = 1 << 16;
  int64_t elements = 0;
  for (In tensor : inputs) elements += tensor.numel();
  for (In tensor : results) elements += tensor.numel();
  Grid grid(*aclnn::from_word<const triton::Kernel*>(kernel), counts, arguments,
            {reinterpret_cast<const aclnn::TritonStorage*>(storages.data()),
             storages.size() * sizeof(int64_t) / sizeof(aclnn::TritonStorage)});
  const std::optional<std::string> fault = grid.run(elements < kSmallElements);
  if (!fault) return;
  if (operator_settings().kernels)
    fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, "Triton kernel ", name, ", ", *fault);
  // Zeros that stand for data may have caused the fault. See Note [Kernels off].
  for (In tensor : results) {
    if (tensor.is_contiguous()) tensor.zero_();
  }
}

}  // namespace

KERNEL(RunTriton, run_triton);

}  // namespace emu
