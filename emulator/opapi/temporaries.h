#pragma once

namespace emu {

// While one lives, the large CPU tensors that its thread makes share memory which stays mapped.
// Outside the main thread, malloc would unmap them and fault each page in again for the next
// kernel.
class KeptTemporaries {
 public:
  KeptTemporaries();
  KeptTemporaries(const KeptTemporaries&) = delete;
  KeptTemporaries& operator=(const KeptTemporaries&) = delete;
  ~KeptTemporaries();

 private:
  bool previous_;
};

}  // namespace emu
