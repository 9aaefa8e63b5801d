// Interprets a program of pointwise instructions a tile at a time, so that its values stay in the
// cache.
#include "abi/bytecode.h"

#include <ATen/TensorIterator.h>

#include <cstring>

#include "abi/aclnn/fusion.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vectorized.h"

namespace emu {
namespace {

using bytecode::Instruction;
using bytecode::Op;

constexpr int64_t kTile = 2048;

#define EACH(op, value)                                                       \
  case Op::op:                                                                \
    _Pragma("omp simd") for (int64_t i = 0; i < count; ++i) out[i] = (value); \
    return true

VECTORIZED bool compute_arithmetic(Op op, const float* a, const float* b, const float* c,
                                   float* out, int64_t count) {
  switch (op) {
    EACH(kNeg, -a[i]);
    EACH(kAbs, std::abs(a[i]));
    EACH(kAdd, a[i] + b[i]);
    EACH(kSub, a[i] - b[i]);
    EACH(kMul, a[i] * b[i]);
    EACH(kDiv, a[i] / b[i]);
    EACH(kMax, a[i] >= b[i] || std::isnan(a[i]) ? a[i] : b[i]);
    EACH(kMin, a[i] <= b[i] || std::isnan(a[i]) ? a[i] : b[i]);
    EACH(kEq, a[i] == b[i] ? 1.0F : 0.0F);
    EACH(kNe, a[i] != b[i] ? 1.0F : 0.0F);
    EACH(kLt, a[i] < b[i] ? 1.0F : 0.0F);
    EACH(kLe, a[i] <= b[i] ? 1.0F : 0.0F);
    EACH(kWhere, a[i] != 0 ? b[i] : c[i]);
    EACH(kAddProduct, a[i] + b[i] * c[i]);
    default:
      return false;
  }
}

// Uses the same ATen kernels as the unfused operators, so that the results are identical.
void compute_function(Op op, In a, In b, Out out) {
  // clang-format off
  switch (op) {
    case Op::kSqrt: at::cpu::sqrt_out(out, a); break;
    case Op::kRsqrt: at::cpu::rsqrt_out(out, a); break;
    case Op::kExp: at::cpu::exp_out(out, a); break;
    case Op::kLog: at::cpu::log_out(out, a); break;
    case Op::kSin: at::cpu::sin_out(out, a); break;
    case Op::kCos: at::cpu::cos_out(out, a); break;
    case Op::kTanh: at::cpu::tanh_out(out, a); break;
    case Op::kErf: at::cpu::erf_out(out, a); break;
    case Op::kSigmoid: at::cpu::sigmoid_out(out, a); break;
    case Op::kSilu: at::cpu::silu_out(out, a); break;
    case Op::kGelu: at::cpu::gelu_out(out, a, "none"); break;
    case Op::kGeluTanh: at::cpu::gelu_out(out, a, "tanh"); break;
    case Op::kSiluBackward: at::cpu::silu_backward_out(out, a, b); break;
    case Op::kTanhBackward: at::cpu::tanh_backward_out(out, a, b); break;
    case Op::kSigmoidBackward: at::cpu::sigmoid_backward_out(out, a, b); break;
    default: TORCH_CHECK(false, "instruction ", static_cast<int>(op), " is unknown");
  }
  // clang-format on
}

// The program without its dead instructions, and with a register allocated to each of the others.
struct Plan {
  struct Step : Instruction {
    bytecode::Place place;
    size_t target;
  };

  Plan(IntArrayRef words, size_t inputs, size_t results) {
    std::vector<Instruction> code;
    for (const int64_t word : words) code.push_back(std::bit_cast<Instruction>(word));
    TORCH_CHECK(code.size() <= 256, "the program is too long");
    // Stores come last, so their operands are never overwritten.
    std::vector<size_t> last_use(code.size());
    for (size_t place = code.size(); place-- > 0;) {
      const auto [op, operands, number] = code[place];
      TORCH_CHECK(op != Op::kLoad || number < inputs, "there is no input ", number);
      TORCH_CHECK(op != Op::kStore || number < results, "there is no result ", number);
      if (op == Op::kStore) last_use[place] = code.size();
      for (int i = 0; i < arity(op) && last_use[place] > 0; ++i) {
        TORCH_CHECK(operands[i] < place, "instruction ", place, " takes a later one's value");
        last_use[operands[i]] = std::max(last_use[operands[i]], place);
      }
    }
    std::vector<size_t> busy_until;
    for (size_t place = 0; place < code.size(); ++place) {
      if (last_use[place] == 0) continue;
      // A constant is filled in once for all tiles.
      const bool is_constant = code[place].op == Op::kConstant;
      const size_t target =
          std::ranges::find_if(busy_until,
                               [&](size_t end) { return end < place && !is_constant; }) -
          busy_until.begin();
      if (target == busy_until.size()) busy_until.emplace_back();
      busy_until[target] = is_constant ? code.size() : last_use[place];
      steps.push_back({code[place], static_cast<bytecode::Place>(place), target});
    }
    registers = busy_until.size();
  }

  std::vector<Step> steps;
  size_t registers;
};

// A rectangular part of one tensor.
struct Tile {
  bool is_dense() const {
    return step == static_cast<int64_t>(c10::elementSize(dtype)) &&
           (rows == 1 || row_step == width * step);
  }

  // Calls visit(element, index) on the tensor's memory. `Bits` must have the size of an element.
  template <class Bits>
  void for_each(const auto& visit) const {
    for (int64_t row = 0; row < rows; ++row) {
      auto* first = reinterpret_cast<Bits*>(start + row * row_step);
      const auto over = [&](auto stride) {
        for (int64_t i = 0; i < width; ++i) visit(first[i * stride], row * width + i);
      };
      const int64_t stride = step / static_cast<int64_t>(sizeof(Bits));
      stride == 1 ? over(std::integral_constant<int64_t, 1>()) : over(stride);
    }
  }

  const float* read(float* values) const {
    std::array<uint16_t, kTile> halves;
    if (dtype == at::kBool) {
      for_each<uint8_t>([&](uint8_t flag, int64_t i) { values[i] = flag != 0 ? 1 : 0; });
    } else if (dtype == at::kFloat) {
      if (is_dense()) return reinterpret_cast<float*>(start);
      for_each<float>([&](float value, int64_t i) { values[i] = value; });
    } else {
      if (!is_dense()) for_each<uint16_t>([&](uint16_t bits, int64_t i) { halves[i] = bits; });
      widen_halves(dtype, is_dense() ? static_cast<void*>(start) : halves.data(), values,
                   rows * width);
    }
    return values;
  }

  void write(const float* values) const {
    std::array<uint16_t, kTile> halves;
    if (dtype == at::kBool) {
      for_each<uint8_t>([&](uint8_t& flag, int64_t i) { flag = values[i] != 0 ? 1 : 0; });
    } else if (dtype == at::kFloat && is_dense()) {
      std::memmove(start, values, rows * width * sizeof(float));
    } else if (dtype == at::kFloat) {
      for_each<float>([&](float& value, int64_t i) { value = values[i]; });
    } else {
      narrow_to_halves(dtype, values, is_dense() ? static_cast<void*>(start) : halves.data(),
                       rows * width);
      if (!is_dense()) for_each<uint16_t>([&](uint16_t& bits, int64_t i) { bits = halves[i]; });
    }
  }

  ScalarType dtype;
  char* start;
  int64_t step, row_step;  // in bytes
  int64_t width, rows;
};

// Prefetches the memory after the operands' tiles, a part before each instruction, so that loading
// overlaps with computing.
class Prefetcher {
 public:
  explicit Prefetcher(size_t steps) : steps_(steps) {}

  void follow(const Tile& tile) {
    if (!tile.is_dense()) return;
    const size_t bytes = tile.rows * tile.width * tile.step;
    cursors_.push_back(
        {std::bit_cast<uintptr_t>(tile.start) + bytes, bytes / kCacheLine / steps_ + 1});
  }

  void prefetch_part() {
    for (auto& [address, lines] : cursors_) {
      for (size_t i = 0; i < lines; ++i, address += kCacheLine) {
        __builtin_prefetch(std::bit_cast<const void*>(address));
      }
    }
  }

 private:
  static constexpr size_t kCacheLine = 64;

  size_t steps_;
  c10::SmallVector<std::pair<uintptr_t, size_t>, 8> cursors_;
};

// One thread's registers.
class Interpreter {
 public:
  void prepare(const Plan& plan, int64_t count) {
    if (memory_.size() < plan.registers * kTile + kCacheLine)
      memory_.resize(plan.registers * kTile + kCacheLine);
    for (const Plan::Step& step : plan.steps) {
      if (step.op == Op::kConstant)
        std::fill_n(register_at(step.target), count, std::bit_cast<float>(step.number));
    }
  }

  // tile_of(i) is the tile of the iterator's operand i. The outputs come first, then the inputs.
  void run(const Plan& plan, size_t results, int64_t count, const auto& tile_of) {
    Prefetcher prefetcher(plan.steps.size());
    for (const Plan::Step& step : plan.steps) {
      if (step.op == Op::kLoad) prefetcher.follow(tile_of(results + step.number));
      if (step.op == Op::kStore) prefetcher.follow(tile_of(step.number));
    }
    for (const Plan::Step& step : plan.steps) {
      prefetcher.prefetch_part();
      float* out = register_at(step.target);
      const auto [a, b, c] = step.operands;
      values_[step.place] = out;
      if (step.op == Op::kLoad) {
        values_[step.place] = tile_of(results + step.number).read(out);
      } else if (step.op == Op::kStore) {
        tile_of(step.number).write(values_[a]);
      } else if (step.op == Op::kRoundToHalf || step.op == Op::kRoundToBFloat16) {
        const ScalarType dtype = step.op == Op::kRoundToHalf ? at::kHalf : at::kBFloat16;
        std::array<uint16_t, kTile> halves;
        narrow_to_halves(dtype, values_[a], halves.data(), count);
        widen_halves(dtype, halves.data(), out, count);
      } else if (step.op != Op::kConstant &&
                 !compute_arithmetic(step.op, values_[a], values_[b], values_[c], out, count)) {
        compute_function(step.op, as_tensor(0, values_[a], count), as_tensor(1, values_[b], count),
                         as_tensor(2, out, count));
      }
    }
  }

 private:
  static constexpr size_t kCacheLine = 16;  // floats in a cache line

  float* register_at(size_t index) {
    const size_t skipped = -std::bit_cast<uintptr_t>(memory_.data()) / sizeof(float) % kCacheLine;
    return memory_.data() + skipped + index * kTile;
  }

  Tensor& as_tensor(size_t index, const float* values, int64_t count) {
    Tensor& tensor = tensors_[index];
    if (!tensor.defined()) tensor = at::cpu::empty({kTile}, at::kFloat);
    tensor.storage().set_data_ptr_noswap({const_cast<float*>(values), at::kCPU});
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous({count});
    return tensor;
  }

  std::vector<float> memory_;
  std::array<const float*, 256> values_{};
  std::array<Tensor, 3> tensors_;
};

void run_bytecode(IntArrayRef code, TensorList inputs, TensorList results) {
  const Plan plan(code, inputs.size(), results.size());
  at::TensorIteratorConfig config;
  config.set_check_mem_overlap(false).check_all_same_dtype(false).resize_outputs(false);
  for (In result : results) config.add_output(result);
  for (In input : inputs) config.add_const_input(input);
  at::TensorIterator iterator = config.build();
  iterator.for_each([&](char** starts, const int64_t* steps, int64_t width, int64_t rows) {
    thread_local Interpreter interpreter;
    interpreter.prepare(plan, std::min(kTile, width * rows));
    const int64_t* row_steps = steps + iterator.ntensors();
    const int64_t tile_rows = std::max<int64_t>(kTile / width, 1);
    for (int64_t row = 0; row < rows; row += tile_rows) {
      for (int64_t column = 0; column < width; column += kTile) {
        const int64_t high = std::min(tile_rows, rows - row);
        const int64_t wide = std::min(kTile, width - column);
        interpreter.run(plan, results.size(), high * wide, [&](size_t i) {
          return Tile{iterator.dtype(static_cast<int64_t>(i)),
                      starts[i] + row * row_steps[i] + column * steps[i],
                      steps[i],
                      row_steps[i],
                      wide,
                      high};
        });
      }
    }
  });
}

}  // namespace

KERNEL(RunBytecode, run_bytecode);

}  // namespace emu
