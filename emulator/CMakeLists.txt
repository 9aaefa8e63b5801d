# The emulator, installed in the layout of a CANN installation.
set(CANN_HOME torch_npu/emulator)
set(GENERATED ${CMAKE_CURRENT_BINARY_DIR}/generated)

file(GLOB DECLARATIONS CONFIGURE_DEPENDS ../abi/aclnn/*.h ../abi/*_functions.inc ops/*/*.ini
     */*.ledger ops/*/*.ledger runtime/*.ini codegen/*.py ../abi/acl_types.h)
# A header for each family, with the names of its entries' parameters.
file(GLOB FAMILY_HEADERS CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/abi/aclnn
     ${PROJECT_SOURCE_DIR}/abi/aclnn/*.h)
list(TRANSFORM FAMILY_HEADERS PREPEND ${GENERATED}/)
list(TRANSFORM FAMILY_HEADERS REPLACE "\\.h$" _exports.cpp OUTPUT_VARIABLE OPERATOR_EXPORTS)
add_custom_command(
  OUTPUT ${GENERATED}/runtime_exports.cpp ${GENERATED}/handle_exports.cpp
         ${GENERATED}/hccl_exports.cpp ${OPERATOR_EXPORTS} ${FAMILY_HEADERS}
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/codegen/generate_exports.py
          ${PROJECT_SOURCE_DIR} ${GENERATED}
  DEPENDS ${DECLARATIONS})

# nlohmann/json, from the Python package of its headers.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nlohmann_json; print(nlohmann_json.__path__[0])"
  OUTPUT_VARIABLE JSON_PACKAGE OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT JSON_PACKAGE)
  message(FATAL_ERROR "The build needs nlohmann/json. Run `pip install nlohmann-json`.")
endif()
add_library(json INTERFACE)
target_include_directories(json SYSTEM INTERFACE ${JSON_PACKAGE}/include)

function(add_cann_library target name)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} INSTALL_RPATH "$ORIGIN"
                        CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${target} PRIVATE project_options json)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined
    LINKER:-Bsymbolic LINKER:-z,nodelete)
  install(TARGETS ${target} LIBRARY DESTINATION ${CANN_HOME}/lib64)
endfunction()

file(GLOB_RECURSE RUNTIME_SOURCES CONFIGURE_DEPENDS runtime/*.cpp)
add_cann_library(emulator_runtime ascendcl ${RUNTIME_SOURCES} ${GENERATED}/runtime_exports.cpp)
compile_by_folder(emulator_runtime)

# As in CANN, the runtime opens these libraries by file name, and has no run path.
set_target_properties(emulator_runtime PROPERTIES INSTALL_RPATH "")
file(CONFIGURE OUTPUT ${GENERATED}/empty.cpp CONTENT "")
foreach(name runtime_v100 runtime_v200 tsdclient)
  add_cann_library(emulator_${name} ${name} ${GENERATED}/empty.cpp)
endforeach()

if(NOT TORCH_NPU_WITH_TORCH)
  return()
endif()

# Libraries that programs link or open by name. Each is empty, and depends on the real library.
function(add_alias_library name real)
  add_cann_library(emulator_${name} ${name} ${GENERATED}/empty.cpp)
  target_link_libraries(emulator_${name} PRIVATE -Wl,--no-as-needed ${real})
endfunction()

foreach(name acl_op_compiler acl_tdt_channel ge_runner graph)
  add_alias_library(${name} emulator_runtime)
endforeach()
add_alias_library(hcomm emulator_hccl)
add_alias_library(nnopbase emulator_operators)
install(DIRECTORY installation/ DESTINATION ${CANN_HOME} USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/abi/include DESTINATION ${CANN_HOME})

# The project's headers that the installed ones include.
foreach(header abi/acl_types.h abi/acl_runtime_types.h abi/acl_functions.inc
        abi/aclnn_entry.h abi/dtypes.inc abi/triton_program.h emulator/opapi/kernel.h
        emulator/opapi/custom.h emulator/opapi/operator.h emulator/opapi/temporaries.h
        emulator/runtime/settings.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${PROJECT_SOURCE_DIR}/${header} DESTINATION ${CANN_HOME}/include/${folder})
endforeach()

file(GLOB_RECURSE KERNEL_SOURCES CONFIGURE_DEPENDS numerics/*.cpp ops/*.cpp)
add_library(emulator_kernels OBJECT ${KERNEL_SOURCES} opapi/run.cpp
            opapi/temporaries.cpp)
target_sources(emulator_kernels PRIVATE ${FAMILY_HEADERS})
target_include_directories(emulator_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(emulator_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(emulator_kernels PUBLIC project_options torch_libraries)
target_compile_options(emulator_kernels PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math)
target_precompile_headers(emulator_kernels PRIVATE <ATen/CPUFunctions.h> <ATen/ExpandUtils.h>
                          <ATen/Functions.h> <ATen/Parallel.h> <ATen/TensorOperators.h>)

file(GLOB OPAPI_SOURCES CONFIGURE_DEPENDS opapi/*.cpp)
list(FILTER OPAPI_SOURCES EXCLUDE REGEX "/(run|temporaries).cpp$")
add_cann_library(emulator_operators opapi ${OPAPI_SOURCES} ${GENERATED}/handle_exports.cpp
                 ${OPERATOR_EXPORTS})
# gomp provides omp_set_num_threads. At run time it resolves to the copy that torch has loaded.
target_link_libraries(emulator_operators PRIVATE emulator_kernels emulator_runtime gomp)
optimize_launch_path(emulator_runtime emulator_operators)

file(GLOB HCCL_SOURCES CONFIGURE_DEPENDS hccl/*.cpp)
add_cann_library(emulator_hccl hccl ${HCCL_SOURCES} ${GENERATED}/hccl_exports.cpp)
target_link_libraries(emulator_hccl PRIVATE emulator_runtime torch_libraries)
# It uses c10's 16-bit floats and its exception type, and nothing from libtorch_cpu.
target_link_options(emulator_hccl PRIVATE LINKER:--as-needed)
target_compile_options(emulator_hccl PRIVATE -fopenmp-simd)

set_target_properties(emulator_operators emulator_hccl PROPERTIES INSTALL_RPATH
                      "$ORIGIN;$ORIGIN/../../../torch/lib")
compile_by_folder(emulator_kernels emulator_operators emulator_hccl)
# Each of these thousand functions only passes its arguments on, and -O2 doubles their compile time.
set_source_files_properties(${OPERATOR_EXPORTS} PROPERTIES COMPILE_OPTIONS -O1)
