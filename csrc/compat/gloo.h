// Torch's Gloo back end. Its own header needs Gloo's, which torch's wheel does not ship, so this
// declares the little that we call. Everything else goes through c10d::Backend.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace gloo::transport {
class Device;
}

namespace c10d {

class TORCH_API ProcessGroupGloo : public Backend {
 public:
  struct TORCH_API Options : Backend::Options {
    explicit Options(std::chrono::milliseconds timeout);

    std::vector<std::shared_ptr<gloo::transport::Device>> devices;
    int threads;
  };

  static std::shared_ptr<gloo::transport::Device> createDeviceForHostname(const std::string& name,
                                                                          bool lazy);

  ProcessGroupGloo(const c10::intrusive_ptr<Store>& store, int rank, int size,
                   c10::intrusive_ptr<Options> options);
  ~ProcessGroupGloo() override;

 private:
  std::byte members_[4096];  // ample room for the real ones, which take under 1 KiB
};

}  // namespace c10d
