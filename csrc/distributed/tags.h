// Checking the tags of sends and receives.
//
// HCCL has no tags: the transfers between two ranks match in their order. So a rank that gives a
// tag other than 0 posts it in the store, under the transfer's number. When the transfer has ended,
// the peer has begun it too, and its tag can be read. Transfers without tags cost nothing.
#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <mutex>
#include <string>
#include <vector>

namespace npu::hccl {

// For the tagged transfers of one operation.
class TagCheck {
 public:
  explicit TagCheck(c10::intrusive_ptr<c10d::Store> store) : store_(std::move(store)) {}

  // Before the launch. Both ranks must give the transfer the same name.
  void post(const std::string& name, bool sends, int peer, int tag);
  // After the end. Says which tags disagree, or nothing.
  const std::string& mismatch();

 private:
  struct Posted {
    std::string name;
    bool sends;
    int peer;
    int tag;
  };

  std::string compare(const Posted& own) const;

  c10::intrusive_ptr<c10d::Store> store_;
  std::vector<Posted> posted_;
  std::once_flag compared_;
  std::string mismatch_;
};

}  // namespace npu::hccl
