// The two phases: the first validates and stores a call, and the second submits it to a stream.
#include "emulator/opapi/executor.h"

#include <cstring>

#include "emulator/opapi/block_pool.h"
#include "emulator/opapi/trace_plan.h"
#include "emulator/runtime/call.h"
#include "emulator/runtime/trace.h"

extern "C" aclError aclrtSynchronizeStream(aclrtStream stream);

namespace emu {
namespace {

using aclnn::from_word;

constexpr size_t kPooledBytes = 768;
using ExecutorPool = BlockPool<kPooledBytes>;

// A call with fewer elements is "light". This is ATen's grain size, so such a kernel starts no
// threads.
constexpr int64_t kLightElements = 32768;

class Writer {
 public:
  explicit Writer(Word* start) : next_(start) {}

  void write(Kind kind, Word word) {
    if (kind >= Kind::kDataType) return put(word);
    if (word == 0) return put(aclOpExecutor::kAbsent);
    switch (kind) {
      case Kind::kTensor:
        put(1);
        return put(from_word<const aclTensor*>(word));
      case Kind::kScalar:
        put(1);
        return put(from_word<const aclScalar*>(word));
      case Kind::kTensorList:
        return put_all(from_word<const aclTensorList*>(word)->items);
      case Kind::kScalarList:
        return put_all(from_word<const aclScalarList*>(word)->items);
      case Kind::kIntArray:
        return put_all(from_word<const aclIntArray*>(word)->items);
      case Kind::kBoolArray:
        return put_bytes(from_word<const aclBoolArray*>(word)->items);
      default:
        return put_bytes(std::string_view(from_word<const char*>(word)));
    }
  }

 private:
  void put(Word word) { *next_++ = word; }
  void put(const aclTensor* tensor) { put_words(&tensor->view, tensor->view.words()); }
  void put(const aclScalar* scalar) { put_words(&scalar->value, sizeof(ScalarValue) / 8); }

  void put_words(const void* source, size_t words) {
    // A loop is faster than one memcpy call for so few words.
    for (size_t i = 0; i < words; ++i)
      std::memcpy(next_++, static_cast<const char*>(source) + 8 * i, 8);
  }

  void put_all(const auto& items) {
    put(items.size());
    for (const auto item : items) put(item);
  }

  void put_bytes(const auto& items) {
    put(items.size());
    std::memcpy(next_, items.data(), items.size());
    next_ += items.size() / 8 + 1;
  }

  Word* next_;
};

aclOpExecutor& unlaunched(aclOpExecutor* executor) {
  if (executor == nullptr) fail(ACLNN_ERR_PARAM_NULLPTR, "executor is null");
  refuse_unless(executor->launchable, "the executor was already launched or destroyed");
  return *executor;
}

void forward(aclError status) {
  if (status != ACL_SUCCESS) throw BareStatus(status);
}

}  // namespace

const Settings& operator_settings() {
  static const Settings& instance = []() -> const Settings& {
    const Settings* found = npuEmuSettings();
    if (found == nullptr) throw BareStatus(ACL_ERROR_INVALID_PARAM);
    return *found;
  }();
  return instance;
}

aclnnStatus plan(const Operator& op, const Word* arguments, uint64_t* workspace_size,
                 aclOpExecutor** executor) noexcept {
  const aclnnStatus status = guarded([&] {
    if (workspace_size == nullptr || executor == nullptr) {
      fail(ACLNN_ERR_PARAM_NULLPTR, "workspaceSize or executor is null");
    }
    *executor = aclOpExecutor::create(op, arguments, validate(op, arguments));
    *workspace_size = (*executor)->workspace_size;
  });
  if (is_tracing) trace_plan(op.declaration, arguments, workspace_size, executor, status);
  return status;
}

aclnnStatus launch(const Operator& op, void* workspace, uint64_t workspace_size,
                   aclOpExecutor* executor, aclrtStream stream) noexcept {
  const aclnnStatus status = guarded([&] {
    aclOpExecutor& task = unlaunched(executor);
    refuse_unless(task.op == &op, "the executor is one of ", task.op->declaration.name);
    task.launchable = false;
    const auto release = [](aclOpExecutor* refused) { refused->release(); };
    std::unique_ptr<aclOpExecutor, decltype(release)> owner(executor);
    if (workspace == nullptr && workspace_size > 0)
      fail(ACLNN_ERR_PARAM_NULLPTR, "workspace is null");
    refuse_unless(workspace_size >= task.workspace_size, "the workspace has ", workspace_size,
                  " bytes, but the first phase asked for ", task.workspace_size);
    if (task.late_refusal) std::rethrow_exception(task.late_refusal);
    task.workspace = workspace;
    const auto found = task.found_shapes;
    forward(npuEmuSubmit(stream, &task));
    std::ignore = owner.release();
    if (!found) return;
    forward(aclrtSynchronizeStream(stream));
    for (size_t i = 0; i < found->sizes.size(); ++i)
      found->handles[i]->view.reshape(found->sizes[i]);
  });
  if (is_tracing) {
    TraceLine(op.declaration.name, status)
        .add("workspace", workspace)
        .add("workspaceSize", workspace_size)
        .add("executor", executor)
        .add("stream", stream)
        .write();
  }
  return status;
}

void api::aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  if (executor == nullptr) return;
  unlaunched(executor).launchable = false;
  executor->release();
}

}  // namespace emu

aclOpExecutor* aclOpExecutor::create(const emu::Operator& op, const emu::Word* arguments,
                                     const emu::Requirements& requirements) {
  const size_t bytes = sizeof(aclOpExecutor) + requirements.words * 8;
  const bool pooled = bytes <= emu::kPooledBytes;
  auto* executor = new (pooled ? emu::ExecutorPool::allocate() : operator new(bytes)) aclOpExecutor;
  executor->pooled = pooled;
  executor->light = requirements.elements < emu::kLightElements && !op.waits_for_peers;
  executor->tensors = requirements.tensors;
  executor->op = &op;
  executor->does_nothing = requirements.does_nothing;
  executor->uses_ai_cpu = requirements.uses_ai_cpu;
  executor->workspace_size =
      requirements.does_nothing ? 0 : requirements.contiguous_copies + requirements.scratch;
  executor->late_refusal = requirements.late_refusal;

  const aclnn::Declaration& declared = op.declaration;
  emu::Writer writer(executor->stored_arguments());
  for (size_t i = 0; i < declared.kinds.size(); ++i) writer.write(declared.kinds[i], arguments[i]);
  if (op.shapes == emu::Shapes::kFromDevice) {
    executor->found_shapes = std::make_shared<FoundShapes>();
    for (size_t i = 0; i < declared.kinds.size(); ++i) {
      if (!declared.written.contains(i) || arguments[i] == 0) continue;
      executor->found_shapes->handles.push_back(aclnn::from_word<aclTensor*>(arguments[i]));
    }
  }
  return executor;
}

// The object is not destroyed, so that a second launch finds `launchable` false.
void aclOpExecutor::release() noexcept {
  if (found_shapes) found_shapes.reset();
  if (late_refusal) late_refusal = nullptr;
  if (pooled) {
    emu::ExecutorPool::deallocate(this);
  } else {
    operator delete(this);
  }
}

std::string aclOpExecutor::describe() const {
  constexpr size_t kShown = 12;
  std::string operands;
  size_t count = 0;
  for_each_view([&](size_t position, const emu::View& view) {
    if (++count > kShown) return;
    operands +=
        emu::text(count > 1 ? ", " : "", op->declaration.parameter_name(position), "=", view);
  });
  return emu::text(op->declaration.name, "(", operands, count > kShown ? ", ...)" : ")");
}
