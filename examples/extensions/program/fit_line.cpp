// A program without Python: gradient descent on the NPU finds the line y = 3 x - 1.
#include <ATen/ops/linspace.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <torch_npu/torch_npu.h>

#include <iostream>

int main() {
  torch_npu::init_npu("npu:0");
  {
    const at::Device npu("npu:0");
    const at::Tensor x = at::linspace(-1, 1, 64, npu);
    const at::Tensor y = x.mul(3).sub(1);
    const at::Tensor line = at::zeros({2}, npu).set_requires_grad(true);
    for (int step = 0; step < 100; ++step) {
      at::mse_loss(x.mul(line[0]).add(line[1]), y).backward();
      const c10::NoGradGuard no_grad;
      line.sub_(line.grad(), 0.3);
      line.grad().zero_();
    }
    std::cout << "on " << line.device() << ": slope " << line[0].item<float>() << ", intercept "
              << line[1].item<float>() << '\n';
  }
  torch_npu::finalize_npu();
}
