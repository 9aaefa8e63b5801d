// Formats the arguments of a first phase as JSON, for the trace.
#include "emulator/opapi/trace_plan.h"

#include <cstring>

#include "emulator/opapi/executor.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/trace_json.h"

namespace emu {
namespace {

using aclnn::from_word;
using aclnn::Kind;

template <class T>
Json json(const T& value) {
  return as_json(trace_value(value));
}

template <class Handle>
Json describe(const Handle* handle);

Json contents(const aclTensor& tensor) {
  const View& view = tensor.view;
  return {{"dtype", dtype_name(view.dtype)},
          {"shape", json(view.sizes())},
          {"strides", json(view.strides())},
          {"format", +view.format},
          {"address", json(static_cast<void*>(view.address))}};
}

template <class T>
Json value_as(const ScalarValue& scalar, size_t part = 0) {
  T value;
  std::memcpy(&value, scalar.bytes.data() + part * sizeof(T), sizeof(T));
  return json(value);
}

Json value_of(const ScalarValue& scalar) {
  switch (scalar.dtype) {
    case ACL_DOUBLE:
      return value_as<double>(scalar);
    case ACL_FLOAT:
      return value_as<float>(scalar);
    case ACL_INT64:
      return value_as<int64_t>(scalar);
    case ACL_INT32:
      return value_as<int32_t>(scalar);
    case ACL_BOOL:
      return value_as<bool>(scalar);
    case ACL_COMPLEX128:
      return Json::array({value_as<double>(scalar), value_as<double>(scalar, 1)});
    default:
      return std::span(reinterpret_cast<const uint8_t*>(scalar.bytes.data()),
                       element_size(scalar.dtype));
  }
}

Json contents(const aclScalar& scalar) {
  return {{"dtype", dtype_name(scalar.value.dtype)}, {"value", value_of(scalar.value)}};
}

template <class Item, Tag kTag>
Json contents(const ArrayHandle<Item, kTag>& array) {
  if constexpr (std::is_pointer_v<Item>) {
    Json items = Json::array();
    for (const Item item : array.items) items.push_back(describe(item));
    return items;
  } else {
    return json(std::span<const Item>(array.items));
  }
}

template <class Handle>
Json describe(const Handle* handle) {
  return handle != nullptr && handle->tag == Handle::kTag ? contents(*handle) : json(handle);
}

Json describe(Kind kind, aclnn::Word word) {
  switch (kind) {
    case Kind::kTensor:
      return describe(from_word<const aclTensor*>(word));
    case Kind::kTensorList:
      return describe(from_word<const aclTensorList*>(word));
    case Kind::kScalar:
      return describe(from_word<const aclScalar*>(word));
    case Kind::kScalarList:
      return describe(from_word<const aclScalarList*>(word));
    case Kind::kIntArray:
      return describe(from_word<const aclIntArray*>(word));
    case Kind::kBoolArray:
      return describe(from_word<const aclBoolArray*>(word));
    case Kind::kText:
      return json(from_word<const char*>(word));
    case Kind::kDataType:
      return dtype_name(from_word<aclDataType>(word));
    case Kind::kBool:
      return json(from_word<bool>(word));
    case Kind::kInt8:
      return json(from_word<int8_t>(word));
    case Kind::kInt32:
      return json(from_word<int32_t>(word));
    case Kind::kFloat:
      return json(from_word<float>(word));
    case Kind::kDouble:
      return json(from_word<double>(word));
    default:
      return json(from_word<int64_t>(word));
  }
}

}  // namespace

void trace_plan(const aclnn::Declaration& declared, const aclnn::Word* arguments,
                uint64_t* workspace_size, aclOpExecutor** executor, aclnnStatus status) {
  const std::string function = text(declared.name, "GetWorkspaceSize");
  TraceLine line(function, status);
  std::vector<Json> described(declared.kinds.size());
  for (size_t i = 0; i < described.size(); ++i) {
    described[i] = describe(declared.kinds[i], arguments[i]);
    line.add(declared.parameter_name(i), described[i]);
  }
  if (status == ACL_SUCCESS && (*executor)->uses_ai_cpu) line.mark_ai_cpu();
  line.add("workspaceSize", workspace_size).add("executor", executor).write();
}

}  // namespace emu
