// Runs a function that launches on the current stream, in order with the other operators. The aclop
// form, with Input, Output and Attr, is not offered: call the aclnn operator instead.
#pragma once

#include <torch_npu/csrc/aten/NPUNativeFunctions.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

#include <functional>
#include <string>
#include <utility>

namespace at_npu::native {

// Returns CANN's status. It runs on the caller's thread.
using PROC_FUNC = std::function<int()>;

class TORCH_NPU_API OpCommand {
 public:
  OpCommand& Name(const std::string& name) {
    name_ = name;
    return *this;
  }
  OpCommand& SetCustomHandler(PROC_FUNC handler) {
    handler_ = std::move(handler);
    return *this;
  }
  void Run() { RunOpApi(name_, handler_); }

  static void RunOpApi(const std::string& name, const PROC_FUNC& handler, bool sync = false);
  static void RunOpApiV2(const std::string& name, const PROC_FUNC& handler, bool sync = false) {
    RunOpApi(name, handler, sync);
  }

 private:
  std::string name_;
  PROC_FUNC handler_;
};

}  // namespace at_npu::native
