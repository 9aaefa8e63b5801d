// A kernel that calls one of the emulator's services with the operands that a test gives it.
#include "abi/triton_program.h"

namespace {

using namespace triton;

template <class T>
T* operand(const Program& program, int position) {
  return static_cast<T*>(
      program.services->locate(program, "", program.arguments[position], 1, true));
}

// The arguments are: memory, offsets into it, mask, tile, result, rows, length and element size.
template <bool kStores>
void move_rows(const Program& program) {
  const u64* arguments = program.arguments;
  const Access access{"rows", static_cast<i64>(arguments[5]), static_cast<i64>(arguments[6]),
                      static_cast<i64>(arguments[7])};
  auto* ends = reinterpret_cast<Pointer*>(program.scratch);
  for (i64 i = 0; i < 2 * access.rows; ++i) ends[i] = arguments[0] + operand<u64>(program, 1)[i];
  const u8* mask = arguments[2] != 0 ? operand<u8>(program, 2) : nullptr;
  char* tile = operand<char>(program, 3);
  *operand<bool>(program, 4) = kStores
                                   ? program.services->store_rows(program, access, ends, mask, tile)
                                   : program.services->load_rows(program, access, ends, mask, tile);
}

// The arguments are: a, b, c, m, n and k.
template <class T, auto kService>
void dot(const Program& program) {
  const u64* sizes = program.arguments + 3;
  (program.services->*kService)(sizes[0], sizes[1], sizes[2], operand<T>(program, 0),
                                operand<T>(program, 1), operand<T>(program, 2));
}

}  // namespace

extern "C" {
Kernel load_rows{move_rows<false>, 1024};
Kernel store_rows{move_rows<true>, 1024};
Kernel dot_float32{dot<float, &Services::dot_f32>, 0};
Kernel dot_float64{dot<double, &Services::dot_f64>, 0};
Kernel dot_int32{dot<i32, &Services::dot_i32>, 0};
}
