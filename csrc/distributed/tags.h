// Checks that the tags of matching sends and receives agree.
//
// HCCL has no tags: the transfers between two ranks are matched in order. So a rank that gives a
// nonzero tag publishes it in the store, under the transfer's sequence number. Once the transfer
// has finished, the peer must have started it too, so its tag can be read. Transfers without tags
// cost nothing.
#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <mutex>
#include <string>
#include <vector>

namespace npu::hccl {

// Checks the tagged transfers of one operation.
class TagCheck {
 public:
  explicit TagCheck(c10::intrusive_ptr<c10d::Store> store) : store_(std::move(store)) {}

  // Call this before the launch. Both ranks must give the transfer the same name.
  void publish(const std::string& name, bool sends, int peer, int tag);
  // Call this once the operation has finished. Describes the first mismatch, or returns "".
  const std::string& mismatch();

 private:
  struct Published {
    std::string name;
    bool sends;
    int peer;
    int tag;
  };

  std::string compare(const Published& own) const;

  c10::intrusive_ptr<c10d::Store> store_;
  std::vector<Published> published_;
  std::once_flag compared_;
  std::string mismatch_;
};

}  // namespace npu::hccl
