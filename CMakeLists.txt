cmake_minimum_required(VERSION 3.24)
project(torch_npu LANGUAGES CXX)

option(TORCH_NPU_WITH_TORCH "Off builds only the two runtimes and their C++ tests" ON)
set(TORCH_NPU_SANITIZER "" CACHE STRING "A value for -fsanitize=, such as thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A compiler that reads torch's headers takes a core and over a gigabyte.
cmake_host_system_information(RESULT CORES QUERY NUMBER_OF_LOGICAL_CORES)
set_property(GLOBAL PROPERTY JOB_POOLS compilers=${CORES})
set(CMAKE_JOB_POOL_COMPILE compilers)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

find_package(Threads REQUIRED)
add_library(project_options INTERFACE)
target_include_directories(project_options INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(project_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(project_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                       -fno-plt -fno-semantic-interposition)
# Not -mtls-dialect=gnu2: before 2.40, glibc's x86 support for it clobbers vector registers.
if(TORCH_NPU_SANITIZER)
  target_compile_options(project_options INTERFACE -fsanitize=${TORCH_NPU_SANITIZER} -g
                         -fno-sanitize-recover=all)
  target_link_options(project_options INTERFACE -fsanitize=${TORCH_NPU_SANITIZER})
endif()

include(cmake/optimization.cmake)
include(cmake/unity.cmake)

if(TORCH_NPU_WITH_TORCH)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  include(cmake/torch.cmake)
  add_subdirectory(emulator)
  add_subdirectory(csrc)
  add_subdirectory(csrc/overlay)
  add_subdirectory(csrc/warning_tap)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  include(cmake/torch.cmake)
  add_subdirectory(emulator)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
