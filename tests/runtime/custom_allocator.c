// An allocator for NPUPluggableAllocator that counts its live allocations.

#include <stddef.h>

int aclrtMalloc(void** address, size_t size, int policy);
int aclrtFree(void* address);

int live;

void* my_malloc(size_t size, int device, void* stream) {
  void* address = NULL;
  live += aclrtMalloc(&address, size, 0) == 0;
  return address;
}

void my_free(void* address, size_t size, int device, void* stream) {
  live -= aclrtFree(address) == 0;
}
