// The first phase's arguments, under the names that Operands gives them.
#pragma once

#include "emulator/opapi/handles.h"
#include "emulator/opapi/validate.h"

namespace emu::inference {

class Handles {
 public:
  Handles(const aclnn::Declaration& declared, const Word* arguments)
      : declared_(declared), arguments_(arguments) {
    std::string_view rest = declared.parameters;
    for (size_t i = 0; i < declared.kinds.size(); ++i) {
      const std::string_view parameter = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(rest.size(), parameter.size() + 1));
      names_[i] = parameter.substr(parameter.rfind(' ') + 1);
      if (names_[i].ends_with("Optional")) names_[i].remove_suffix(8);
    }
  }

  bool has(std::string_view name) const { return position_of(name) < declared_.kinds.size(); }

  // Null if it is absent, or optional and empty.
  const View* view(std::string_view name) const {
    const size_t i = position_of(name);
    if (i == declared_.kinds.size() || arguments_[i] == 0) return nullptr;
    if (declared_.kinds[i] == Kind::kTensorList) {
      const auto items = aclnn::from_word<const aclTensorList*>(arguments_[i])->items;
      refuse_unless(items.size() == 1, "a list of ", items.size(), " as ", name,
                    " is not emulated");
      return &items[0]->view;
    }
    const View& found = aclnn::from_word<const aclTensor*>(arguments_[i])->view;
    return found.numel == 0 && declared_.optional.contains(i) ? nullptr : &found;
  }

  Sizes sizes(std::string_view name) const {
    const View* found = view(name);
    return found != nullptr ? found->sizes() : Sizes();
  }

  Sizes integers(std::string_view name) const {
    const auto* array = get<const aclIntArray*>(name, nullptr);
    return array != nullptr ? Sizes(array->items) : Sizes();
  }

  std::string_view text(std::string_view name, std::string_view if_absent) const {
    const auto* found = get<const char*>(name, nullptr);
    return found != nullptr ? found : if_absent;
  }

  int64_t integer(std::string_view name, int64_t if_lacking = 0) const {
    return get(name, if_lacking);
  }

  template <class T>
  T get(std::string_view name, T if_lacking) const {
    const size_t i = position_of(name);
    return i < declared_.kinds.size() ? aclnn::from_word<T>(arguments_[i]) : if_lacking;
  }

 private:
  size_t position_of(std::string_view name) const {
    const std::string_view first = name.substr(0, name.find('|'));
    const auto names = std::span(names_).first(declared_.kinds.size());
    const auto found = std::ranges::find(names, first);
    if (found != names.end() || first == name) return found - names.begin();
    return position_of(name.substr(first.size() + 1));
  }

  const aclnn::Declaration& declared_;
  const Word* arguments_;
  std::array<std::string_view, aclnn::kMaxParameters> names_;
};

}  // namespace emu::inference
