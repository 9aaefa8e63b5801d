// Reads the arguments of a first phase by name.
#include "emulator/opapi/arguments.h"

#include "abi/aclnn_errors.h"

namespace emu {

template <class T>
const T* Arguments::pointer(ParameterName name) const {
  const size_t position = parameters_.find(name);
  if (position == ParameterTable::kUndeclared) return nullptr;
  if (parameters_.declared.kinds[position] != aclnn::kind_of<T*>()) {
    fail(ACLNN_ERR_INNER, "a check reads ", name, " as another type than its declared one");
  }
  return aclnn::from_word<const T*>(words_[position]);
}

bool Arguments::has(ParameterName name) const {
  return parameters_.find(name) != ParameterTable::kUndeclared;
}

std::string_view Arguments::declared_name(ParameterName name) const {
  return parameters_.declared.parameter_name(parameters_.at(name));
}

const View* Arguments::tensor(ParameterName name) const {
  const size_t position = parameters_.find(name);
  if (position == ParameterTable::kUndeclared || words_[position] == 0) return nullptr;
  if (parameters_.declared.kinds[position] == Kind::kTensorList) {
    const auto items = tensors(name);
    refuse_unless(items.size() == 1, "a list of ", items.size(), " as ", name, " is not emulated");
    return &items[0]->view;
  }
  const View& view = pointer<aclTensor>(name)->view;
  return view.numel == 0 && parameters_.declared.optional.contains(position) ? nullptr : &view;
}

Sizes Arguments::sizes(ParameterName name) const {
  const View* view = tensor(name);
  return view != nullptr ? view->sizes() : Sizes();
}

std::span<const aclTensor* const> Arguments::tensors(ParameterName name) const {
  const auto* list = pointer<aclTensorList>(name);
  if (list == nullptr) return {};
  return list->items;
}

Sizes Arguments::integers(ParameterName name) const {
  const auto* array = pointer<aclIntArray>(name);
  return array != nullptr ? Sizes(array->items) : Sizes();
}

int64_t Arguments::integer(ParameterName name, std::optional<int64_t> if_undeclared) const {
  if (if_undeclared && !has(name)) return *if_undeclared;
  const size_t position = parameters_.at(name);
  return aclnn::integer_from_word(parameters_.declared.kinds[position], words_[position]);
}

double Arguments::real(ParameterName name) const {
  const size_t position = parameters_.at(name);
  return aclnn::real_from_word(parameters_.declared.kinds[position], words_[position]);
}

std::string_view Arguments::text(ParameterName name, std::string_view if_absent) const {
  const auto* characters = pointer<char>(name);
  return characters != nullptr ? characters : if_absent;
}

}  // namespace emu
