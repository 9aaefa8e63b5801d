// Runs a kernel that was compiled for the host.
#include "abi/aclnn/fusion.h"
#include "emulator/opapi/kernel.h"

namespace emu {

KERNEL(RunCompiled,
       [](int64_t function, TensorList inputs, IntArrayRef scalars, TensorList results) {
         c10::SmallVector<void*, 32> addresses;
         for (In tensor : inputs) addresses.push_back(tensor.data_ptr());
         for (In tensor : results) addresses.push_back(tensor.data_ptr());
         aclnn::from_word<aclnn::CompiledFunction*>(function)(addresses.data(), scalars.data());
       });

}  // namespace emu
