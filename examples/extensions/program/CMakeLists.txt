cmake_minimum_required(VERSION 3.18)
project(fit_line LANGUAGES CXX)

find_package(TorchNPU REQUIRED)
add_executable(fit_line fit_line.cpp)
target_link_libraries(fit_line PRIVATE TorchNPU::torch_npu)
