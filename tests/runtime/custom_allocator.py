"""A library for NPUPluggableAllocator, which counts its live allocations."""

import subprocess

import torch_npu

ALLOCATOR = """
#include <stddef.h>
int aclrtMalloc(void**, size_t, int);
int aclrtFree(void*);
int live;
void* my_malloc(size_t size, int device, void* stream) {
  void* address = NULL;
  live += aclrtMalloc(&address, size, 0) == 0;
  return address;
}
void my_free(void* address, size_t size, int device, void* stream) { live -= aclrtFree(address) == 0; }
"""


def build_allocator(folder):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "allocator.so"]
    cann = [f"-L{torch_npu._C.cann_home()}/lib64", "-lascendcl"]
    subprocess.run([*command, *cann], input=ALLOCATOR, text=True, check=True)
