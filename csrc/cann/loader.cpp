// Opens CANN's libraries, checks their version, and resolves their symbols.
#include "csrc/cann/loader.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>

#include <algorithm>

#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <utility>

#include "csrc/cann/environment.h"
#include "csrc/cann/exception_message.h"
#include "csrc/cann/hccl.h"
#include "csrc/cann/installation.h"
#include "csrc/cann/log.h"
#include "csrc/cann/overcommit.h"

namespace npu::cann {

#define ACL_FUNCTION(library, need, result, name, ...) \
  constinit Function<result(__VA_ARGS__)> name{#name};
#include "abi/acl_functions.inc"
#include "abi/hccl_functions.inc"
#undef ACL_FUNCTION

namespace {

namespace fs = std::filesystem;

enum Library : uint8_t { kRuntime, kOperators, kHccl };
enum Need : uint8_t { kRequired, kOptional };

constexpr const char* kOldestVersion = "8.1.RC1";
constexpr std::pair kOldestRelease{8, 1};

struct Runtime {
  Installation installation;
  void* library;
  std::string version;
};

std::string version_in_files(const fs::path& home) {
  for (const char* file : {"share/info/runtime/version.info", "runtime/version.info"}) {
    std::ifstream lines(home / file);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("Version=")) return line.substr(line.find('=') + 1);
    }
  }
  return "unknown";
}

std::optional<fs::path> locate(const Installation& installation, const std::string& name) {
  for (const fs::path& folder : installation.library_folders) {
    if (std::error_code unreadable; fs::exists(folder / name, unreadable)) return folder / name;
  }
  return std::nullopt;
}

// Without set_env.sh the dynamic loader cannot find a library's dependencies, and a running process
// cannot change its search path. So we first load each missing dependency by its full path.
void* open_library(const Installation& installation, const fs::path& path, int binding = RTLD_NOW) {
  for (std::string previous;;) {
    if (void* library = dlopen(path.c_str(), binding | RTLD_LOCAL)) return library;
    const std::string error = dlerror();
    const std::string missing = error.substr(0, error.find(": cannot open shared object file"));
    const auto found =
        missing != error && missing != path ? locate(installation, missing) : std::nullopt;
    TORCH_CHECK(found && error != previous, "Cannot load ", path.string(), ": ", error, ". ",
                missing.starts_with("libascend_hal") || missing.starts_with("libdrv")
                    ? "That library belongs to the Ascend driver: install it, or in a container "
                      "mount /usr/local/Ascend/driver."
                : path.filename() == "libcust_opapi.so"
                    ? "Build that custom operator package again, or take it out of "
                      "ASCEND_CUSTOM_OPP_PATH or opp/vendors/config.ini."
                    : "Reinstall CANN's toolkit and its operator package for this chip, and source "
                      "its set_env.sh.");
    open_library(installation, *found, binding);
    previous = error;
  }
}

// Returns the names of the required functions that the library lacks.
std::string bind_functions(Library wanted, void* handle) {
  std::string missing;
  const auto bind = [&]<class Signature>(Function<Signature>& function, Library library,
                                         Need need) {
    if (library != wanted) return;
    function.pointer = reinterpret_cast<Signature*>(dlsym(handle, function.name));
    if (!function && need == kRequired)
      missing += (missing.empty() ? "" : ", ") + std::string(function.name);
  };
#define ACL_FUNCTION(library, need, result, name, ...) bind(name, library, need);
#include "abi/acl_functions.inc"
#include "abi/hccl_functions.inc"
#undef ACL_FUNCTION
  return missing;
}

void check_complete(const Runtime& runtime, const std::string& missing) {
  TORCH_CHECK(missing.empty(), "CANN ", runtime.version, " at ", runtime.installation.home.string(),
              " lacks ", missing, ". Install a complete CANN, ", kOldestVersion, " or newer.");
}

// The driver numbers a container's devices as the host does, so the first need not be 0.
int64_t chip_generation() {
  constexpr uint32_t kMostDevices = 64;
  for (uint32_t device = 0; halGetDeviceInfo && device < kMostDevices; ++device) {
    int64_t version = 0;
    if (halGetDeviceInfo(device, MODULE_TYPE_SYSTEM, INFO_TYPE_VERSION, &version) == 0)
      return version >> 8 & 0xff;
  }
  return CHIP_910_B_93;
}

// CANN's runtime opens these libraries by bare name when it starts. Without set_env.sh that works
// only if they are already loaded. Each chip generation has its own runtime library, which
// registers itself when loaded, so we must load only the right one.
void preload_late_libraries(const Installation& installation) {
  const char* runtime =
      chip_generation() >= CHIP_DAVID ? "libruntime_v200.so" : "libruntime_v100.so";
  for (const char* name : {runtime, "libtsdclient.so"}) {
    if (dlopen(name, RTLD_LAZY | RTLD_LOCAL) != nullptr) continue;
    if (const auto path = locate(installation, name)) open_library(installation, *path, RTLD_LAZY);
  }
}

// Sets the variables that set_env.sh would export. CANN reads them to find its kernels and version.
void export_paths(const fs::path& home) {
  for (const char* name : {"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH"})
    setenv(name, home.c_str(), /*overwrite=*/0);
  setenv("ASCEND_OPP_PATH", (home / "opp").c_str(), /*overwrite=*/0);
}

Runtime open_runtime() {
  log::configure();
  Installation installation = find_installation();
  const fs::path home = installation.home;
  if (home != emulator_home()) export_paths(home);
  tidy_visible_devices();
  void* library = open_library(installation, home / "lib64/libascendcl.so");
  const std::string missing = bind_functions(kRuntime, library);
  preload_late_libraries(installation);

  aclCANNPackageVersion reported{};
  const bool known =
      aclsysGetCANNVersion && aclsysGetCANNVersion(ACL_PKG_NAME_CANN, &reported) == ACL_SUCCESS;
  Runtime runtime{std::move(installation), library,
                  known ? reported.version : version_in_files(home)};
  std::pair release{0, 0};
  char dot = 0;
  const bool numbered = static_cast<bool>(std::istringstream(runtime.version) >> release.first >>
                                          dot >> release.second);
  TORCH_CHECK(!numbered || release >= kOldestRelease, "CANN ", runtime.version, " at ",
              home.string(), " is too old. Install ", kOldestVersion,
              " or newer, and source its set_env.sh.");
  check_complete(runtime, missing);
  log::write(log::kAcl, log::kInfo, "loaded CANN ", runtime.version, " from ", home.string());
  return runtime;
}

const Runtime& runtime() {
  static const Runtime& instance = *new Runtime(open_runtime());
  return instance;
}

// Lists the libraries in ASCEND_CUSTOM_OPP_PATH first, then those that are installed inside CANN.
std::vector<fs::path> custom_operator_libraries(const fs::path& home) {
  std::vector<fs::path> paths;
  const auto add_each = [&](const std::string& list, char separator, const fs::path& parent) {
    std::istringstream items(list);
    for (std::string item; std::getline(items >> std::ws, item, separator);) {
      item.erase(item.find_last_not_of(" \t\r") + 1);
      const fs::path path = parent / item / "op_api/lib/libcust_opapi.so";
      std::error_code unreadable;
      if (!item.empty() && fs::exists(path, unreadable)) paths.push_back(fs::absolute(path));
    }
  };
  add_each(environment::text("ASCEND_CUSTOM_OPP_PATH"), ':', "");
  std::ifstream lines(home / "opp/vendors/config.ini");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("load_priority"))
      add_each(line.substr(line.find('=') + 1), ',', home / "opp/vendors");
  }
  return paths;
}

// Since CANN 8.5 the operators may be split among several libopapi_*.so.
std::vector<void*> open_operators() {
  const Installation& installation = runtime().installation;
  const fs::path folder = installation.home / "lib64";
  std::vector<fs::path> paths;
  for (const auto& file : fs::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (name.starts_with("libopapi_") && name.ends_with(".so")) paths.push_back(file.path());
  }
  std::ranges::sort(paths);
  if (paths.empty() || fs::exists(folder / "libopapi.so")) paths.push_back(folder / "libopapi.so");
  std::vector<void*> libraries;
  libraries.reserve(paths.size());
  for (const fs::path& path : paths) libraries.push_back(open_library(installation, path));
  check_complete(runtime(), bind_functions(kOperators, libraries.back()));
  auto place = libraries.begin();  // a custom operator may replace one of CANN's
  for (const fs::path& path : custom_operator_libraries(installation.home))
    place = libraries.insert(place, open_library(installation, path)) + 1;
  return libraries;
}

const std::vector<void*>& operator_libraries() {
  static const auto& libraries = *new std::vector(open_operators());
  return libraries;
}

}  // namespace

void tidy_visible_devices() {
  constexpr const char* kList = "ASCEND_RT_VISIBLE_DEVICES";
  const char* given = std::getenv(kList);
  if (given == nullptr) return;
  const std::string tidy = c10::Join(",", environment::split(environment::text(kList), ','));
  if (tidy != given) setenv(kList, tidy.c_str(), /*overwrite=*/1);
}

void load_runtime() { runtime(); }

void load_operators() { operator_libraries(); }

void load_hccl() {
  [[maybe_unused]] static const bool loaded = [] {
    const Installation& installation = runtime().installation;
    void* library = open_library(installation, installation.home / "lib64/libhccl.so");
    check_complete(runtime(), bind_functions(kHccl, library));
    return true;
  }();
}

void* find_operator(const std::string& symbol) {
  for (void* library : operator_libraries()) {
    if (void* found = dlsym(library, symbol.c_str())) return found;
  }
  return nullptr;
}

bool is_emulated() { return dlsym(runtime().library, "npuEmuSettings") != nullptr; }

bool runs_generated_kernels() { return find_operator("npuEmuRunBytecode") != nullptr; }

size_t overcommit(int device) {
  const auto entry =
      reinterpret_cast<uint64_t (*)(int32_t)>(dlsym(runtime().library, "npuEmuOvercommit"));
  return entry != nullptr ? entry(device) : 0;
}

std::string exception_message(const aclrtExceptionInfo* info) {
  const auto entry = reinterpret_cast<const char* (*)(const aclrtExceptionInfo*)>(
      dlsym(runtime().library, "npuEmuExceptionMessage"));
  return entry != nullptr ? entry(info) : "";
}

std::string version() { return runtime().version; }

std::string driver_version() {
  runtime();
  aclCANNPackageVersion reported{};
  const bool known =
      aclsysGetCANNVersion && aclsysGetCANNVersion(ACL_PKG_NAME_DRIVER, &reported) == ACL_SUCCESS;
  return known ? reported.version : "";
}

std::string home() { return runtime().installation.home; }

}  // namespace npu::cann
