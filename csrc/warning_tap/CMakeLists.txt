# A library that `torch-npu check --vendor` loads beside the vendor's wheel, without the adapter.
add_library(warning_tap MODULE warning_tap.cpp)
target_include_directories(warning_tap SYSTEM PRIVATE ${TORCH_HEADERS})
target_link_libraries(warning_tap PRIVATE project_options ${TORCH_ROOT}/lib/libc10.so)
install(TARGETS warning_tap LIBRARY DESTINATION torch_npu_tools/bin)
