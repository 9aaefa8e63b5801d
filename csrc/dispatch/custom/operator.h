// Defining an operator of torch.ops.npu. named_arguments.h says how its function is written.
#pragma once

#include <torch/library.h>

#include "csrc/dispatch/custom/logical_dtypes.h"
#include "csrc/dispatch/custom/named_arguments.h"

// Opens a block of definitions, in which `library` is a torch::Library.
#define NPU_OPERATORS TORCH_LIBRARY_FRAGMENT(npu, library)

namespace npu {

using OperatorFunction = Results (*)(Arguments&);

// The arguments of a forward call, of whose tensors only those that were kept are left.
class Backward : public Arguments {
 public:
  using Arguments::Arguments;

  const Shape& input_shape(std::string_view name) const { return shapes[position_of(name)]; }

  std::vector<Shape> shapes;
  Results outputs;
  std::vector<Tensor> grads;  // for each output; undefined where none came
};

// Arguments go by name and outputs by number, with spaces between them.
struct Derivative {
  std::string_view by;  // the arguments whose gradients `compute` returns, in its order
  std::string_view keeps;
  Results (*compute)(Backward&);
  std::string_view of = "0";
};

// For a schema that does not declare what it writes, or that returns what it writes.
struct Writes {
  std::string_view arguments;
  std::string_view returns;  // names of arguments, and * for each result of the function
};

// Without a derivative, a backward pass through the operator is an error.
void define_operator(torch::Library& library, std::string_view schema, OperatorFunction function);
void define_operator(torch::Library& library, std::string_view schema, OperatorFunction function,
                     const Derivative& derivative);

// Note [Operators that write]
// torch.compile can trace an operator that declares what it writes and returns none of it. So the
// function goes to a private operator of that kind, `_NAME_writing`, which the public one calls.
void define_operator(torch::Library& library, std::string_view schema, OperatorFunction function,
                     const Writes& writes);

// The function calls only other operators, through the dispatcher and with symbolic sizes, and so
// inherits their derivatives, meta kernels and sharding.
void define_composite(torch::Library& library, std::string_view schema, OperatorFunction function);

// The words of a text.
std::vector<std::string> words_in(std::string_view text);

}  // namespace npu
