// The two ways in which an extension launches work: EXEC_NPU_CMD_EXT and OpCommand.
#include <npu_cpp_extension.h>
#include <torch_npu/csrc/framework/OpCommand.h>

#include "csrc/core/errors.h"
#include "csrc/launch/launch.h"
#include "csrc/stream/activity.h"

namespace npu {
namespace {

using Given = torch_npu::aclnn::Argument;
using aclnn::Kind;

constexpr std::array kKinds{Kind::kTensor,     Kind::kTensorList, Kind::kScalar,
                            Kind::kScalarList, Kind::kIntArray,   Kind::kBoolArray,
                            Kind::kText,       Kind::kDataType,   Kind::kInt64};

// An extension does not say which tensors are outputs, so any device tensor may be written.
struct Declared {
  Declared(const torch_npu::aclnn::Operator& op, std::vector<Kind> given, uint64_t written)
      : kinds(std::move(given)),
        declaration{{.written = {written}, .fractal = {written}}, op.name, op.parameters, kinds} {}

  std::vector<Kind> kinds;
  aclnn::Declaration declaration;
  Declared* next = nullptr;
};

// One call site may need several declarations, since an argument may be absent or on the host in
// only some calls.
aclnn::Declaration& declare(torch_npu::aclnn::Operator& op, c10::ArrayRef<Kind> kinds,
                            uint64_t written) {
  for (auto* known = static_cast<Declared*>(op.declaration.load()); known != nullptr;
       known = known->next) {
    if (kinds.equals(known->kinds) && known->declaration.written.bits == written)
      return known->declaration;
  }
  auto* made = new Declared(op, kinds.vec(), written);
  void* first = op.declaration.load();
  do {
    made->next = static_cast<Declared*>(first);
  } while (!op.declaration.compare_exchange_weak(first, made));
  return made->declaration;
}

Argument erased(const Given& given) {
  if (given.kind == Given::kDtype)
    return {aclnn::to_word(acl_dtype(*static_cast<const ScalarType*>(given.items)))};
  if (given.kind != Given::kNumber) return {aclnn::to_word(given.items), given.count};
  aclnn::Word word = 0;
  std::memcpy(&word, given.items, given.count);
  return {word};
}

}  // namespace
}  // namespace npu

void torch_npu::aclnn::launch_erased(Operator& op, Planner planner,
                                     at::ArrayRef<Argument> arguments) {
  TORCH_CHECK(arguments.size() <= ::aclnn::kMaxParameters, op.name, " has too many arguments");
  c10::SmallVector<::aclnn::Kind, 16> kinds;
  c10::SmallVector<npu::Argument, 16> values;
  uint64_t written = 0;
  for (const Argument& argument : arguments) {
    values.push_back(npu::erased(argument));
    if (argument.kind <= Argument::kTensors &&
        std::ranges::any_of(values.back().items<at::Tensor>(), npu::is_npu))
      written |= uint64_t{1} << kinds.size();
    kinds.push_back(npu::kKinds.at(argument.kind));
  }
  TORCH_CHECK(written != 0, op.name, " needs a tensor on the NPU");
  npu::detail::launch(npu::declare(op, kinds, written), planner, values.data(),
                      npu::Launch::kExactly);
}

void at_npu::native::OpCommand::RunOpApi(const std::string& name, const PROC_FUNC& handler,
                                         bool sync) {
  TORCH_CHECK_NOT_IMPLEMENTED(handler, "The OpCommand '", name, "' needs SetCustomHandler.");
  const npu::Stream stream = npu::Stream::current();
  npu::Activity activity(npu::Activity::kKernel, name, stream);
  stream.flush();
  {
    const npu::LaunchScope launching(stream);
    if (const int status = handler(); status != ACL_SUCCESS) npu::throw_cann_error(status, name);
  }
  activity.end();
  sync ? stream.synchronize(name) : stream.synchronize_if_blocking();
}
