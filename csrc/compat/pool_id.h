// c10::MempoolId_t, which has moved between headers.
#pragma once

#include <torch/version.h>

#if TORCH_VERSION_MINOR < 10
#include <c10/core/CachingDeviceAllocator.h>
#else
#include <c10/core/Allocator.h>
#endif
