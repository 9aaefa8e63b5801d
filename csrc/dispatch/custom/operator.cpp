#include "csrc/dispatch/custom/operator.h"

#include <c10/util/StringUtil.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <functional>
#include <sstream>

#include "csrc/core/errors.h"
#include "csrc/dispatch/custom/derivative.h"
#include "csrc/dispatch/custom/input_overloads.h"

namespace npu {
namespace {

using Function = std::function<Results(Arguments&)>;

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
    Arguments arguments(schema, values);
    Results results = run(arguments);
    TORCH_INTERNAL_ASSERT(results.size() == schema.returns().size(), schema.name());
    torch::jit::drop(stack, values.size());
    std::ranges::move(results, std::back_inserter(*stack));
  }

  Results run(Arguments& arguments) const {
    try {
      Results results = function(arguments);
      arguments.refuse_unread();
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

struct Synonym final : c10::OperatorKernel {
  explicit Synonym(c10::OperatorHandle target) : target(std::move(target)) {}
  void operator()(const c10::OperatorHandle& /*op*/, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    target.callBoxed(stack);
  }
  c10::OperatorHandle target;
};

// Autograd cannot follow a write, so it must at least notice one.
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

// A compiler must neither merge nor repeat such calls.
bool is_random(std::string_view schema) {
  return std::ranges::any_of(
      std::array{"Generator?", "float keep_prob", "Tensor self, float p)", "_gen_mask"},
      [&](const char* sign) { return schema.find(sign) != std::string_view::npos; });
}

// Returns the operator's name.
std::string declare(torch::Library& library, std::string_view schema, const Function& function,
                    std::initializer_list<c10::DispatchKey> keys) {
  const std::string line = c10::Join(" ", words_in(schema));
  std::vector<at::Tag> tags{at::Tag::pt2_compliant_tag};
  if (is_random(line)) tags.push_back(at::Tag::nondeterministic_seeded);
  library.def(line.c_str(), std::as_const(tags));
  std::string name = line.substr(0, line.find('('));
  for (const c10::DispatchKey key : keys) {
    library.impl(name.c_str(), key,
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(function)));
  }
  return name;
}

std::string declare_primitive(torch::Library& library, std::string_view schema,
                              OperatorFunction function) {
  return declare(library, schema, function,
                 {c10::DispatchKey::PrivateUse1, c10::DispatchKey::Meta});
}

// See Note [Operators that write].
std::string writing_schema(std::string_view schema, const Writes& writes) {
  const std::string line = c10::Join(" ", words_in(schema));
  std::string name = line.substr(0, line.find('('));
  std::string arguments = line.substr(name.size(), line.find(" -> ") - name.size());
  for (const std::string& written : words_in(writes.arguments)) {
    size_t end = std::string::npos;
    for (const char* after : {",", ")", "="}) {
      end = std::min(end, arguments.find(c10::str(' ', written, after)));
    }
    const size_t type_end = arguments.rfind("Tensor", end) + std::strlen("Tensor");
    if (arguments[type_end] != '(') arguments.insert(type_end, c10::str('(', written, "!)"));
  }
  std::ranges::replace(name, '.', '_');
  if (name.ends_with('_')) name.pop_back();
  const std::vector<std::string_view> results(std::ranges::count(writes.returns, '*'), "Tensor");
  return c10::str('_', name, "_writing", arguments, " -> (", c10::Join(", ", results), ')');
}

}  // namespace

std::vector<std::string> words_in(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

void define_operator(torch::Library& library, std::string_view schema, OperatorFunction function) {
  const std::string name = declare_primitive(library, schema, function);
  library.impl(name.c_str(), c10::DispatchKey::Autograd,
               torch::autograd::autogradNotImplementedFallback());
  if (schema.find("!)") == std::string_view::npos) return;
  library.impl(name.c_str(), c10::DispatchKey::ADInplaceOrView,
               torch::CppFunction::makeFromBoxedFunction<before_writing>());
}

void define_operator(torch::Library& library, std::string_view schema, OperatorFunction function,
                     const Derivative& derivative) {
  const std::string name = declare_primitive(library, schema, function);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, autograd_kernel(derivative));
}

void define_operator(torch::Library& library, std::string_view schema, OperatorFunction function,
                     const Writes& writes) {
  const std::string inner = writing_schema(schema, writes);
  define_operator(library, inner, function);
  const auto forward = [name = inner.substr(0, inner.find('(')),
                        returns = words_in(writes.returns)](Arguments& a) {
    const Results fresh = a.call(name);
    Results results;
    size_t next = 0;
    for (const std::string& word : returns)
      results.push_back(word == "*" ? fresh[next++] : a[word]);
    return results;
  };
  declare(library, schema, forward, {c10::DispatchKey::CompositeImplicitAutograd});
}

void define_composite(torch::Library& library, std::string_view schema, OperatorFunction function) {
  declare(library, schema, function, {c10::DispatchKey::CompositeImplicitAutograd});
}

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
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Synonym>(*op)));
  }
}

}  // namespace npu
