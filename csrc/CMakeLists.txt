file(GLOB RUNTIME_SOURCES CONFIGURE_DEPENDS cann/*.cpp core/*.cpp stream/*.cpp memory/*.cpp
     backend/*.cpp)
add_library(adapter_runtime OBJECT ${RUNTIME_SOURCES})
target_link_libraries(adapter_runtime PUBLIC project_options torch_libraries)

file(GLOB_RECURSE OPERATOR_SOURCES CONFIGURE_DEPENDS dispatch/*.cpp ops/*.cpp fusion/*.cpp
     distributed/*.cpp profiler/*.cpp extension/*.cpp compat/*.cpp)
add_library(adapter_operators OBJECT ${OPERATOR_SOURCES})
set_target_properties(adapter_operators PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(adapter_operators PUBLIC project_options torch_libraries)
target_include_directories(adapter_operators PUBLIC ../include ../abi/include)
target_include_directories(adapter_operators SYSTEM PUBLIC ${TORCH_HEADERS}/kineto)
target_precompile_headers(adapter_operators PRIVATE <ATen/Functions.h> <aten_meta_classes.h>
  <ATen/TensorOperators.h> <ATen/core/dispatch/Dispatcher.h> <torch/library.h>)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION torch_npu)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/TorchNPUConfig.cmake DESTINATION torch_npu/share/cmake/TorchNPU)
include(../cmake/dtype_codes.cmake)
execute_process(COMMAND git --git-dir=${PROJECT_SOURCE_DIR}/.git rev-parse HEAD
                OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT COMMIT)
  set(COMMIT Unknown)
endif()
file(CONFIGURE OUTPUT _built_for.py CONTENT
     "TORCH = \"${TORCH_VERSION}\"\nGIT_VERSION = \"${COMMIT}\"\nDTYPE_CODES = {${DTYPE_CODES}}\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_built_for.py DESTINATION torch_npu)

file(GLOB LAUNCH_SOURCES CONFIGURE_DEPENDS launch/*.cpp)
add_library(torch_npu SHARED ${LAUNCH_SOURCES})
set_target_properties(torch_npu PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_precompile_headers(torch_npu REUSE_FROM adapter_operators)
optimize_launch_path(adapter_runtime torch_npu)
target_link_libraries(torch_npu PRIVATE adapter_runtime adapter_operators)
set_target_properties(torch_npu PROPERTIES DEFINE_SYMBOL "")  # the precompiled header has none
target_link_options(torch_npu PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions)
set_target_properties(torch_npu PROPERTIES INSTALL_RPATH "$ORIGIN/../../torch/lib")
install(TARGETS torch_npu LIBRARY DESTINATION torch_npu/lib)

# triton-ascend and other builders look for these beside torch_npu.__file__, which an editable
# install leaves among the sources.
if(SKBUILD_STATE STREQUAL editable)
  foreach(folder include lib)
    file(CREATE_LINK ${Python_SITEARCH}/torch_npu/${folder}
         ${PROJECT_SOURCE_DIR}/src/torch_npu/${folder} SYMBOLIC)
  endforeach()
endif()

# With the pybind11 among torch's headers, which is the one that its tensors are registered with.
file(GLOB BINDING_SOURCES CONFIGURE_DEPENDS python/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${BINDING_SOURCES})
set_target_properties(_C PROPERTIES CXX_VISIBILITY_PRESET hidden
                      INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../torch/lib")
target_link_libraries(_C PRIVATE torch_npu project_options torch_python)
target_include_directories(_C PRIVATE ../include ../abi/include)
target_compile_options(_C PRIVATE -O1)
target_precompile_headers(_C REUSE_FROM adapter_operators)
set_target_properties(_C PROPERTIES DEFINE_SYMBOL "")
install(TARGETS _C LIBRARY DESTINATION torch_npu)

compile_by_folder(adapter_runtime adapter_operators torch_npu _C)
