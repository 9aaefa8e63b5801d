find_package(GTest REQUIRED)

function(add_runtime_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE project_options GTest::gtest_main)
endfunction()

# GCC 12's sanitizer guesses the bounds of a loaded library's thread-local storage, and when it
# guesses wrong the leak check crashes. Without the guess, the check still runs.
set(ASAN ASAN_OPTIONS=intercept_tls_get_addr=0)

function(run_test name program)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
    "NPU_EMU_DEVICES=2;TORCH_NPU_RUNTIME=cann;ASCEND_HOME_PATH=${PROJECT_BINARY_DIR};${ASAN};${ARGN}")
endfunction()

# The adapter finds the emulator here as it would find CANN.
set_target_properties(emulator_runtime emulator_runtime_v100 emulator_tsdclient PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib64)

add_runtime_test(emulator_tests acl_runtime_test.cpp acl_graph_test.cpp)
target_link_libraries(emulator_tests PRIVATE emulator_runtime)
run_test(emulator emulator_tests NPU_EMU_MEMORY=64M LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/lib64)

# All of the adapter's runtime that needs only c10.
file(GLOB SOURCES CONFIGURE_DEPENDS ../../csrc/cann/*.cpp ../../csrc/core/*.cpp
     ../../csrc/stream/*.cpp ../../csrc/memory/*.cpp)
list(FILTER SOURCES EXCLUDE REGEX "/pinned_memory.cpp$")
add_runtime_test(adapter_tests adapter_runtime_test.cpp core_plan_test.cpp task_queue_test.cpp ${SOURCES})
target_include_directories(adapter_tests SYSTEM PRIVATE ${TORCH_HEADERS}
                           ${TORCH_HEADERS}/torch/csrc/api/include)
target_link_libraries(adapter_tests PRIVATE ${TORCH_ROOT}/lib/libc10.so)
target_compile_options(adapter_tests PRIVATE -O0)
target_precompile_headers(adapter_tests PRIVATE <c10/core/CachingDeviceAllocator.h> <filesystem>)
compile_by_folder(adapter_tests)
add_dependencies(adapter_tests emulator_runtime)
run_test(no_queue adapter_tests NPU_EMU_MEMORY=512M TASK_QUEUE_ENABLE=0)
run_test(one_queue adapter_tests NPU_EMU_MEMORY=512M TASK_QUEUE_ENABLE=1 NPU_EMU_JITTER=1)
run_test(many_queues adapter_tests NPU_EMU_MEMORY=512M TASK_QUEUE_ENABLE=1 PER_STREAM_QUEUE=1)
