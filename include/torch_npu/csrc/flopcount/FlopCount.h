#pragma once

#include <torch_npu/csrc/flopcount/FlopCountContext.h>

// Adds formula(...) to the counts. The formula runs only while a counter does.
#define TORCH_NPU_FLOP_COUNT(formula, ...)                         \
  (FlopCountContext::GetInstance().isEnabled()                     \
       ? FlopCountContext::GetInstance().add(formula(__VA_ARGS__)) \
       : void())
#define FLOP_COUNT TORCH_NPU_FLOP_COUNT
