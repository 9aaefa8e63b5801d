// The tasks that run collectives and point-to-point transfers.
#include "emulator/hccl/operations.h"

#include <algorithm>

#include "emulator/hccl/api.h"
#include "emulator/hccl/elements.h"
#include "emulator/runtime/running_task.h"

extern "C" aclError aclrtGetDevice(int32_t* deviceId);

namespace emu::hccl {
namespace {

// A reduction receives this much from each rank at a time, so that the data is still in the cache
// when it is reduced.
constexpr size_t kChunkBytes = 4 * kMiB;

// Returns the host's view of a slice, or an empty span if its data is not transferred.
std::span<char> bytes_of(Exchange& exchange, Slice slice, HcclDataType type, bool is_written) {
  const size_t bytes = slice.count * size_of(type);
  if (bytes == 0) return {};
  char* data = (is_written ? npuEmuTranslate : npuEmuTranslateInput)(slice.address, bytes);
  if (data == nullptr) {
    exchange.abort(HCCL_E_PTR, text("a buffer (", bytes, " bytes at ", slice.address,
                                    ") does not lie within an allocation of its device"));
  }
  const bool transferred = is_transferred(slice.count, type);
  if (is_written && !npuEmuSettings()->kernels)
    (transferred ? npuEmuMarkWritten : npuEmuMarkSkipped)(slice.address, bytes);
  return {data, transferred ? bytes : 0};
}

void copy(std::span<char> from, std::span<char> to) {
  if (!to.empty() && from.data() != to.data()) std::memmove(to.data(), from.data(), to.size());
}

class CollectiveTask final : public Task {
 public:
  CollectiveTask(std::shared_ptr<Communicator> communicator, Collective call)
      : communicator_(std::move(communicator)),
        call_(std::move(call)),
        in_rank_order_(!call_.reduction || communicator_->reduces_in_rank_order()) {}

  const char* name() const override { return call_.function; }
  std::string describe() const override { return text(name(), '(', call_.arguments, ')'); }

  void run() override {
    Communicator& communicator = *communicator_;
    const std::lock_guard lock(communicator.running);
    Exchange exchange(*communicator.links,
                      text(describe(), ", collective ", ++communicator.collectives,
                           " of communicator ", communicator.name, ","),
                      communicator.timeout);
    count_operation(exchange);
    agree(exchange);
    if (!call_.reduction) return move(exchange, call_.sent, call_.received);
    reduce(exchange);
    if (call_.shared.empty()) return;
    move(exchange, std::vector(call_.shared.size(), call_.shared[exchange.links().rank()]),
         call_.shared);
  }

 private:
  void agree(Exchange& exchange) const {
    Links& links = exchange.links();
    const std::string own = describe();
    const auto check_count = [&](uint32_t peer, uint64_t count) {
      if (count == call_.received[peer].count) return;
      exchange.abort(HCCL_E_PARA,
                     text("it expects ", hccl::describe(call_.received[peer].count, call_.type),
                          " from rank ", links.name(peer), ", which sends ", count));
    };
    std::vector<Mailbox> boxes;
    for (uint32_t peer = 0; peer < links.size(); ++peer) {
      if (peer == links.rank()) continue;
      boxes.push_back({peer, Channel::kCollective});
      links.post(boxes.back(), text(call_.sent[peer].count, ' ', own));
    }
    check_count(links.rank(), call_.sent[links.rank()].count);
    while (!boxes.empty()) {
      const auto [position, message] = exchange.receive(boxes);
      const uint32_t peer = boxes[position].peer;
      boxes.erase(boxes.begin() + static_cast<ptrdiff_t>(position));
      if (const std::string theirs = message.substr(message.find(' ') + 1); theirs != own)
        exchange.abort(HCCL_E_PARA, text("rank ", links.name(peer), " called ", theirs));
      check_count(peer, std::stoull(message));
    }
  }

  void move(Exchange& exchange, const std::vector<Slice>& sent,
            const std::vector<Slice>& received) const {
    for (uint32_t peer = 0; peer < sent.size(); ++peer) {
      const auto from = bytes_of(exchange, sent[peer], call_.type, /*is_written=*/false);
      const auto to = bytes_of(exchange, received[peer], call_.type, /*is_written=*/true);
      if (peer == exchange.links().rank()) {
        copy(from, to);
        continue;
      }
      exchange.start(Direction::kReceive, peer, Lane::kCollective, to);
      exchange.start(Direction::kSend, peer, Lane::kCollective, from);
    }
    exchange.finish();
  }

  void reduce(Exchange& exchange) const {
    const uint32_t rank = exchange.links().rank();
    const uint32_t size = exchange.links().size();
    std::vector<std::span<char>> sent;
    size_t longest = 0;
    for (const Slice& slice : call_.sent) {
      sent.push_back(bytes_of(exchange, slice, call_.type, /*is_written=*/false));
      longest = std::max(longest, sent.back().size());
    }
    const auto result = bytes_of(exchange, call_.received[rank], call_.type, /*is_written=*/true);
    if (size == 1) return copy(sent[0], result);

    const uint32_t first = in_rank_order_ ? 0 : communicator_->collectives % size;
    std::vector<char>& scratch = communicator_->scratch;
    const size_t slot_bytes = std::min(kChunkBytes, result.size());
    scratch.resize(std::max(scratch.size(), size * slot_bytes));
    for (size_t done = 0; done < longest; done += kChunkBytes) {
      const auto chunk = [done](std::span<char> all) {
        const auto rest = all.subspan(std::min(done, all.size()));
        return rest.first(std::min(kChunkBytes, rest.size()));
      };
      const auto out = chunk(result);
      const auto slot = [&](uint32_t peer) { return scratch.data() + peer * slot_bytes; };
      for (uint32_t peer = 0; peer < size; ++peer) {
        if (peer == rank) continue;
        exchange.start(Direction::kReceive, peer, Lane::kCollective, {slot(peer), out.size()});
        exchange.start(Direction::kSend, peer, Lane::kCollective, chunk(sent[peer]));
      }
      exchange.finish();
      const auto operand = [&](uint32_t turn) {
        const uint32_t peer = (first + turn) % size;
        return peer == rank ? chunk(sent[rank]).data() : slot(peer);
      };
      for (uint32_t turn = 1; turn < size; ++turn) {
        combine(*call_.reduction, call_.type, turn == 1 ? operand(0) : slot(rank), operand(turn),
                turn + 1 == size ? out.data() : slot(rank), out.size() / size_of(call_.type));
      }
    }
  }

  std::shared_ptr<Communicator> communicator_;
  Collective call_;
  bool in_rank_order_;
};

bool sends(const HcclSendRecvItem& item) { return item.sendRecvType == HCCL_SEND; }

class PointToPointTask final : public Task {
 public:
  PointToPointTask(std::shared_ptr<Communicator> communicator, const char* function,
                   std::vector<HcclSendRecvItem> items)
      : communicator_(std::move(communicator)), function_(function), items_(std::move(items)) {}

  const char* name() const override { return function_; }

  std::string describe() const override {
    std::string list;
    for (const auto& item : items_) {
      list += text(list.empty() ? "" : ", ", amount(item), sends(item) ? " to " : " from ",
                   item.remoteRank);
    }
    return text(function_, '(', list, ')');
  }

  // Each transfer starts as soon as its peer is ready, independently of the others.
  void run() override {
    Links& links = *communicator_->links;
    Exchange exchange(links, text(describe(), " of communicator ", communicator_->name),
                      communicator_->timeout);
    count_operation(exchange);
    std::vector<HcclSendRecvItem> waiting;
    std::vector<Mailbox> boxes;
    for (const auto& item : items_) {
      if (item.remoteRank == links.rank()) continue;
      links.post({item.remoteRank, sends(item) ? Channel::kSend : Channel::kReceive}, amount(item));
      waiting.push_back(item);
      boxes.push_back({item.remoteRank, sends(item) ? Channel::kReceive : Channel::kSend});
    }
    copy_own(exchange);
    while (!boxes.empty()) {
      const auto [position, theirs] = exchange.receive(boxes);
      const HcclSendRecvItem item = waiting[position];
      waiting.erase(waiting.begin() + static_cast<ptrdiff_t>(position));
      boxes.erase(boxes.begin() + static_cast<ptrdiff_t>(position));
      check_amount(exchange, item, theirs);
      exchange.start(sends(item) ? Direction::kSend : Direction::kReceive, item.remoteRank,
                     Lane::kPointToPoint, bytes(exchange, item));
    }
    exchange.finish();
  }

 private:
  static std::string amount(const HcclSendRecvItem& item) {
    return hccl::describe(item.count, item.dataType);
  }

  static std::span<char> bytes(Exchange& exchange, const HcclSendRecvItem& item) {
    return bytes_of(exchange, {item.buf, item.count}, item.dataType, !sends(item));
  }

  static void check_amount(Exchange& exchange, const HcclSendRecvItem& item,
                           const std::string& theirs) {
    if (theirs == amount(item)) return;
    exchange.abort(HCCL_E_PARA, text("rank ", exchange.links().name(item.remoteRank),
                                     sends(item) ? " expects " : " sends ", theirs));
  }

  void copy_own(Exchange& exchange) const {
    std::vector<HcclSendRecvItem> sent;
    std::vector<HcclSendRecvItem> received;
    for (const auto& item : items_) {
      if (item.remoteRank == exchange.links().rank())
        (sends(item) ? sent : received).push_back(item);
    }
    if (sent.size() != received.size())
      exchange.abort(HCCL_E_PARA, "its sends to itself and its receives do not pair up");
    for (size_t i = 0; i < sent.size(); ++i) {
      check_amount(exchange, sent[i], amount(received[i]));
      copy(bytes(exchange, sent[i]), bytes(exchange, received[i]));
    }
  }

  std::shared_ptr<Communicator> communicator_;
  const char* function_;
  std::vector<HcclSendRecvItem> items_;
};

void check_buffer(const void* address, uint64_t count, HcclDataType type) {
  if (count >= uint64_t{1} << 35) fail(HCCL_E_PARA, "the count ", count, " is too large");
  if (count > 0 && address == nullptr) fail(HCCL_E_PTR, "a buffer is null");
  if (reinterpret_cast<uintptr_t>(address) % size_of(type) != 0)
    fail(HCCL_E_PARA, "the buffer at ", address, " is not aligned to its elements");
}

void enqueue(const Communicator& communicator, Task* task, aclrtStream stream) {
  std::unique_ptr<Task, void (*)(Task*)> owned(task, [](Task* own) { own->release(); });
  if (stream == nullptr) fail(HCCL_E_PTR, "stream is null");
  if (int32_t device = -1;
      ::aclrtGetDevice(&device) != ACL_SUCCESS || device != communicator.device)
    fail(HCCL_E_RUNTIME, "the communicator belongs to device ", communicator.device);
  if (npuEmuSubmit(stream, task) != ACL_SUCCESS) throw BareStatus(HCCL_E_RUNTIME);
  std::ignore = owned.release();
}

}  // namespace

void count_operation(Exchange& exchange) {
  static std::atomic<uint64_t> calls = 0;
  const uint64_t call = ++calls;
  for (const InjectedFault& fault : npuEmuSettings()->faults) {
    if (fault.kind == InjectedFault::kLink && fault.applies_to(call))
      exchange.abort(HCCL_E_NETWORK, "its link is lost: NPU_EMU_FAULT asked for that");
  }
}

void submit(const std::shared_ptr<Communicator>& communicator, Collective collective,
            aclrtStream stream) {
  check_type(collective.type, collective.reduction);
  for (const auto* slices : {&collective.sent, &collective.received}) {
    for (const Slice& slice : *slices) check_buffer(slice.address, slice.count, collective.type);
  }
  if (collective.reduction) collective.arguments += text(", ", name_of(*collective.reduction));
  enqueue(*communicator, new CollectiveTask(communicator, std::move(collective)), stream);
}

void submit(const std::shared_ptr<Communicator>& communicator, const char* function,
            std::vector<HcclSendRecvItem> items, aclrtStream stream) {
  const Chip& chip = npuEmuSettings()->chip;
  if (chip.family == Family::k310P) fail(HCCL_E_NOT_SUPPORT, chip.name, " has no ", function);
  for (const auto& item : items) {
    check_type(item.dataType, {});
    check_buffer(item.buf, item.count, item.dataType);
    if (item.remoteRank >= communicator->links->size())
      fail(HCCL_E_PARA, "the communicator has no rank ", item.remoteRank);
  }
  std::erase_if(items, [](const auto& item) { return item.count == 0; });
  enqueue(*communicator, new PointToPointTask(communicator, function, std::move(items)), stream);
}

}  // namespace emu::hccl
