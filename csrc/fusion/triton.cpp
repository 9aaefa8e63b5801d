// Launches Triton kernels that were compiled for the host.
#include <ATen/record_function.h>
#include <c10/util/safe_numerics.h>

#include "abi/aclnn/fusion.h"
#include "abi/triton_program.h"
#include "csrc/cann/loader.h"
#include "csrc/core/current_device.h"
#include "csrc/fusion/fusion.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/launch.h"

namespace npu {
namespace {

void check_runs_triton(std::string_view name) {
  static const bool has_entry = cann::runs_generated_kernels();
  TORCH_CHECK(has_entry, "The Triton kernel ", name,
              " was compiled for the emulator. On a card, kernels need triton-ascend.");
  // These are the A2, the A3 and the 950.
  TORCH_CHECK(chip().has_bfloat16, "The Triton kernel ", name, " cannot run on ", chip().name,
              ", which triton-ascend does not support.");
}

// Returns whether the grid has any programs.
bool check_grid(std::string_view name, IntArrayRef grid) {
  const auto [least, most] = std::ranges::minmax(grid);
  uint64_t programs = 0;
  TORCH_CHECK_VALUE(least >= 0 && most <= INT32_MAX && !c10::safe_multiplies_u64(grid, &programs) &&
                        programs <= INT64_MAX / 2,
                    "The Triton kernel ", name, " cannot have the grid ", grid, ": it is ",
                    least < 0 ? "negative" : "too large");
  return programs > 0;
}

// As triton-ascend's launcher does, this refuses pinned memory too.
void check_accessible(std::string_view name, size_t number, In tensor, DeviceIndex device) {
  const auto refuse = [&](const auto&... reason) {
    TORCH_CHECK_VALUE(false, "Pointer argument ", number, " (counting from 1) of ", name,
                      " cannot be accessed from Triton: ", reason...);
  };
  if (!is_npu(tensor)) refuse("it is a ", tensor.device(), " tensor");
  if (tensor.device().index() != device)
    refuse("it is on ", tensor.device(), ", but the current device is npu:", +device);
  if (!tensor.has_storage() || tensor.storage().data() == nullptr)
    refuse("it has no memory of its own");
  if (is_fractal(tensor))
    refuse("it has the private format FRACTAL_NZ. Cast it to ND with torch_npu.npu_format_cast");
}

// The kernel works on raw memory. So a tensor that a launch would refuse or copy is passed as a
// flat view of the memory that it spans.
Tensor as_triton_operand(In tensor) {
  const aclDataType dtype = acl_dtype(tensor.scalar_type());
  const bool has_plain_dtype = dtype != ACL_DT_UNDEFINED && !is_half_byte(dtype);
  if (has_plain_dtype && tensor.dim() <= aclnn::kMaxRank && !tensor.is_conj() && !tensor.is_neg())
      [[likely]] {
    return tensor;
  }
  const auto span = static_cast<int64_t>(
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), /*itemsize=*/1));
  const ScalarType plain = has_plain_dtype ? tensor.scalar_type() : at::kByte;
  const int64_t scale = has_plain_dtype ? 1 : tensor.element_size();
  return tensor_over(tensor.storage(), {span * scale}, {1}, tensor.storage_offset() * scale, plain);
}

// Makes the launch an operator for PyTorch's profiler, and for the search for a fault's line.
void record_as_operator(at::RecordFunction& record, std::string_view name,
                        c10::ArrayRef<TritonArgument> arguments) {
  std::vector<c10::IValue> inputs;
  for (const TritonArgument& argument : arguments) {
    if (argument.tensor.defined()) inputs.emplace_back(argument.tensor);
  }
  if (inputs.empty()) inputs.emplace_back(c10::Device(kNpu, current_device()));
  record.before(name, &inputs);
}

}  // namespace

void launch_triton(int64_t kernel, std::string_view name, IntArrayRef grid,
                   c10::ArrayRef<TritonArgument> arguments) {
  const DeviceIndex device = current_device();
  check_runs_triton(name);
  TORCH_CHECK_VALUE(kernel != 0, "The Triton kernel ", name, " is not loaded");
  const bool has_programs = check_grid(name, grid);

  // An empty tensor's address is null, on any device.
  const auto has_data = [](In tensor) { return tensor.defined() && tensor.numel() > 0; };
  size_t pointers = 0;
  for (const auto& [role, word, tensor] : arguments) {
    pointers += role == 'r' || role == 'w' ? 1 : 0;
    if (!has_data(tensor)) continue;
    check_accessible(name, pointers, tensor, device);
    if (role == 'w') tensor.storage().mutable_data();  // moves a copy-on-write storage
  }
  if (!has_programs) return;
  at::RecordFunction record(at::RecordScope::FUNCTION);
  if (record.isActive()) record_as_operator(record, name, arguments);

  c10::SmallVector<int64_t, 32> words;
  c10::SmallVector<aclnn::TritonStorage, 16> storages;
  c10::SmallVector<Tensor, 8> inputs;
  c10::SmallVector<Tensor, 8> results;
  for (const auto& [role, word, tensor] : arguments) {
    words.push_back(word);
    if (role != 'r' && role != 'w') continue;
    aclnn::TritonStorage storage{};
    if (has_data(tensor)) {
      storage = {std::bit_cast<int64_t>(tensor.storage().data()),
                 static_cast<int64_t>(tensor.storage().nbytes()), role == 'w' ? 1 : 0};
      words.back() = storage.start + tensor.storage_offset() * tensor.element_size();
      (role == 'w' ? results : inputs).push_back(as_triton_operand(tensor));
    }
    if (storages.size() == aclnn::kMaxTritonTag) continue;
    storages.push_back(storage);
    if (tensor.defined())
      words.back() |= static_cast<int64_t>(storages.size() << triton::kTagShift);
  }
  const IntArrayRef storage_words(reinterpret_cast<const int64_t*>(storages.data()),
                                  storages.size_in_bytes() / sizeof(int64_t));
  launch<Launch::kAlways>(aclnn::RunTriton, name, kernel, grid, words, storage_words, inputs,
                          results);
}

}  // namespace npu
