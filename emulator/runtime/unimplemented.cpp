// Stubs for functions that a program may need in order to load, but that the emulator does not
// implement. Each prints an error and fails. Functions that programs look up with dlsym have no
// stub, because finding one would enable a feature.
#include <cstdio>
#include <type_traits>

#include "emulator/runtime/error.h"
#include "emulator/runtime/trace.h"

namespace {

// The vendor's adapter would treat ACL_ERROR_RT_FEATURE_NOT_SUPPORT as a mere warning.
constexpr aclError kRefused = ACL_ERROR_API_NOT_SUPPORT;

void refuse(const char* name) {
  const std::string message = emu::text(name, " is not implemented by the CANN emulator");
  npuEmuSetLastError(kRefused, message.c_str());
  std::fprintf(stderr, "%s\n", message.c_str());
  if (emu::is_tracing) emu::TraceLine(name, kRefused).write();
}

}  // namespace

// The parameters are left out, which C's calling convention allows.
#define UNIMPLEMENTED(name, failure)                  \
  EMU_EXPORT std::decay_t<decltype(failure)> name() { \
    refuse(#name);                                    \
    return failure;                                   \
  }

UNIMPLEMENTED(MsprofGetHashId, uint64_t{0})
UNIMPLEMENTED(MsprofRegisterCallback, kRefused)
UNIMPLEMENTED(MsprofReportAdditionalInfo, kRefused)
UNIMPLEMENTED(MsprofReportApi, kRefused)
UNIMPLEMENTED(MsprofReportCompactInfo, kRefused)
UNIMPLEMENTED(MsprofSysCycleTime, uint64_t{0})
UNIMPLEMENTED(aclCreateDataBuffer, nullptr)
UNIMPLEMENTED(aclCreateTensorDesc, nullptr)
UNIMPLEMENTED(aclDestroyDataBuffer, kRefused)
UNIMPLEMENTED(aclDestroyTensorDesc, kRefused)
UNIMPLEMENTED(aclGetTensorDescDimV2, kRefused)
UNIMPLEMENTED(aclGetTensorDescFormat, -1)
UNIMPLEMENTED(aclGetTensorDescNumDims, uint64_t{0})
UNIMPLEMENTED(aclGetTensorDescType, -1)
UNIMPLEMENTED(aclSetTensorConst, kRefused)
UNIMPLEMENTED(aclSetTensorDescName, kRefused)
UNIMPLEMENTED(aclSetTensorFormat, kRefused)
UNIMPLEMENTED(aclSetTensorPlaceMent, kRefused)
UNIMPLEMENTED(aclSetTensorShape, kRefused)
UNIMPLEMENTED(aclSetTensorShapeRange, kRefused)
UNIMPLEMENTED(aclmdlFinalizeDump, kRefused)
UNIMPLEMENTED(aclmdlInitDump, kRefused)
UNIMPLEMENTED(aclmdlSetDump, kRefused)
UNIMPLEMENTED(aclopCompileAndExecute, kRefused)
UNIMPLEMENTED(aclopCreateAttr, nullptr)
UNIMPLEMENTED(aclopDestroyAttr, kRefused)
UNIMPLEMENTED(aclopSetAttrBool, kRefused)
UNIMPLEMENTED(aclopSetAttrDataType, kRefused)
UNIMPLEMENTED(aclopSetAttrFloat, kRefused)
UNIMPLEMENTED(aclopSetAttrInt, kRefused)
UNIMPLEMENTED(aclopSetAttrListBool, kRefused)
UNIMPLEMENTED(aclopSetAttrListFloat, kRefused)
UNIMPLEMENTED(aclopSetAttrListInt, kRefused)
UNIMPLEMENTED(aclopSetAttrListListInt, kRefused)
UNIMPLEMENTED(aclopSetAttrString, kRefused)
UNIMPLEMENTED(aclrtBinaryGetFunction, kRefused)
UNIMPLEMENTED(aclrtBinaryLoadFromData, kRefused)
UNIMPLEMENTED(aclrtGetFunctionAddr, kRefused)
UNIMPLEMENTED(aclrtLaunchKernelWithHostArgs, kRefused)
UNIMPLEMENTED(aclrtProcessReport, kRefused)
UNIMPLEMENTED(rtDevBinaryRegister, kRefused)
UNIMPLEMENTED(rtFunctionRegister, kRefused)
UNIMPLEMENTED(rtGetC2cCtrlAddr, kRefused)
UNIMPLEMENTED(rtKernelLaunch, kRefused)
