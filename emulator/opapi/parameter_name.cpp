// Looks up an entry's parameters by name.
#include "emulator/opapi/parameter_name.h"

#include "abi/aclnn_errors.h"
#include "emulator/runtime/error.h"

namespace emu {

// codegen/generate_exports.py removes the same suffixes.
ParameterTable::ParameterTable(const aclnn::Declaration& entry) : declared(entry) {
  for (size_t i = 0; i < declared.kinds.size(); ++i) {
    names_[i] = declared.parameter_name(i);
    for (const std::string_view suffix : {"Optional", "Out", "Ref"}) {
      if (names_[i].ends_with(suffix)) names_[i].remove_suffix(suffix.size());
    }
  }
}

size_t ParameterTable::find(ParameterName name) const {
  for (std::string_view rest = name.text(); !rest.empty();) {
    const std::string_view alternative = rest.substr(0, rest.find('|'));
    rest.remove_prefix(std::min(rest.size(), alternative.size() + 1));
    const std::string_view output =
        alternative.substr(0, alternative.size() - (alternative.ends_with("Out") ? 3 : 0));
    for (size_t i = 0; i < declared.kinds.size(); ++i) {
      if (names_[i] == alternative || (declared.written.contains(i) && names_[i] == output))
        return i;
    }
  }
  return kUndeclared;
}

size_t ParameterTable::at(ParameterName name) const {
  const size_t position = find(name);
  if (position == kUndeclared) fail(ACLNN_ERR_INNER, declared.name, " has no parameter ", name);
  return position;
}

}  // namespace emu
