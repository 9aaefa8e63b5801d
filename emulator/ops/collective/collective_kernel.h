// A kernel that exchanges tensors with the other ranks of the communicator that its argument
// `group` or `groupEp` names. See Note [Kernels that communicate].
//
//   void gather(Operands& o, Peers& peers) { o.store("y", peers.gather("x", o.tensor("x"))); }
//   GROUP_KERNEL(Gather, gather, [](GroupCall& call) { refuse_unless(call.ranks() <= 8, ...); });
#pragma once

#include <dlfcn.h>

#include "emulator/hccl/group.h"
#include "emulator/numerics/operands.h"
#include "emulator/opapi/rules.h"
#include "emulator/opapi/validate.h"

#define GROUP_KERNEL(entry, kernel, ...)                                    \
  extern constinit const ::emu::Kernel kernel_##entry {                     \
    [](::emu::Value* values) {                                              \
      ::emu::Operands::run(::aclnn::entry, values, [](::emu::Operands& o) { \
        ::emu::Peers::run(::aclnn::entry.name, o, kernel);                  \
      });                                                                   \
    },                                                                      \
        [](const ::emu::Word* arguments) {                                  \
          ::emu::GroupCall call(::aclnn::entry, arguments);                 \
          __VA_OPT__((__VA_ARGS__)(call);)                                  \
        }                                                                   \
  }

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

// In the first phase. It refuses a world size or a rank that is not the communicator's.
class GroupCall {
 public:
  GroupCall(const aclnn::Declaration& declared, const Word* arguments)
      : declared_(declared),
        rules_(declared, arguments),
        group_(find_group(rules_.text(position_of(has("group") ? "group" : "groupEp")))) {
    for (const char* name : {"worldSize", "epWorldSize"}) {
      if (!has(name)) continue;
      refuse_unless(integer(name) == ranks(), name, " is ", integer(name),
                    ", but the communicator has ", ranks(), " ranks");
    }
    if (!has("epRankId")) return;
    refuse_unless(integer("epRankId") == group_->rank(), "epRankId is ", integer("epRankId"),
                  ", but this is rank ", group_->rank(), " of the communicator");
  }

  int64_t ranks() const { return group_->size(); }
  uint64_t buffer_bytes() const { return group_->buffer_bytes(); }
  int64_t integer(std::string_view name) { return rules_.integer(position_of(name)); }
  int64_t size(std::string_view name, int64_t dim) { return rules_.size(position_of(name), dim); }
  int64_t item(std::string_view name, int64_t index) {
    return rules_.item(position_of(name), index);
  }

 private:
  bool has(std::string_view name) const { return position_of(name) < declared_.kinds.size(); }
  size_t position_of(std::string_view name) const {
    size_t position = 0;
    while (position < declared_.kinds.size() && declared_.parameter_name(position) != name)
      ++position;
    return position;
  }

  const aclnn::Declaration& declared_;
  Rules rules_;
  std::unique_ptr<hccl::Group> group_;
};

inline std::span<char> bytes_of(In dense) {
  return {static_cast<char*>(dense.data_ptr()), dense.nbytes()};
}

// Tensors go by their rows. All ranks must give the same `terms`, dtype and shape of a row.
class Peers {
 public:
  static void run(const char* name, Operands& o, void (*kernel)(Operands&, Peers&)) {
    const auto group = find_group(o.text("group|groupEp"));
    group->run(name, [&](hccl::Session& session) {
      Peers peers{session, group->rank(), group->size()};
      kernel(o, peers);
    });
  }

  // Sends each rank its part, and gives the part from each.
  std::vector<Tensor> swap(const std::string& terms, std::vector<Tensor> parts) const {
    std::vector<std::span<char>> sent;
    sent.reserve(parts.size());
    for (Tensor& part : parts) sent.push_back(bytes_of(part = part.contiguous()));
    In model = parts.front();
    const IntArrayRef row = model.sizes().slice(1);
    const size_t row_bytes = std::max<size_t>(c10::multiply_integers(row) * model.itemsize(), 1);
    std::vector<Tensor> received(size);
    session.swap(c10::str(terms, " (rows of ", row, ' ', model.dtype(), ')'), sent,
                 [&](uint32_t peer, size_t bytes) {
                   at::DimVector sizes(model.sizes());
                   sizes.front() = static_cast<int64_t>((bytes + row_bytes - 1) / row_bytes);
                   return bytes_of(received[peer] = model.new_empty(sizes)).data();
                 });
    return received;
  }

  Tensor gather(const std::string& terms, In rows) const {
    return at::cat(swap(terms, std::vector(size, rows.contiguous())));
  }

  hccl::Session& session;
  int64_t rank;
  int64_t size;
};

}  // namespace emu
