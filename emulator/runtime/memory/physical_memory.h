// The handles of aclrtMallocPhysical and aclrtMemImportFromShareableHandle.
#pragma once

#include "abi/acl_runtime_types.h"
#include "emulator/runtime/memory/regions.h"

namespace emu {

aclrtDrvMemHandle add_physical(std::shared_ptr<const Physical> memory);
// Throws for a bad handle.
std::shared_ptr<const Physical> physical(aclrtDrvMemHandle handle);
// Keeps the attachment alive until the handle is freed.
void attach_to_physical(aclrtDrvMemHandle handle, std::shared_ptr<void> attachment);

}  // namespace emu
