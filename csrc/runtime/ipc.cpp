#include "csrc/runtime/ipc.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <iterator>
#include <random>
#include <sstream>

#include "csrc/runtime/allocator.h"
#include "csrc/runtime/device_cache.h"
#include "csrc/runtime/errors.h"

namespace npu {
namespace {

// A handle is text: the version, the address in the owner, and then either "key" and CANN's key, or
// "pages", their size and their shareable handles.
constexpr int kHandleVersion = 1;
constexpr std::string_view kLedgerPrefix = "/torch_npu_loans_v1_";

struct Ledger {
  std::mutex mutex;
  std::string name;
  int file = -1;
  uint64_t next_number = 0;
  std::map<uint64_t, Block*> open_loans;
};

Ledger& ledger = *new Ledger;

void open_ledger() {
  if (ledger.file >= 0) return;
  static const pid_t owner = getpid();
  ledger.name = c10::str(kLedgerPrefix, owner, "_", std::random_device()());
  ledger.file = shm_open(ledger.name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  TORCH_CHECK(ledger.file >= 0, "Cannot share an NPU tensor: creating /dev/shm", ledger.name,
              " failed: ", std::strerror(errno));
  std::atexit([] {
    if (getpid() == owner) shm_unlink(ledger.name.c_str());
  });
}

// Returns where the named memory starts.
char* describe(Segment& segment, const Block& block, std::ostream& handle) {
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

// CANN lets a process import each thing only once at a time, so imports are counted.
template <class Key, class Value>
class Imports {
 public:
  std::shared_ptr<Value> get(const Key& key, const auto& open) {
    const std::lock_guard lock(mutex_);
    auto found = entries_.find(key);
    if (found == entries_.end()) found = entries_.emplace(key, Entry{open()}).first;
    ++found->second.uses;
    return {found->second.value.get(), [this, key](Value*) {
              const std::lock_guard lock(mutex_);
              if (--entries_.at(key).uses == 0) entries_.erase(key);
            }};
  }

 private:
  struct Entry {
    std::shared_ptr<Value> value;
    int uses = 0;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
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

std::shared_ptr<char> import_memory(const Loan& loan, const Device& device) {
  std::istringstream handle(loan.handle);
  int version = 0;
  uintptr_t address = 0;
  std::string kind;
  handle >> version >> address >> kind;
  TORCH_CHECK(version == kHandleVersion && handle.get() == ' ',
              "The handle of the shared tensor is damaged, or from another release of torch_npu.");
  if (const std::lock_guard lock(ledger.mutex); loan.ledger == ledger.name) {
    const auto open = ledger.open_loans.find(loan.number);
    TORCH_CHECK(open != ledger.open_loans.end(), "The shared tensor has already been released.");
    TORCH_CHECK(&open->second->pool->stream.device() == &device,
                "In the process that shared it, a tensor stays on its own device.");
    return {std::shared_ptr<void>(), std::bit_cast<char*>(address)};
  }
  device.bind();
  if (kind == "pages") return import_pages(handle, device);
  return import_segment({std::istreambuf_iterator<char>(handle), {}});
}

// The ledger is gone if its owner is.
void return_loan(const std::string& name, uint64_t number) {
  if (!name.starts_with(kLedgerPrefix)) return;
  const int file = shm_open(name.c_str(), O_RDWR, 0);
  if (file < 0) return;
  if (pwrite(file, "\1", 1, static_cast<off_t>(number)) != 1)
    warn(c10::str("A shared tensor could not be returned to its owner: ", std::strerror(errno)));
  close(file);
}

}  // namespace

Loan lend(const c10::DataPtr& data) {
  Block* block = block_of(data);
  TORCH_CHECK(block != nullptr,
              "This tensor cannot be sent to another process, because its memory ",
              "is not this process's allocator's: it may itself have been received. Send a clone.");
  Stream::current(data.device().index()).synchronize("Sending a tensor to another process");
  log::write(log::kShmem, log::kInfo, "lending ", block->size, " bytes to another process");
  collect_loans();
  const std::lock_guard lock(ledger.mutex);
  open_ledger();
  std::ostringstream handle;
  handle << kHandleVersion << ' ';
  const char* start = nullptr;
  cache_of(block).hold(block, [&](Segment& segment) { start = describe(segment, *block, handle); });
  ledger.open_loans[ledger.next_number] = block;
  return {handle.str(), static_cast<size_t>(block->address - start), ledger.name,
          ledger.next_number++};
}

c10::DataPtr borrow(const Loan& loan, Device& device) {
  auto memory = import_memory(loan, device);
  log::write(log::kShmem, log::kInfo,
             "borrowing another process's memory on npu:", +device.index());
  char* address = memory.get() + loan.offset;
  // The import must be closed before the owner hears of it.
  auto release = [memory = std::move(memory), ledger = loan.ledger,
                  number = loan.number]() mutable {
    memory.reset();
    return_loan(ledger, number);
  };
  return c10::InefficientStdFunctionContext::makeDataPtr(
      address,
      [&device, release = std::move(release)](void*) mutable {
        device.release_when_idle(std::move(release));
      },
      {kNpu, device.index()});
}

size_t collect_loans() {
  const std::lock_guard lock(ledger.mutex);
  if (ledger.open_loans.empty()) return 0;
  const uint64_t first = ledger.open_loans.begin()->first;
  std::string returned(ledger.next_number - first, '\0');
  if (pread(ledger.file, returned.data(), returned.size(), static_cast<off_t>(first)) <= 0)
    return 0;
  return std::erase_if(ledger.open_loans, [&](const auto& loan) {
    if (returned[loan.first - first] == 0) return false;
    cache_of(loan.second).let_go(loan.second);
    return true;
  });
}

}  // namespace npu
