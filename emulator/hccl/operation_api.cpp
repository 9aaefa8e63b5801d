// HCCL's collective and point-to-point functions, each expressed as the slices that it sends and
// receives.
#include <algorithm>

#include "emulator/hccl/api.h"
#include "emulator/hccl/elements.h"
#include "emulator/hccl/operations.h"

namespace emu::api {
namespace {

using namespace hccl;
using Slices = std::vector<Slice>;

struct Layout {
  Layout(HcclComm comm, HcclDataType type)
      : communicator(Communicator::of(comm)),
        rank(communicator->links->rank()),
        size(communicator->links->size()),
        type(type) {}

  Slice at(const void* buffer, uint64_t offset, uint64_t count) const {
    return {static_cast<const char*>(buffer) + offset * size_of(type), count};
  }

  Slices same(const void* buffer, uint64_t count) const { return Slices(size, {buffer, count}); }
  Slices none() const { return Slices(size); }

  Slices only(uint32_t peer, const void* buffer, uint64_t count) const {
    if (peer >= size) fail(HCCL_E_PARA, "the communicator has no rank ", peer);
    Slices slices = none();
    slices[peer] = {buffer, count};
    return slices;
  }

  // Splits a buffer evenly among the ranks. The last slices may be shorter.
  Slices split(const void* buffer, uint64_t total) const {
    const uint64_t each = (total + size - 1) / size;
    Slices slices;
    for (uint64_t start = 0; slices.size() < size; start = std::min(start + each, total))
      slices.push_back(at(buffer, start, std::min(each, total - start)));
    return slices;
  }

  Slices listed(const void* buffer, const void* counts, const void* offsets) const {
    const auto* count = &required(static_cast<const uint64_t*>(counts), "an array of counts");
    const auto* offset = &required(static_cast<const uint64_t*>(offsets), "an array of offsets");
    Slices slices;
    for (uint32_t peer = 0; peer < size; ++peer)
      slices.push_back(at(buffer, offset[peer], count[peer]));
    return slices;
  }

  std::string uneven() const { return "n" + describe(0, type).substr(1); }
  std::string rooted(uint64_t count, uint32_t root) const {
    return text(describe(count, type), ", root ", root);
  }

  std::shared_ptr<Communicator> communicator;
  uint32_t rank;
  uint32_t size;
  HcclDataType type;
};

void check_same_type(HcclDataType sendType, HcclDataType recvType) {
  if (sendType != recvType) fail(HCCL_E_PARA, "sendType and recvType differ");
}

bool is_chip(Family family) { return npuEmuSettings()->chip.family == family; }

void check_own_count(const Slices& slices, uint32_t rank, uint64_t count) {
  if (slices[rank].count != count)
    fail(HCCL_E_PARA, "this rank's count is ", count, ", but the array has ", slices[rank].count);
}

// The pages of HcclReduceScatterV allow less than those of the other reductions.
void check_uneven_reduction(HcclDataType type, HcclReduceOp op) {
  const bool is_310p_type =
      type == HCCL_DATA_TYPE_INT16 || type == HCCL_DATA_TYPE_FP16 || type == HCCL_DATA_TYPE_FP32;
  const bool is_supported = is_chip(Family::k310P)
                                ? is_310p_type && op == HCCL_REDUCE_SUM
                                : type != HCCL_DATA_TYPE_FP64 && type != HCCL_DATA_TYPE_UINT64 &&
                                      (type != HCCL_DATA_TYPE_INT64 || !is_chip(Family::kA2)) &&
                                      (op != HCCL_REDUCE_PROD || is_chip(Family::k950));
  if (!is_supported) {
    fail(HCCL_E_NOT_SUPPORT, npuEmuSettings()->chip.name, " has no uneven ", name_of(op), " of ",
         describe(1, type));
  }
}

// The transfers between HcclGroupStart and HcclGroupEnd, which run as one batch on each stream.
struct Batch {
  std::shared_ptr<Communicator> communicator;
  aclrtStream stream;
  std::vector<HcclSendRecvItem> items;
};
thread_local int open_groups = 0;
thread_local std::vector<Batch> batches;

void add_to_group(const std::shared_ptr<Communicator>& communicator, aclrtStream stream,
                  HcclSendRecvItem item) {
  for (Batch& batch : batches) {
    if (batch.communicator == communicator && batch.stream == stream)
      return batch.items.push_back(item);
  }
  batches.push_back({communicator, stream, {item}});
}

void transfer(const char* function, HcclSendRecvItem item, HcclComm comm, aclrtStream stream) {
  const auto communicator = Communicator::of(comm);
  if (open_groups > 0) return add_to_group(communicator, stream, item);
  if (item.remoteRank == communicator->links->rank())
    fail(HCCL_E_PARA, "a rank cannot be its own peer in ", function);
  submit(communicator, function, {item}, stream);
}

}  // namespace

void HcclAllReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType,
                   HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  const Layout ranks(comm, dataType);
  const Slices results = ranks.split(recvBuf, count);
  submit(ranks.communicator,
         {__func__, describe(count, dataType), dataType, ranks.split(sendBuf, count),
          Slices(ranks.size, results[ranks.rank]), op, results},
         stream);
}

void HcclReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType,
                HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream) {
  const Layout ranks(comm, dataType);
  if (count > 0 && recvBuf == nullptr) fail(HCCL_E_PTR, "recvBuf is null, which no rank's may be");
  if (is_chip(Family::k310P)) return;  // HCCL reports success there, and does nothing.
  submit(ranks.communicator,
         {__func__, ranks.rooted(count, root), dataType, ranks.only(root, sendBuf, count),
          ranks.rank == root ? ranks.same(recvBuf, count) : ranks.none(), op},
         stream);
}

void HcclReduceScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType,
                       HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  const Layout ranks(comm, dataType);
  submit(ranks.communicator,
         {__func__, describe(recvCount, dataType), dataType,
          ranks.split(sendBuf, recvCount * ranks.size), ranks.same(recvBuf, recvCount), op},
         stream);
}

void HcclReduceScatterV(void* sendBuf, const void* sendCounts, const void* sendDispls,
                        void* recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                        HcclComm comm, aclrtStream stream) {
  const Layout ranks(comm, dataType);
  const Slices sent = ranks.listed(sendBuf, sendCounts, sendDispls);
  check_type(dataType, op);
  check_uneven_reduction(dataType, op);
  check_own_count(sent, ranks.rank, recvCount);
  submit(ranks.communicator,
         {__func__, ranks.uneven(), dataType, sent, ranks.same(recvBuf, recvCount), op}, stream);
}

void HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root, HcclComm comm,
                   aclrtStream stream) {
  const Layout ranks(comm, dataType);
  if (is_chip(Family::k310P)) return;  // HCCL reports success there, and does nothing.
  submit(ranks.communicator,
         {__func__, ranks.rooted(count, root), dataType,
          ranks.rank == root ? ranks.same(buf, count) : ranks.none(), ranks.only(root, buf, count)},
         stream);
}

void HcclAllGather(void* sendBuf, void* recvBuf, uint64_t sendCount, HcclDataType dataType,
                   HcclComm comm, aclrtStream stream) {
  const Layout ranks(comm, dataType);
  submit(ranks.communicator,
         {__func__, describe(sendCount, dataType), dataType, ranks.same(sendBuf, sendCount),
          ranks.split(recvBuf, sendCount * ranks.size)},
         stream);
}

void HcclAllGatherV(void* sendBuf, uint64_t sendCount, void* recvBuf, const void* recvCounts,
                    const void* recvDispls, HcclDataType dataType, HcclComm comm,
                    aclrtStream stream) {
  const Layout ranks(comm, dataType);
  const Slices received = ranks.listed(recvBuf, recvCounts, recvDispls);
  check_own_count(received, ranks.rank, sendCount);
  submit(ranks.communicator,
         {__func__, ranks.uneven(), dataType, ranks.same(sendBuf, sendCount), received}, stream);
}

void HcclScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType,
                 uint32_t root, HcclComm comm, aclrtStream stream) {
  const Layout ranks(comm, dataType);
  if (is_chip(Family::k310P)) fail(HCCL_E_NOT_SUPPORT, "the 310P has no ", __func__);
  submit(ranks.communicator,
         {__func__, ranks.rooted(recvCount, root), dataType,
          ranks.rank == root ? ranks.split(sendBuf, recvCount * ranks.size) : ranks.none(),
          ranks.only(root, recvBuf, recvCount)},
         stream);
}

void HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType,
                  const void* recvBuf, uint64_t recvCount, HcclDataType recvType, HcclComm comm,
                  aclrtStream stream) {
  const Layout ranks(comm, sendType);
  check_same_type(sendType, recvType);
  if (sendCount != recvCount) fail(HCCL_E_PARA, "sendCount and recvCount differ");
  if (sendCount > 0 && sendBuf == recvBuf) fail(HCCL_E_PARA, "sendBuf and recvBuf are the same");
  submit(
      ranks.communicator,
      {__func__, describe(sendCount, sendType), sendType,
       ranks.split(sendBuf, sendCount * ranks.size), ranks.split(recvBuf, recvCount * ranks.size)},
      stream);
}

void HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sdispls,
                   HcclDataType sendType, const void* recvBuf, const void* recvCounts,
                   const void* rdispls, HcclDataType recvType, HcclComm comm, aclrtStream stream) {
  const Layout ranks(comm, sendType);
  check_same_type(sendType, recvType);
  if (sendBuf != nullptr && sendBuf == recvBuf)
    fail(HCCL_E_PARA, "sendBuf and recvBuf are the same");
  submit(ranks.communicator,
         {__func__, ranks.uneven(), sendType, ranks.listed(sendBuf, sendCounts, sdispls),
          ranks.listed(recvBuf, recvCounts, rdispls)},
         stream);
}

void HcclSend(void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank,
              HcclComm comm, aclrtStream stream) {
  transfer(__func__, {HCCL_SEND, sendBuf, count, dataType, destRank}, comm, stream);
}

void HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank, HcclComm comm,
              aclrtStream stream) {
  transfer(__func__, {HCCL_RECV, recvBuf, count, dataType, srcRank}, comm, stream);
}

void HcclBatchSendRecv(HcclSendRecvItem* sendRecvInfo, uint32_t itemNum, HcclComm comm,
                       aclrtStream stream) {
  const auto* first = &required(sendRecvInfo, "sendRecvInfo");
  submit(Communicator::of(comm), __func__, {first, first + itemNum}, stream);
}

void HcclGroupStart() { ++open_groups; }

void HcclGroupEnd() {
  if (open_groups == 0) fail(HCCL_E_PARA, "this thread has not called HcclGroupStart");
  if (--open_groups > 0) return;
  for (Batch& batch : std::exchange(batches, {}))
    submit(batch.communicator, "HcclGroup", std::move(batch.items), batch.stream);
}

}  // namespace emu::api
