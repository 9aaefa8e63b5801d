// CANN's functions, loaded with dlopen. Nothing else in the adapter looks up a symbol.
#pragma once

#include <string>

#include "abi/acl_runtime_types.h"

namespace npu::cann {

template <class Signature>
struct Function;

template <class Result, class... Parameters>
struct Function<Result(Parameters...)> {
  Result operator()(Parameters... arguments) const { return pointer(arguments...); }
  explicit operator bool() const { return pointer != nullptr; }

  const char* name;
  Result (*pointer)(Parameters...) = nullptr;
};

#define ACL_FUNCTION(library, need, result, name, ...) extern Function<result(__VA_ARGS__)> name;
#include "abi/acl_functions.inc"
#undef ACL_FUNCTION

// For a broken installation these throw an error that says how to fix it. The next call tries
// again.
void load_runtime();
void load_operators();

// Removes blanks from ASCEND_RT_VISIBLE_DEVICES, since CANN would stop reading at the first.
void tidy_visible_devices();

// Loads the operator libraries if needed. Returns null if none of them has the symbol.
void* find_operator(const std::string& symbol);

bool is_emulated();
// Whether the installation has the entry points of abi/aclnn/fusion.h.
bool runs_generated_kernels();
std::string version();
// Empty if CANN does not report it.
std::string driver_version();
std::string home();

}  // namespace npu::cann
