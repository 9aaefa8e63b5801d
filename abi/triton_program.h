// The interface between a Triton kernel that was compiled for the host and the emulator that runs
// it. Every kernel includes this file, so it includes nothing: standard headers would take longer
// to compile than the kernel.
#pragma once

namespace triton {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// Note [Tagged pointers]
// A pointer is a device address, plus a tag in the bits from kTagShift up. Tag n says that it
// derives from the kernel's n-th pointer argument, counting from 1, and must stay within that
// tensor's storage. Tag 0 marks one that was made from an integer, or passed as one. It must stay
// within an allocation of the device.
using Pointer = u64;
constexpr int kTagShift = 56;
constexpr Pointer kAddressMask = (Pointer{1} << kTagShift) - 1;

// A load or a store of `rows` rows of `length` elements. In the kernel, the tile is contiguous.
struct Access {
  const char* site;  // "file:line", for a fault's message
  i64 rows;
  i64 length;
  i64 element_bytes;
};

struct Program;

// What a kernel calls in the emulator. A fault is an exception, which passes through the kernel.
struct Services {
  // These move the elements whose `mask` is 1, or all if it is null. `ends` has two pointers for
  // each row: those of its first and last elements, between which the others are evenly spaced.
  // If a row's ends are no whole number of steps apart, they move nothing and return false.
  bool (*load_rows)(const Program&, const Access&, const Pointer* ends, const u8* mask, void* tile);
  bool (*store_rows)(const Program&, const Access&, const Pointer* ends, const u8* mask,
                     const void* tile);
  // The same, with a pointer for each element.
  void (*gather)(const Program&, const Access&, const Pointer* pointers, const u8* mask,
                 void* tile);
  void (*scatter)(const Program&, const Access&, const Pointer* pointers, const u8* mask,
                  const void* tile);
  // Returns the host address of one element, for a scalar or atomic access. It faults if the
  // address is not a multiple of `bytes`.
  void* (*locate)(const Program&, const char* site, Pointer pointer, i64 bytes, bool writes);

  // c[m, n] += a[m, k] @ b[k, n], all contiguous. The integer sum wraps around.
  void (*dot_f32)(i64 m, i64 n, i64 k, const float* a, const float* b, float* c);
  void (*dot_f64)(i64 m, i64 n, i64 k, const double* a, const double* b, double* c);
  void (*dot_i32)(i64 m, i64 n, i64 k, const i32* a, const i32* b, i32* c);

  // Writes to the standard output, as printf does.
  void (*print)(const char* format, ...);
  // Raises a device fault, and does not return.
  void (*fail)(const Program&, const char* site, const char* message);
  // A while loop calls this in each iteration, since it may wait for another program. It throws if
  // another program has faulted, or if the stream was aborted.
  void (*poll)(const Program&);
};

// One instance of the kernel in the grid.
struct Program {
  i32 id[3];
  i32 count[3];
  // A word for each parameter: a tagged pointer, a sign-extended integer, or a double's bits.
  const u64* arguments;
  char* scratch;  // Kernel::scratch_bytes that only this program uses, aligned to 64
  const Services* services;
  void* launch;  // the emulator's own state
};

// A kernel's library exports one of these, with the C name npu_triton_kernel.
struct Kernel {
  void (*run)(const Program&);
  i64 scratch_bytes;
};

}  // namespace triton
