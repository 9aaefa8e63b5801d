// Includes the headers that an extension's operator usually needs.
#pragma once

#include <torch_npu/csrc/framework/OpCommand.h>
#include <torch_npu/csrc/framework/utils/OpPreparation.h>
