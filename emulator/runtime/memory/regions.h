// Address ranges that are not a device's own allocations: reservations for virtual memory, memory
// of other processes, and host memory that was registered. Like the devices' ranges, each cannot be
// accessed and has a shadow. See Note [Device addresses].
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace emu {

class Device;

// A piece of some process's memory file.
struct Backing {
  int process;
  int file;  // that process's descriptor
  uint64_t offset;
  uint64_t bytes;
};

// Where a piece of one of this process's memory files is mapped.
struct Extent {
  char* host;
  int file;
  uint64_t offset;
  uint64_t bytes;
};

// Memory that can be mapped. It is released with the last handle and mapping.
struct Physical {
  Device* device;  // null for the host's
  Backing backing;
};

namespace regions {

void* reserve(size_t bytes);
// Throws unless the address starts a reservation in which nothing is mapped.
void release(void* address);
void map(void* address, std::shared_ptr<const Physical> memory);
void unmap(void* address);

// A device address for host memory. unmap() and release() undo it.
void* alias(Device& device, void* host, size_t bytes);

// Null for an address outside the regions, and for host memory.
Device* owner(const void* address);
// Null unless all of the range is mapped to the device, or with null to the host.
char* translate(const Device* device, const void* address, size_t bytes);
// The pieces of the range that this process's own files back.
std::vector<Extent> extents(const void* address, size_t bytes);

}  // namespace regions
}  // namespace emu
