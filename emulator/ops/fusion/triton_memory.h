// The loads and stores of a Triton kernel, with their bounds checks. See Note [Tagged pointers].
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

#include "abi/aclnn/fusion.h"
#include "abi/triton_program.h"

namespace emu {

// What a program did wrong. The launch adds the kernel's name and the program's id.
struct ProgramFault : std::runtime_error {
  ProgramFault(const char* site, const std::string& problem)
      : std::runtime_error(std::string(site) + ": " + problem) {}
};

// The memory that one launch may access. It is made on the thread that runs the task, and any
// thread may use it.
class KernelMemory {
 public:
  explicit KernelMemory(std::span<const aclnn::TritonStorage> storages);

  // These are the functions of triton::Services. A store only reads its tile.
  template <bool kStores>
  bool move_rows(const triton::Access& access, const triton::Pointer* ends, const triton::u8* mask,
                 char* tile) const;
  template <bool kStores>
  void move_elements(const triton::Access& access, const triton::Pointer* pointers,
                     const triton::u8* mask, char* tile) const;
  char* locate(const char* site, triton::Pointer pointer, uint64_t bytes, bool writes) const;

 private:
  struct Bounds {
    triton::Pointer start = 0;  // with its tag
    uint64_t bytes = 0;
    char* host = nullptr;
  };

  const Bounds& bounds_of(triton::Pointer pointer) const {
    return bounds_[pointer >> triton::kTagShift];
  }

  // These return the host address of a range, or null if it is out of bounds.
  char* find(triton::Pointer start, uint64_t bytes) const;
  char* find_untagged(triton::Pointer start, uint64_t bytes) const;

  template <bool kStores>
  void move_run(const triton::Access& access, triton::Pointer first, int64_t step, int64_t count,
                char* tile) const;
  [[noreturn]] void fail_out_of_bounds(const char* site, triton::Pointer pointer, uint64_t bytes,
                                       bool writes) const;

  const void* stream_;
  size_t last_tag_;
  std::array<Bounds, aclnn::kMaxTritonTag + 1> bounds_;  // by tag
};

}  // namespace emu
