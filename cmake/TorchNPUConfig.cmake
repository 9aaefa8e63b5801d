# find_package(TorchNPU) gives the target TorchNPU::torch_npu, which brings torch with it.
include(CMakeFindDependencyMacro)
find_dependency(Torch)

if(NOT TARGET TorchNPU::torch_npu)
  get_filename_component(TORCH_NPU_ROOT "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  set(TORCH_NPU_CANN_INCLUDE "$ENV{ASCEND_HOME_PATH}/include")
  if(NOT EXISTS "${TORCH_NPU_CANN_INCLUDE}/acl/acl.h")
    set(TORCH_NPU_CANN_INCLUDE "${TORCH_NPU_ROOT}/emulator/include")
  endif()
  add_library(TorchNPU::torch_npu SHARED IMPORTED)
  set_target_properties(TorchNPU::torch_npu PROPERTIES
    IMPORTED_LOCATION "${TORCH_NPU_ROOT}/lib/libtorch_npu.so"
    INTERFACE_INCLUDE_DIRECTORIES "${TORCH_NPU_ROOT}/include;${TORCH_NPU_CANN_INCLUDE}"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_LINK_LIBRARIES torch)
endif()
