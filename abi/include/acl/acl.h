// The part of CANN's C interface that the emulator has, for C++ programs.
#pragma once

#include "abi/acl_runtime_types.h"

#define ACL_FUNCTION(library, need, result, name, ...) extern "C" result name(__VA_ARGS__);
#include "abi/acl_functions.inc"
#undef ACL_FUNCTION
