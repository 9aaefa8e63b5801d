// How a kernel is defined that exchanges tensors with the other ranks of the communicator named by
// its argument `group` or `groupEp`. See Note [Kernels that communicate].
//
//   void gather(Operands& o, Communicator& comm) { o.store("y", comm.all_gather("x",
//   o.tensor("x"))); } COLLECTIVE_KERNEL(Gather, gather);
//
// The entry also needs a line in checks.cpp, so that its first phase refuses an unknown
// communicator.
#pragma once

#include <dlfcn.h>

#include "emulator/hccl/group.h"
#include "emulator/numerics/operands.h"
#include "emulator/opapi/validate.h"
#include "generated/collective.h"

#define COLLECTIVE_KERNEL(entry, kernel) \
  NAMED_KERNEL(                          \
      entry, [](::emu::Operands& o) { ::emu::Communicator::run(::aclnn::entry.name, o, kernel); })

namespace emu {

inline std::unique_ptr<hccl::Group> find_group(std::string_view name) {
  std::unique_ptr<hccl::Group> group;
  // A program that has not loaded HCCL has no communicator.
  if (void* library = dlopen("libhccl.so", RTLD_LAZY | RTLD_NOLOAD)) {
    const auto find =
        reinterpret_cast<decltype(&npuEmuFindGroup)>(dlsym(library, "npuEmuFindGroup"));
    if (find != nullptr) find(std::string(name).c_str(), &group);
    dlclose(library);
  }
  refuse_unless(group != nullptr, "the device has no communicator named '", name,
                "'. A process group's get_hccl_comm_name() gives its name");
  return group;
}

inline int64_t round_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

inline std::span<char> bytes_of(In dense) {
  return {static_cast<char*>(dense.data_ptr()), dense.nbytes()};
}

// A running kernel's access to its communicator. Tensors are exchanged by rows. All ranks must pass
// the same description, dtype and row shape.
class Communicator {
 public:
  static void run(const char* name, Operands& o, void (*kernel)(Operands&, Communicator&)) {
    const auto group = find_group(o.text("group|groupEp"));
    group->run(name, [&](hccl::Session& session) {
      Communicator comm{session, group->rank(), group->size()};
      kernel(o, comm);
    });
  }

  // Sends each rank its part, and returns the part received from each.
  std::vector<Tensor> all_to_all(const std::string& description, std::vector<Tensor> parts) const {
    std::vector<std::span<char>> sent;
    sent.reserve(parts.size());
    for (Tensor& part : parts) sent.push_back(bytes_of(part = part.contiguous()));
    In model = parts.front();
    const IntArrayRef row = model.sizes().slice(1);
    const size_t row_bytes = std::max<size_t>(c10::multiply_integers(row) * model.itemsize(), 1);
    std::vector<Tensor> received(size);
    session.all_to_all(c10::str(description, " (rows of ", row, ' ', model.dtype(), ')'), sent,
                       [&](uint32_t peer, size_t bytes) {
                         at::DimVector sizes(model.sizes());
                         sizes.front() = static_cast<int64_t>((bytes + row_bytes - 1) / row_bytes);
                         return bytes_of(received[peer] = model.new_empty(sizes)).data();
                       });
    return received;
  }

  Tensor all_gather(const std::string& description, In rows) const {
    return at::cat(all_to_all(description, std::vector(size, rows.contiguous())));
  }

  hccl::Session& session;
  int64_t rank;
  int64_t size;
};

}  // namespace emu
