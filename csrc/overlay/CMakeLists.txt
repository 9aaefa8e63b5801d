# A program of its own, which links neither torch nor the adapter.
add_executable(overlay main.cpp system_calls.cpp tracee.cpp view.cpp)
set_target_properties(overlay PROPERTIES OUTPUT_NAME torch-npu-overlay)
target_link_libraries(overlay PRIVATE project_options)
install(TARGETS overlay RUNTIME DESTINATION torch_npu_tools/bin)
