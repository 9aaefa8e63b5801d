#include "emulator/numerics/parallel.h"

#include <ATen/Parallel.h>
#include <c10/util/ParallelGuard.h>

#include <atomic>
#include <exception>

// GCC's interface to OpenMP, which LLVM's and Intel's runtimes offer too.
extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming)
void GOMP_parallel(void (*function)(void*), void* argument, unsigned threads, unsigned flags);
int omp_get_num_threads();
int omp_get_thread_num();
}

namespace emu {

void parallel_for(int64_t count, int64_t grain, c10::function_ref<void(int64_t, int64_t)> run) {
  if (count <= 0) return;
  const int64_t most_pieces = at::divup(count, std::max<int64_t>(grain, 1));
  if (most_pieces == 1 || at::get_num_threads() == 1 || at::in_parallel_region()) {
    const c10::ParallelGuard guard(true);
    return run(0, count);
  }
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  auto run_piece = [&] {
    const int64_t length = at::divup(count, std::min<int64_t>(omp_get_num_threads(), most_pieces));
    const int64_t first = omp_get_thread_num() * length;
    if (first >= count) return;
    try {
      const c10::ParallelGuard guard(true);
      run(first, std::min(count, first + length));
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  };
  GOMP_parallel([](void* piece) { (*static_cast<decltype(run_piece)*>(piece))(); }, &run_piece,
                /*threads=*/0, /*flags=*/0);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace emu
