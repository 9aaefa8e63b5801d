// Regions are device address ranges outside a device's own allocations: reservations for virtual
// memory, memory imported from other processes, and registered host memory. Like a device's own
// range, each is inaccessible and has a shadow. See Note [Device addresses].
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace emu {

class Device;

// A range of a memory file, which may belong to another process.
struct Backing {
  int process;
  int file;  // The file descriptor in that process.
  uint64_t offset;
  uint64_t bytes;
};

// A range of one of this process's memory files, and the host address at which it is mapped.
struct Extent {
  char* host;
  int file;
  uint64_t offset;
  uint64_t bytes;
};

// Physical memory, which is released when its last handle and mapping are gone.
struct Physical {
  Device* device;  // Null for host memory.
  Backing backing;
};

namespace regions {

void* reserve(size_t bytes);
// Throws unless the address starts a reservation in which nothing is mapped.
void release(void* address);
void map(void* address, std::shared_ptr<const Physical> memory);
void unmap(void* address);

// Returns a device address for host memory. unmap() and release() undo this.
void* alias(Device& device, void* host, size_t bytes);

// Returns null for an address outside all regions, and for host memory.
Device* owner(const void* address);
// Returns the host address of the range, or null unless all of it is mapped to the device. A null
// `device` means host memory.
char* translate(const Device* device, const void* address, size_t bytes);
// Returns the parts of the range that are backed by this process's own files.
std::vector<Extent> extents(const void* address, size_t bytes);

}  // namespace regions
}  // namespace emu
