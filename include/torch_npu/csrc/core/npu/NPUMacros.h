// The macros that mark exported symbols.
#pragma once

#define TORCH_NPU_API __attribute__((visibility("default")))
#define C10_NPU_API TORCH_NPU_API
