// aclnnSoftCap for the emulator: the operator's C signature, and a kernel on CPU tensors.
#include <npu_emu_operator.h>

namespace aclnn {
ACLNN(SoftCap, const aclTensor* x, double cap, OUT aclTensor* out);
}

EMULATED_OPERATOR(SoftCap, [](emu::In x, double cap, emu::Out out) {
  emu::store(out, at::tanh(emu::widened(x) / cap) * cap);
});
