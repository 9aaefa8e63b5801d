// CANN's virtual memory: addresses are reserved once, and pages of memory mapped as needed.
#pragma once

#include <memory>
#include <vector>

#include "abi/acl_runtime_types.h"
#include "csrc/core/system.h"

namespace npu {

inline size_t round_up(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

class PhysicalPage {
 public:
  // Returns null if out of memory. A negative device means the host. A context must be bound.
  static std::shared_ptr<PhysicalPage> allocate(DeviceIndex device, size_t bytes);

  PhysicalPage(aclrtDrvMemHandle handle, size_t bytes) : handle(handle), bytes(bytes) {}
  PhysicalPage(const PhysicalPage&) = delete;
  PhysicalPage& operator=(const PhysicalPage&) = delete;
  ~PhysicalPage();

  // The handle with which other processes can import the page.
  uint64_t shareable();

  const aclrtDrvMemHandle handle;
  const size_t bytes;

 private:
  uint64_t shareable_ = 0;
};

class VirtualRange {
 public:
  VirtualRange(size_t pages, size_t page_bytes);
  VirtualRange(const VirtualRange&) = delete;
  VirtualRange& operator=(const VirtualRange&) = delete;
  ~VirtualRange();

  char* start() const { return start_; }
  size_t page_bytes() const { return page_bytes_; }
  size_t bytes() const { return pages_.size() * page_bytes_; }
  char* address_of(size_t page) const { return start_ + page * page_bytes_; }

  // Each returns the first page and one past the last.
  std::pair<size_t, size_t> pages_touching(const char* address, size_t bytes) const;
  std::pair<size_t, size_t> pages_within(const char* address, size_t bytes) const;

  // Null if the page is not mapped.
  PhysicalPage* at(size_t page) const { return pages_[page].get(); }
  size_t mapped_among(std::pair<size_t, size_t> pages) const;
  void map(size_t page, std::shared_ptr<PhysicalPage> memory);
  std::shared_ptr<PhysicalPage> unmap(size_t page);

 private:
  char* start_ = nullptr;
  size_t page_bytes_;
  std::vector<std::shared_ptr<PhysicalPage>> pages_;
};

}  // namespace npu
