// Finds the CANN installation to load: the machine's own, or the built-in emulator.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace npu::cann {

struct Installation {
  std::filesystem::path home;
  // The folders that hold CANN's and the driver's libraries, whether or not set_env.sh was sourced.
  std::vector<std::filesystem::path> library_folders;
};

// Follows TORCH_NPU_RUNTIME. If there is nothing to load, throws an error that says how to fix
// that.
Installation find_installation();

// Whether TORCH_NPU_RUNTIME is unset or "auto".
bool runtime_is_automatic();

// The folder of the built-in emulator.
std::filesystem::path emulator_home();

// Adds the folders of a Python environment, below which conda and pip install CANN.
void add_search_roots(const std::vector<std::string>& roots);

}  // namespace npu::cann
