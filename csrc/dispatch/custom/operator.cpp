// Registers the schemas and kernels of fused operators with the dispatcher.
#include "csrc/dispatch/custom/operator.h"

#include <c10/util/StringUtil.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <functional>
#include <set>

#include "csrc/core/errors.h"
#include "csrc/dispatch/custom/input_overloads.h"

namespace npu {
namespace {

using Function = std::function<Results(CallState&)>;

void for_each_written(const c10::FunctionSchema& schema, c10::ArrayRef<IValue> values,
                      const auto& visit) {
  for (size_t i = 0; i < values.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias == nullptr || !alias->isWrite() || values[i].isNone()) continue;
    for (const IValue& item : values[i].isList() ? values[i].toListRef() : values.slice(i, 1)) {
      visit(schema.arguments()[i].name(), item.toTensor());
    }
  }
}

struct BoxedKernel final : c10::OperatorKernel {
  explicit BoxedKernel(Function function) : function(std::move(function)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    const c10::FunctionSchema& schema = op.schema();
    const c10::ArrayRef<IValue> values = torch::jit::last(stack, schema.arguments().size());
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
    CallState state(schema, values);
    Results results = run(state);
    TORCH_INTERNAL_ASSERT(results.size() == schema.returns().size(), schema.name());
    torch::jit::drop(stack, values.size());
    std::ranges::move(results, std::back_inserter(*stack));
  }

  // Appends the vendor's error code to a message that does not have one yet.
  Results run(CallState& state) const {
    try {
      Results results = function(state);
      OperatorCall(state).refuse_unread();
      return results;
    } catch (const c10::Error& error) {
      if (error.msg().find("\n[ERROR] ") != std::string::npos) throw;
      if (typeid(error) == typeid(Refusal)) throw Refusal(error.msg() + error_code(Cause::kAcl));
      TORCH_CHECK(typeid(error) != typeid(c10::Error), error.msg(),
                  error_code(Cause::kParameter, Module::kOperators));
      throw;
    }
  }

  Function function;
};

// Forwards an `input` overload to the operator that takes `self`.
struct ForwardingKernel final : c10::OperatorKernel {
  explicit ForwardingKernel(c10::OperatorHandle target) : target(std::move(target)) {}
  void operator()(const c10::OperatorHandle& /*op*/, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    target.callBoxed(stack);
  }
  c10::OperatorHandle target;
};

// These writes have no derivative. So this rejects a tensor that requires a gradient, and bumps the
// version of any other, which lets autograd detect that a saved tensor was overwritten.
void before_writing(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  for_each_written(schema, torch::jit::last(stack, schema.arguments().size()),
                   [&](const std::string& name, In tensor) {
                     TORCH_CHECK(!tensor.requires_grad() || !at::GradMode::is_enabled(),
                                 schema.name(), " has no derivative, so it cannot write to ", name,
                                 ", which requires a gradient");
                     if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
                   });
  const at::AutoDispatchBelowADInplaceOrView below;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

c10::FunctionSchema parse(const Schema& schema) {
  std::string line = schema.text();
  std::ranges::replace(line, '\n', ' ');
  return torch::schema(line.c_str());
}

// Defines the operator with `function` as its kernel for each key, and returns its name.
std::string declare(torch::Library& library, c10::FunctionSchema schema, bool is_random,
                    const Function& function, std::initializer_list<c10::DispatchKey> keys) {
  std::vector<at::Tag> tags{at::Tag::pt2_compliant_tag};
  if (is_random) tags.push_back(at::Tag::nondeterministic_seeded);
  std::string name = c10::toString(schema.operator_name());
  library.def(std::move(schema), std::as_const(tags));
  for (const c10::DispatchKey key : keys) {
    library.impl(name.c_str(), key,
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(function)));
  }
  return name;
}

std::string declare_primitive(torch::Library& library, c10::FunctionSchema schema, bool is_random,
                              detail::OperatorFunction function) {
  return declare(library, std::move(schema), is_random, function,
                 {c10::DispatchKey::PrivateUse1, c10::DispatchKey::Meta});
}

std::string declare_without_derivative(torch::Library& library, c10::FunctionSchema schema,
                                       bool is_random, detail::OperatorFunction function) {
  const bool writes = schema.is_mutable();
  std::string name = declare_primitive(library, std::move(schema), is_random, function);
  library.impl(name.c_str(), c10::DispatchKey::Autograd,
               torch::autograd::autogradNotImplementedFallback());
  if (writes) {
    library.impl(name.c_str(), c10::DispatchKey::ADInplaceOrView,
                 torch::CppFunction::makeFromBoxedFunction<before_writing>());
  }
  return name;
}

// Turns `Tensor x` into `Tensor(x!) x`.
c10::Argument marked_as_written(const c10::Argument& argument) {
  const std::set<std::string> alias_set{"alias::" + argument.name()};
  return {argument.name(),       argument.type(),
          argument.N(),          argument.default_value(),
          argument.kwarg_only(), c10::AliasInfo(/*is_write=*/true, alias_set, alias_set)};
}

// See Note [Operators that write].
c10::FunctionSchema writing_schema(const c10::FunctionSchema& schema,
                                   const std::vector<size_t>& written) {
  std::string name = c10::toString(schema.operator_name());
  std::ranges::replace(name, '.', '_');
  if (name.ends_with('_')) name.pop_back();
  std::vector<c10::Argument> arguments = schema.arguments();
  for (const size_t position : written) {
    c10::Argument& argument = arguments[position];
    if (argument.alias_info() == nullptr) argument = marked_as_written(argument);
  }
  const c10::ArrayRef<c10::Argument> returns =
      c10::ArrayRef(schema.returns()).slice(written.size());
  c10::FunctionSchema writing(c10::str('_', name, "_writing"), "", arguments, returns.vec());
  writing.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
  return writing;
}

}  // namespace

namespace detail {

void define_primitive(torch::Library& library, const Schema& schema, OperatorFunction function) {
  declare_without_derivative(library, parse(schema), schema.is_random(), function);
}

void define_differentiable(torch::Library& library, const Schema& schema, OperatorFunction function,
                           const DerivativeRule& rule) {
  const std::string name = declare_primitive(library, parse(schema), schema.is_random(), function);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, autograd_kernel(rule));
}

void define_writing(torch::Library& library, const Schema& schema, OperatorFunction function,
                    const std::vector<std::string_view>& written) {
  c10::FunctionSchema parsed = parse(schema);
  std::vector<size_t> positions;
  positions.reserve(written.size());
  for (const std::string_view name : written)
    positions.push_back(parsed.argumentIndexWithName(name).value());
  const std::string inner = declare_without_derivative(library, writing_schema(parsed, positions),
                                                       schema.is_random(), function);
  const auto forward = [inner, positions](CallState& state) {
    const OperatorCall call(state);
    Results remaining = NestedCall(inner).run(&call);
    Results results;
    results.reserve(positions.size() + remaining.size());
    for (const size_t position : positions) results.push_back(state.values[position]);
    std::ranges::move(remaining, std::back_inserter(results));
    return results;
  };
  declare(library, std::move(parsed), schema.is_random(), forward,
          {c10::DispatchKey::CompositeImplicitAutograd});
}

void define_composite(torch::Library& library, const Schema& schema, OperatorFunction function) {
  declare(library, parse(schema), schema.is_random(), function,
          {c10::DispatchKey::CompositeImplicitAutograd});
}

}  // namespace detail

void accept_input_for_self() {
  static auto& library =
      *new torch::Library(torch::Library::FRAGMENT, "npu", std::nullopt, __FILE__, __LINE__);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (!name.name.starts_with("npu::") || name.name.ends_with("_writing")) continue;
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    const std::optional<int> self = op ? op->schema().argumentIndexWithName("self") : std::nullopt;
    if (!self) continue;
    std::vector<c10::Argument> arguments = op->schema().arguments();
    const c10::Argument old = arguments[*self];
    arguments[*self] = {
        "input", old.type(), {},
        {},      false,      old.alias_info() ? std::optional(*old.alias_info()) : std::nullopt};
    const std::string overload =
        name.overload_name + (name.overload_name.empty() ? "" : "_") + "input";
    library.def(c10::FunctionSchema(name.name, overload, arguments, op->schema().returns()));
    library.impl(c10::str(name.name, '.', overload).c_str(),
                 c10::DispatchKey::CompositeImplicitAutograd,
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<ForwardingKernel>(*op)));
  }
}

}  // namespace npu
