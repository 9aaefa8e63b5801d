// Owning wrappers for CANN's physical pages and reserved address ranges.
#include "csrc/memory/virtual_range.h"

#include "csrc/core/errors.h"
#include "csrc/memory/allocator_settings.h"
#include "csrc/stream/lifecycle.h"

namespace npu {

std::shared_ptr<PhysicalPage> PhysicalPage::allocate(DeviceIndex device, size_t bytes) {
  const aclrtPhysicalMemProp properties{
      ACL_MEM_HANDLE_TYPE_NONE, ACL_MEM_ALLOCATION_TYPE_PINNED,
      bytes == kGiB ? ACL_HBM_MEM_HUGE1G : ACL_HBM_MEM_HUGE,
      device < 0 ? aclrtMemLocation{0, ACL_MEM_LOCATION_TYPE_HOST}
                 : aclrtMemLocation{static_cast<uint32_t>(device), ACL_MEM_LOCATION_TYPE_DEVICE}};
  aclrtDrvMemHandle handle = nullptr;
  const aclError status = needed(cann::aclrtMallocPhysical)(&handle, bytes, &properties, 0);
  if (!allocation_succeeded(status, "aclrtMallocPhysical")) return nullptr;
  return std::make_shared<PhysicalPage>(handle, bytes);
}

PhysicalPage::~PhysicalPage() {
  if (is_alive()) warn_on_failure([this] { call(cann::aclrtFreePhysical, handle); });
}

uint64_t PhysicalPage::shareable() {
  if (shareable_ == 0) {
    call(needed(cann::aclrtMemExportToShareableHandle), handle, ACL_MEM_HANDLE_TYPE_NONE,
         ACL_RT_VMM_EXPORT_FLAG_DISABLE_PID_VALIDATION, &shareable_);
  }
  return shareable_;
}

VirtualRange::VirtualRange(size_t pages, size_t page_bytes)
    : page_bytes_(page_bytes), pages_(pages) {
  constexpr uint64_t kHugePages = 1;
  void* start = nullptr;
  call(needed(cann::aclrtReserveMemAddress), &start, bytes(), 0, nullptr, kHugePages);
  start_ = static_cast<char*>(start);
}

VirtualRange::~VirtualRange() {
  if (!is_alive()) return;
  warn_on_failure([this] {
    for (size_t page = 0; page < pages_.size(); ++page) {
      if (pages_[page]) unmap(page);
    }
    call(cann::aclrtReleaseMemAddress, start_);
  });
}

std::pair<size_t, size_t> VirtualRange::pages_touching(const char* address, size_t bytes) const {
  const size_t offset = address - start_;
  return {offset / page_bytes_, (offset + bytes + page_bytes_ - 1) / page_bytes_};
}

std::pair<size_t, size_t> VirtualRange::pages_within(const char* address, size_t bytes) const {
  const size_t offset = address - start_;
  return {(offset + page_bytes_ - 1) / page_bytes_, (offset + bytes) / page_bytes_};
}

size_t VirtualRange::mapped_among(std::pair<size_t, size_t> pages) const {
  size_t count = 0;
  for (size_t page = pages.first; page < pages.second; ++page) count += pages_[page] ? 1 : 0;
  return count;
}

void VirtualRange::map(size_t page, std::shared_ptr<PhysicalPage> memory) {
  call(cann::aclrtMapMem, address_of(page), page_bytes_, 0, memory->handle, 0);
  pages_[page] = std::move(memory);
}

std::shared_ptr<PhysicalPage> VirtualRange::unmap(size_t page) {
  call(cann::aclrtUnmapMem, address_of(page));
  return std::move(pages_[page]);
}

}  // namespace npu
