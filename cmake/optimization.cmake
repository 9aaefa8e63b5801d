# optimize_launch_path(targets...) is for the few files that every operator passes through. The
# operators themselves would only make the link slow.
set(TORCH_NPU_LTO AUTO CACHE STRING "Optimize the launch path across its folders: ON, OFF or AUTO")
set(TORCH_NPU_PGO OFF CACHE STRING "generate or use a profile of the launch path")

# LTO gains nothing under GCC (see docs/performance.md), so AUTO leaves it off there.
set(USE_LTO OFF)
if(TORCH_NPU_LTO AND NOT (TORCH_NPU_LTO STREQUAL "AUTO" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  include(CheckIPOSupported)
  check_ipo_supported(RESULT USE_LTO)
endif()

set(PROFILES ${PROJECT_BINARY_DIR}/profiles)
if(TORCH_NPU_PGO STREQUAL "generate")
  set(PGO_FLAGS -fprofile-generate=${PROFILES} -fprofile-update=atomic)
elseif(TORCH_NPU_PGO STREQUAL "use")
  if(NOT EXISTS ${PROFILES})
    message(FATAL_ERROR "There is no profile in ${PROFILES}. `make pgo` records one.")
  endif()
  set(PGO_FLAGS -fprofile-use=${PROFILES})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Or all that the examples leave out would be optimized for size.
    list(APPEND PGO_FLAGS -fprofile-partial-training -Wno-missing-profile)
  else()
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-prog-name=llvm-profdata
                    OUTPUT_VARIABLE PROFDATA OUTPUT_STRIP_TRAILING_WHITESPACE)
    file(GLOB RAW_PROFILES ${PROFILES}/*.profraw)
    execute_process(COMMAND ${PROFDATA} merge -o ${PROFILES}/default.profdata ${RAW_PROFILES}
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
elseif(TORCH_NPU_PGO)
  message(FATAL_ERROR "TORCH_NPU_PGO is ${TORCH_NPU_PGO}, and must be OFF, generate or use.")
endif()

function(optimize_launch_path)
  set_target_properties(${ARGN} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${USE_LTO})
  set_property(TARGET ${ARGN} APPEND PROPERTY COMPILE_OPTIONS ${PGO_FLAGS})
  set_property(TARGET ${ARGN} APPEND PROPERTY LINK_OPTIONS ${PGO_FLAGS})
endfunction()
