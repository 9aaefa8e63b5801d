// The macro with which an extension's operator counts its FLOPs.
#pragma once

#include <torch_npu/csrc/flopcount/FlopCountContext.h>

// Adds formula(...) to the counts. The formula is evaluated only while counting is enabled.
#define TORCH_NPU_FLOP_COUNT(formula, ...)                         \
  (FlopCountContext::GetInstance().isEnabled()                     \
       ? FlopCountContext::GetInstance().add(formula(__VA_ARGS__)) \
       : void())
#define FLOP_COUNT TORCH_NPU_FLOP_COUNT
