# The installed torch, as the targets torch_libraries and torch_python. Torch's own CMake package
# is not used, since that of a CUDA build insists on a CUDA toolkit.
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env TORCH_DEVICE_BACKEND_AUTOLOAD=0 ${Python_EXECUTABLE} -W ignore -c
          "import torch; print(torch.__path__[0], int(torch.compiled_with_cxx11_abi()), torch.__version__, sep=';')"
  OUTPUT_VARIABLE TORCH_FACTS OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(GET TORCH_FACTS 0 TORCH_ROOT)
list(GET TORCH_FACTS 1 TORCH_CXX11_ABI)
list(GET TORCH_FACTS 2 TORCH_VERSION)

target_compile_definitions(project_options INTERFACE _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI})

# conda puts the headers into its prefix.
set(TORCH_HEADERS ${TORCH_ROOT}/include)
if(NOT EXISTS ${TORCH_HEADERS}/ATen)
  get_filename_component(TORCH_HEADERS ${TORCH_ROOT}/../../../../include ABSOLUTE)
endif()

add_library(torch_libraries INTERFACE)
target_include_directories(torch_libraries SYSTEM INTERFACE ${TORCH_HEADERS}
                           ${TORCH_HEADERS}/torch/csrc/api/include)
target_link_libraries(torch_libraries INTERFACE ${TORCH_ROOT}/lib/libtorch_cpu.so
                      ${TORCH_ROOT}/lib/libc10.so)

# Torch's own NativeMetaFunctions.h names headers that its wheel does not ship.
file(GLOB META_HEADERS RELATIVE ${TORCH_HEADERS} ${TORCH_HEADERS}/ATen/ops/*_meta.h)
list(TRANSFORM META_HEADERS REPLACE ".+" "#include <\\0>")
list(JOIN META_HEADERS "\n" META_INCLUDES)
file(CONFIGURE OUTPUT include/aten_meta_classes.h CONTENT "#pragma once\n${META_INCLUDES}\n")
target_include_directories(torch_libraries SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include)

add_library(torch_python INTERFACE)
target_link_libraries(torch_python INTERFACE torch_libraries ${TORCH_ROOT}/lib/libtorch_python.so)
