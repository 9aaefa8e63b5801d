// Exports and imports IPC handles, and counts references across processes. See Note [Loans].
#include "csrc/memory/ipc.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include <bit>
#include <cstring>
#include <iterator>
#include <random>
#include <sstream>

#include "csrc/core/errors.h"
#include "csrc/memory/allocator.h"
#include "csrc/memory/device_cache.h"

namespace npu {
namespace {

// A handle is text: the version, whether it is for a single use, the address in the owner, and then
// either "key" and CANN's key, or "pages", their size and their shareable handles.
constexpr int kHandleVersion = 2;

// A loan's number is its entry's generation in the upper half, and its position in the lower.
struct alignas(8) Entry {
  uint32_t generation;  // changes when the owner reclaims the block
  uint16_t unopened;    // messages that nobody has received yet
  uint16_t borrowers;
};
static_assert(std::atomic<Entry>::is_always_lock_free);

// The table is a System V shared memory segment that is marked for removal from the start. Linux
// still lets other processes attach it, and frees it after its last user, even if they crash.
struct RefCountTable {
  uint64_t token;  // random, since the ids of segments are reused
  std::array<std::atomic<Entry>, size_t{1} << 20> entries;

  std::atomic<Entry>& entry(uint64_t number) { return entries.at(static_cast<uint32_t>(number)); }
};

struct OpenLoan {
  Block* block;
  bool single_use;
};

struct Lender {
  std::mutex mutex;
  std::shared_ptr<RefCountTable> ledger;
  std::string ledger_name;
  uint32_t entries_used = 0;
  std::vector<uint32_t> spare_entries;
  std::map<uint32_t, OpenLoan> open_loans;
  std::map<Block*, uint32_t> reusable_loans;  // so that resending a tensor adds no entry
};

Lender& lender = *new Lender;

std::shared_ptr<RefCountTable> attach(int segment) {
  void* address = shmat(segment, nullptr, 0);
  if (std::bit_cast<intptr_t>(address) == -1) return nullptr;
  return {static_cast<RefCountTable*>(address), shmdt};
}

void open_ledger() {
  if (lender.ledger) return;
  const int segment = shmget(IPC_PRIVATE, sizeof(RefCountTable), IPC_CREAT | SHM_NORESERVE | 0600);
  if (segment >= 0) lender.ledger = attach(segment);
  const int error = errno;
  shmctl(segment, IPC_RMID, nullptr);
  TORCH_CHECK(lender.ledger, "Cannot share an NPU tensor: making a System V shared memory ",
              "segment failed: ", std::strerror(error));
  madvise(lender.ledger.get(), sizeof(RefCountTable), MADV_DONTFORK);
  std::random_device random;
  lender.ledger->token = std::uniform_int_distribution<uint64_t>()(random);
  lender.ledger_name = c10::str(segment, ' ', lender.ledger->token);
}

// Applies the change atomically, unless it returns false.
bool update(std::atomic<Entry>& entry, c10::function_ref<bool(Entry&)> change) {
  for (Entry before = entry.load();;) {
    Entry after = before;
    if (!change(after)) return false;
    if (entry.compare_exchange_weak(before, after)) return true;
  }
}

uint32_t unused_entry() {
  if (lender.spare_entries.empty()) {
    TORCH_CHECK(lender.entries_used < lender.ledger->entries.size(),
                "Cannot share an NPU tensor: ", lender.entries_used,
                " that were sent earlier have not been released.");
    return lender.entries_used++;
  }
  const uint32_t position = lender.spare_entries.back();
  lender.spare_entries.pop_back();
  return position;
}

// Writes the handle of the block's memory, and returns the address at which that memory starts.
char* write_handle(Segment& segment, const Block& block, std::ostream& handle) {
  if (const VirtualRange* range = segment.range.get()) {
    const auto [first, end] = range->pages_touching(block.address, block.size);
    handle << reinterpret_cast<uintptr_t>(range->address_of(first)) << " pages "
           << range->page_bytes();
    for (size_t page = first; page < end; ++page) handle << ' ' << range->at(page)->shareable();
    return range->address_of(first);
  }
  if (segment.export_key.empty()) {
    std::string key(ACL_IPC_HANDLE_SIZE, '\0');
    call(needed(cann::aclrtIpcMemGetExportKey), segment.address, segment.size, key.data(),
         key.size(), ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION);
    segment.export_key = key;
  }
  handle << reinterpret_cast<uintptr_t>(segment.address) << " key " << segment.export_key;
  return segment.address;
}

// CANN does not let a process import the same handle twice, so imports are reference-counted.
template <class Key, class Value>
class Imports {
 public:
  std::shared_ptr<Value> get(const Key& key, const auto& open) {
    const std::lock_guard lock(mutex_);
    auto found = entries_.find(key);
    if (found == entries_.end()) found = entries_.emplace(key, Import{open()}).first;
    ++found->second.uses;
    return {found->second.value.get(), [this, key](Value*) {
              const std::lock_guard lock(mutex_);
              if (--entries_.at(key).uses == 0) entries_.erase(key);
            }};
  }

 private:
  struct Import {
    std::shared_ptr<Value> value;
    int uses = 0;
  };

  std::mutex mutex_;
  std::map<Key, Import> entries_;
};

std::shared_ptr<char> import_segment(const std::string& key) {
  static auto& segments = *new Imports<std::string, char>;
  return segments.get(key, [&] {
    void* address = nullptr;
    call(needed(cann::aclrtIpcMemImportByKey), &address, key.c_str(),
         ACL_RT_IPC_MEM_IMPORT_FLAG_ENABLE_PEER_ACCESS);
    return std::shared_ptr<char>(static_cast<char*>(address), [key](char*) {
      if (is_alive()) warn_on_failure([&] { call(cann::aclrtIpcMemClose, key.c_str()); });
    });
  });
}

std::shared_ptr<char> import_pages(std::istream& handle, const Device& device) {
  static auto& pages = *new Imports<uint64_t, PhysicalPage>;
  size_t bytes = 0;
  handle >> bytes;
  const std::vector<uint64_t> names(std::istream_iterator<uint64_t>(handle), {});
  const auto range = std::make_shared<VirtualRange>(names.size(), bytes);
  for (size_t page = 0; page < names.size(); ++page) {
    range->map(page, pages.get(names[page], [&] {
      aclrtDrvMemHandle memory = nullptr;
      call(needed(cann::aclrtMemImportFromShareableHandle), names[page], device.index(), &memory);
      return std::make_shared<PhysicalPage>(memory, bytes);
    }));
  }
  return {range, range->start()};
}

std::shared_ptr<char> import_memory(const Loan& loan, std::istream& handle, const Device& device) {
  uintptr_t address = 0;
  std::string kind;
  handle >> address >> kind;
  TORCH_CHECK(handle.get() == ' ', "The handle of the shared tensor is damaged.");
  if (const std::lock_guard lock(lender.mutex); loan.ledger == lender.ledger_name) {
    const Block* block = lender.open_loans.at(static_cast<uint32_t>(loan.number)).block;
    TORCH_CHECK(&block->pool->stream.device() == &device,
                "In the process that shared it, a tensor stays on its own device.");
    return {std::shared_ptr<void>(), std::bit_cast<char*>(address)};
  }
  device.bind();
  if (kind == "pages") return import_pages(handle, device);
  return import_segment({std::istreambuf_iterator<char>(handle), {}});
}

std::shared_ptr<RefCountTable> import_ledger(const std::string& name) {
  static auto& ledgers = *new Imports<std::string, RefCountTable>;
  return ledgers.get(name, [&] {
    int segment = -1;
    uint64_t token = 0;
    std::istringstream(name) >> segment >> token;
    auto ledger = attach(segment);
    TORCH_CHECK(ledger && ledger->token == token,
                "The process that shared this tensor has ended, or has another user or IPC "
                "namespace. A sender must outlive its receivers.");
    return ledger;
  });
}

// Adds a borrower. Returns whether it is the first to receive its message.
bool open_loan(std::atomic<Entry>& entry, uint32_t generation, bool single_use) {
  bool is_first = false;
  update(entry, [&](Entry& state) {
    is_first = state.generation == generation && state.unopened > 0;
    TORCH_CHECK(is_first || !single_use,
                "A shared tensor's message can be unpickled only once, and this one has already "
                "been. Send the tensor once for each receiver.");
    TORCH_CHECK(state.generation == generation,
                "The shared tensor has already been released. Its sender must keep it for as long "
                "as receivers rebuild it from the same handle.");
    TORCH_CHECK(state.borrowers < UINT16_MAX, "The shared tensor has too many receivers.");
    state.unopened -= is_first ? 1 : 0;
    ++state.borrowers;
    return true;
  });
  return is_first;
}

void return_loan(std::atomic<Entry>& entry, bool as_unopened) {
  update(entry, [&](Entry& state) {
    state.unopened += as_unopened ? 1 : 0;
    --state.borrowers;
    return true;
  });
}

bool owner_has_tensor(Block* block) {
  bool allocated = false;
  cache_of(block).hold(block, [&](Segment&) { allocated = block->allocated; });  // under its lock
  cache_of(block).release_hold(block);
  return allocated;
}

}  // namespace

Loan lend(const c10::DataPtr& data, bool single_use) {
  Block* block = block_of(data);
  TORCH_CHECK(block != nullptr,
              "This tensor cannot be sent to another process, because its memory ",
              "is not this process's allocator's: it may itself have been received. Send a clone.");
  Stream::current(data.device().index()).synchronize("Sending a tensor to another process");
  log::write(log::kShmem, log::kInfo, "lending ", block->size, " bytes to another process");
  collect_loans();
  const std::lock_guard lock(lender.mutex);
  open_ledger();
  const bool is_new = single_use || !lender.reusable_loans.contains(block);
  const uint32_t position = is_new ? unused_entry() : lender.reusable_loans.at(block);
  std::ostringstream handle;
  handle << kHandleVersion << ' ' << single_use << ' ';
  const char* start = nullptr;
  cache_of(block).hold(block,
                       [&](Segment& segment) { start = write_handle(segment, *block, handle); });
  if (!is_new) cache_of(block).release_hold(block);  // a loan holds its block once
  lender.open_loans[position] = {block, single_use};
  if (!single_use) lender.reusable_loans[block] = position;
  std::atomic<Entry>& entry = lender.ledger->entry(position);
  update(entry, [](Entry& state) { return ++state.unopened != 0; });
  return {handle.str(), static_cast<size_t>(block->address - start), lender.ledger_name,
          uint64_t{entry.load().generation} << 32 | position};
}

c10::DataPtr borrow(const Loan& loan, Device& device) {
  std::istringstream handle(loan.handle);
  int version = 0;
  bool single_use = false;
  handle >> version >> single_use;
  TORCH_CHECK(version == kHandleVersion && handle,
              "The handle of the shared tensor is damaged, or from another release of torch_npu.");
  auto ledger = import_ledger(loan.ledger);
  const bool is_first = open_loan(ledger->entry(loan.number), loan.number >> 32, single_use);
  std::shared_ptr<char> memory;
  try {
    memory = import_memory(loan, handle, device);
  } catch (...) {
    return_loan(ledger->entry(loan.number), /*as_unopened=*/is_first);
    throw;
  }
  log::write(log::kShmem, log::kInfo,
             "borrowing another process's memory on npu:", +device.index());
  char* address = memory.get() + loan.offset;
  // The import must be closed before the owner can see the reference count drop.
  auto release = [memory = std::move(memory), ledger = std::move(ledger),
                  number = loan.number]() mutable {
    memory.reset();
    return_loan(ledger->entry(number), /*as_unopened=*/false);
  };
  return c10::InefficientStdFunctionContext::makeDataPtr(
      address,
      [&device, release = std::move(release)](void*) mutable {
        device.release_when_idle(std::move(release));
      },
      {kNpu, device.index()});
}

size_t collect_loans() {
  if (!is_alive()) return 0;  // the table is not mapped in a forked child
  const std::lock_guard lock(lender.mutex);
  return std::erase_if(lender.open_loans, [&](const auto& item) {
    const OpenLoan& loan = item.second;
    const bool is_closed = update(lender.ledger->entry(item.first), [&](Entry& state) {
      ++state.generation;
      return state.unopened == 0 && state.borrowers == 0 &&
             (loan.single_use || !owner_has_tensor(loan.block));
    });
    if (!is_closed) return false;
    if (!loan.single_use) lender.reusable_loans.erase(loan.block);
    lender.spare_entries.push_back(item.first);
    cache_of(loan.block).release_hold(loan.block);
    return true;
  });
}

}  // namespace npu
