// Chooses a pool, retries after a cache miss, collects garbage and keeps the statistics.
#include "csrc/memory/device_cache.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "csrc/cann/overcommit.h"
#include "csrc/core/errors.h"
#include "csrc/stream/capture.h"

namespace npu {
namespace {

using c10::CachingAllocator::format_size;
using c10::CachingAllocator::Stat;

constexpr size_t kLazyEvents = 512;

// Never freed, since tensors may outlive every static destructor.
auto& caches = *new std::array<DeviceCache, kMaxDevices>;

// On chips before the 950, a kernel may access up to 32 bytes past the end of its operand.
size_t block_size_for(size_t bytes, const AllocatorSettings& settings) {
  static const size_t padding = chip().is_950 ? 0 : 32;
  const size_t size = std::min(bytes, SIZE_MAX / 4) + padding;
  size_t step = BlockPool::kAlignment;
  if (!settings.divisions.empty()) {
    const size_t divisions = std::prev(settings.divisions.upper_bound(size))->second;
    if (divisions > 1) step = std::max(step, std::bit_floor(size) / divisions);
  }
  return (size + step - 1) & ~(step - 1);
}

}  // namespace

DeviceCache& device_cache(DeviceIndex device) {
  if (Device::if_open(device) == nullptr) check_device_index(device);
  return caches[device];
}

DeviceCache& cache_of(const Block* block) { return caches[block->pool->stream.device().index()]; }

Block* DeviceCache::allocate(size_t bytes, Stream stream) {
  const AllocatorSettings& settings = allocator_settings();
  const size_t size = block_size_for(bytes, settings);
  Traceback traceback = history_.traceback(Tracebacks::kState);
  Lock lock(mutex_);
  if (pending_.size() > (settings.lazy_reclaim ? kLazyEvents : 0)) retire_completed();
  const Request request{block_pool_in(pool_for(stream, settings), size, stream, settings), size,
                        settings, traceback};
  Block* block = take_cached(request);
  if (block == nullptr) block = take_after_miss(request, lock);

  const BlockPool& pool = *block->pool;
  block->allocated = true;
  block->requested = bytes;
  block->oversize = block->size >= settings.max_split;
  if (block->oversize) stats_.oversize_allocations.increase(1);
  pool.increase(stats_.allocation, 1);
  pool.increase(stats_.allocated_bytes, block->size);
  pool.increase(stats_.active, 1);
  pool.increase(stats_.active_bytes, block->size);
  pool.increase(stats_.requested_bytes, bytes);
  history_.add(TraceEntry::kAllocate, pool, block->address, bytes, traceback);
  block->traceback = std::move(traceback);
  report_to_profiler(*block, 1);
  return block;
}

MemoryPool& DeviceCache::pool_for(Stream stream, const AllocatorSettings& settings) {
  if (device_ == nullptr) [[unlikely]] {
    device_ = &stream.device();
    ordinary_.caches = settings.caches && !ordinary_.options.allocator;
  }
  for (const auto& [thread, pool] : std::views::reverse(routes_)) {
    if (thread == std::this_thread::get_id()) return *pool;
  }
  if (stream.state().is_updating) return private_pool(stream.state().update_pool);
  const Capture* capture = stream.capture();
  return capture != nullptr ? private_pool(capture->pool()) : ordinary_;
}

BlockPool& DeviceCache::block_pool_in(MemoryPool& pool, size_t size, Stream stream,
                                      const AllocatorSettings& settings) {
  const bool splits = pool.caches && !pool.options.no_split;
  const BlockPool::Kind kind{size <= BlockPool::kLargestSmall,
                             settings.expandable && splits && !pool.options.allocator, splits};
  const size_t index = 4 * stream.id() + (kind.expandable ? 2 : 0) + (kind.small ? 0 : 1);
  auto& pools = pool.block_pools;
  if (index >= pools.size() || !pools[index]) [[unlikely]] {
    pools.resize(std::max(pools.size(), index + 1));
    pools[index] = std::make_unique<BlockPool>(pool, stream, kind, stats_);
  }
  return *pools[index];
}

// Having to map a page counts as a miss.
Block* DeviceCache::take_cached(const Request& request) {
  Block* block = request.pool.take(request.size, request.settings);
  if (block == nullptr || block->is_mapped()) return block;
  request.pool.release(block);
  return nullptr;
}

Block* DeviceCache::take_fresh(const Request& request, Lock& lock) {
  Block* block = request.pool.take(request.size, request.settings);
  if (block == nullptr) block = reserved_.take_from_new_segment(request, lock);
  if (block == nullptr || !request.pool.kind.expandable) return block;
  auto undo = c10::make_scope_exit([&] { request.pool.release(block); });
  if (!reserved_.map_pages(*block, request)) return nullptr;
  undo.release();
  return block;
}

Block* DeviceCache::take_after_miss(const Request& request, Lock& lock) {
  const AllocatorSettings& settings = request.settings;
  if (settings.lazy_reclaim && pending_.size() > 0) {
    retire_completed();
    if (Block* block = take_cached(request)) return block;
  }
  const bool may_wait = !device_->is_capturing();
  if (may_wait && settings.garbage_threshold > 0) collect_garbage(request, lock);
  if (Block* block = take_fresh(request, lock)) return block;
  if (Block* block = take_from_use_on_oom_pools(request)) return block;
  if (settings.rejects_early && !reserved_.has_room_for(request.size, request)) {
    ++stats_.num_oom_rejections;
    throw_out_of_memory(request);
  }
  if (may_wait) {
    ++stats_.num_alloc_retries;
    release(lock, frees_);
    if (Block* block = take_fresh(request, lock)) return block;
  }
  // Near the limit, the rounding of a new segment's size must not be what causes the failure.
  Request exact = request;
  exact.exact_size = true;
  Block* block =
      request.pool.kind.small || request.pool.kind.expandable ? nullptr : take_fresh(exact, lock);
  if (block == nullptr) throw_out_of_memory(request);
  return block;
}

Block* DeviceCache::take_from_use_on_oom_pools(const Request& request) {
  if (request.pool.owner.is_private()) return nullptr;
  for (auto& [id, pool] : private_pools_) {
    if (!pool.options.use_on_oom || pool.users == 0) continue;
    BlockPool& lender = block_pool_in(pool, request.size, request.pool.stream, request.settings);
    if (Block* block = take_cached({lender, request.size, request.settings, request.traceback}))
      return block;
  }
  return nullptr;
}

// Releases the blocks that have been free the longest, until the cache is below the threshold.
void DeviceCache::collect_garbage(const Request& request, Lock& lock) {
  const double threshold = request.settings.garbage_threshold *
                           static_cast<double>(reserved_.limit(*device_, request.settings));
  int64_t excess = stats_.reserved_bytes[0].current - static_cast<int64_t>(threshold);
  if (excess <= 0) return;
  std::map<uint64_t, int64_t> bytes_by_age;
  ordinary_.for_each_block_pool([&](BlockPool& pool) {
    for (const Block* block : pool.free_blocks()) {
      if (const size_t bytes = ReservedMemory::releasable_bytes(*block))
        bytes_by_age[block->freed_at] += static_cast<int64_t>(bytes);
    }
  });
  if (bytes_by_age.empty()) return;
  auto last = bytes_by_age.begin();
  while ((excess -= last->second) > 0 && std::next(last) != bytes_by_age.end()) ++last;
  release(lock, last->first);
}

void DeviceCache::free(Block* block) {
  const Traceback traceback = history_.traceback(Tracebacks::kAll);
  const std::lock_guard lock(mutex_);
  const BlockPool& pool = *block->pool;
  block->allocated = false;
  block->freed_at = ++frees_;
  if (block->oversize) stats_.oversize_allocations.decrease(1);
  pool.decrease(stats_.allocation, 1);
  pool.decrease(stats_.allocated_bytes, block->size);
  history_.add(TraceEntry::kFreeRequested, pool, block->address, block->requested,
               traceback ? traceback : block->traceback);
  report_to_profiler(*block, -1);

  const bool caches = pool.owner.caches;
  if (!caches) block->other_streams.push_back(pool.stream);
  if (block->other_streams.empty()) {
    if (block->holds == 0) retire(block);
    return;
  }
  block->holds += static_cast<int>(block->other_streams.size());
  for (const Stream stream : std::exchange(block->other_streams, {})) pending_.add(block, stream);
  if (!caches) retire_completed();
}

void DeviceCache::record_stream(Block* block, Stream stream) {
  const std::lock_guard lock(mutex_);
  auto& streams = block->other_streams;
  if (stream != block->pool->stream && std::ranges::find(streams, stream) == streams.end()) {
    streams.push_back(stream);
  }
}

void DeviceCache::erase_stream(Block* block, Stream stream) {
  const std::lock_guard lock(mutex_);
  auto& streams = block->other_streams;
  streams.erase(std::remove(streams.begin(), streams.end(), stream), streams.end());
}

void DeviceCache::hold(Block* block, c10::function_ref<void(Segment&)> inspect) {
  const std::lock_guard lock(mutex_);
  inspect(*block->segment);
  ++block->holds;
}

void DeviceCache::release_hold(Block* block) {
  const std::lock_guard lock(mutex_);
  drop_hold(block);
}

void DeviceCache::drop_hold(Block* block) {
  if (--block->holds == 0 && !block->allocated) retire(block);
}

void DeviceCache::retire(Block* block) {
  BlockPool& pool = *block->pool;
  pool.decrease(stats_.active, 1);
  pool.decrease(stats_.active_bytes, block->size);
  pool.decrease(stats_.requested_bytes, block->requested);
  history_.add(TraceEntry::kFreeCompleted, pool, block->address, block->requested,
               block->traceback);
  block->traceback = nullptr;
  pool.release(block);
  if (!pool.owner.caches) reserved_.release(block);  // no stream uses it any more
}

void DeviceCache::retire_completed() {
  pending_.collect([this](Block* block) { drop_hold(block); });
}

void DeviceCache::release_cached(c10::MempoolId_t only, bool keep_pages) {
  Lock lock(mutex_);
  if (device_ != nullptr) release(lock, frees_, only, keep_pages);
}

void DeviceCache::release(Lock& lock, uint64_t freed_until, c10::MempoolId_t only,
                          bool keep_pages) {
  retire_completed();  // also records the events that a capture delayed
  std::vector<Device*> devices = pending_.devices();
  if (std::ranges::count(devices, device_) == 0) devices.push_back(device_);
  lock.unlock();
  for (Device* device : devices) device->wait_until_idle("Emptying the memory cache");
  lock.lock();
  ++stats_.num_sync_all_streams;
  retire_completed();

  for_each_pool([&](MemoryPool& pool) {
    if (!pool.can_shrink() || (only != c10::MempoolId_t() && only != pool.id)) return;
    pool.for_each_block_pool([&](BlockPool& blocks) {
      for (Block* block : blocks.free_blocks()) {
        if (block->freed_at <= freed_until) reserved_.release(block, keep_pages);
      }
    });
  });
  if (!keep_pages) reserved_.free_spare_pages();
  std::erase_if(private_pools_, [&](const auto& item) {
    bool is_gone = item.second.users == 0;
    item.second.for_each_block_pool(
        [&](const BlockPool& blocks) { is_gone &= blocks.segments().empty(); });
    if (is_gone) stats_.reserved_bytes_by_private_pools.erase(item.first);
    return is_gone;
  });
}

void DeviceCache::for_each_pool(c10::function_ref<void(MemoryPool&)> visit) {
  visit(ordinary_);
  for (auto& [id, pool] : private_pools_) visit(pool);
}

MemoryPool& DeviceCache::private_pool(c10::MempoolId_t id) {
  const auto found = private_pools_.find(id);
  TORCH_CHECK(found != private_pools_.end() && found->second.users > 0, "The memory pool (",
              id.first, ", ", id.second, ") is not in use on this device.");
  return found->second;
}

void DeviceCache::retain_pool(c10::MempoolId_t id, PoolOptions options) {
  TORCH_CHECK_VALUE(id != c10::MempoolId_t(), "(0, 0) is not the id of a memory pool.");
  const std::lock_guard lock(mutex_);
  if (!options.allocator) options.allocator = ordinary_.options.allocator;
  ++private_pools_.try_emplace(id, MemoryPool{id, std::move(options)}).first->second.users;
}

void DeviceCache::release_pool(c10::MempoolId_t id) {
  const std::lock_guard lock(mutex_);
  --private_pool(id).users;
}

int DeviceCache::pool_users(c10::MempoolId_t id) {
  const std::lock_guard lock(mutex_);
  return private_pools_.contains(id) ? private_pools_[id].users : 0;
}

void DeviceCache::begin_allocate_to_pool(c10::MempoolId_t id) {
  const std::lock_guard lock(mutex_);
  MemoryPool& pool = private_pool(id);
  ++pool.users;
  routes_.emplace_back(std::this_thread::get_id(), &pool);
}

void DeviceCache::end_allocate_to_pool(c10::MempoolId_t id) {
  const std::lock_guard lock(mutex_);
  MemoryPool& pool = private_pool(id);
  const auto route =
      std::find(routes_.rbegin(), routes_.rend(), std::pair(std::this_thread::get_id(), &pool));
  TORCH_CHECK(route != routes_.rend(), "This thread is not allocating from that memory pool.");
  routes_.erase(std::next(route).base());
  --pool.users;
}

bool DeviceCache::was_used() {
  const std::lock_guard lock(mutex_);
  return device_ != nullptr;
}

void DeviceCache::replace_allocator(std::shared_ptr<const CustomAllocator> allocator) {
  const std::lock_guard lock(mutex_);
  ordinary_.options.allocator = std::move(allocator);
}

void DeviceCache::report_to_profiler(const Block& block, int64_t sign) const {
  log::write(log::kMemory, log::kDebug, sign > 0 ? "allocated " : "freed ", block.size,
             " bytes at ", static_cast<const void*>(block.address));
  c10::reportMemoryUsageToProfiler(block.address, sign * static_cast<int64_t>(block.size),
                                   stats_.allocated_bytes[0].current,
                                   stats_.reserved_bytes[0].current, {kNpu, device_->index()});
}

void DeviceCache::throw_out_of_memory(const Request& request) {
  ++stats_.num_ooms;
  log::write(log::kMemory, log::kError, "npu:", +device_->index(), " cannot allocate ",
             request.size, " bytes");
  const auto [free, total] = device_->free_and_total_memory();
  const int64_t allocated = stats_.allocated_bytes[0].current;
  const int64_t unused = stats_.reserved_bytes[0].current - allocated;
  history_.add(TraceEntry::kOutOfMemory, request.pool, std::bit_cast<void*>(free), request.size,
               request.traceback);
  c10::reportOutOfMemoryToProfiler(static_cast<int64_t>(request.size), allocated,
                                   allocated + unused, {kNpu, device_->index()});
  int64_t in_pools = 0;
  for (const auto& [id, bytes] : stats_.reserved_bytes_by_private_pools)
    in_pools += bytes[0].current;
  const bool limited = reserved_.fraction(request.settings) < 1;
  const bool fragmented =
      !request.settings.expandable && unused - in_pools >= static_cast<int64_t>(request.size);
  TORCH_CHECK_WITH(
      OutOfMemoryError, false, "NPU out of memory. Tried to allocate ", format_size(request.size),
      ". NPU ", +device_->index(), " has a total capacity of ", format_size(total), " of which ",
      format_size(free), " is free",
      limited ? ", and set_per_process_memory_fraction allows " +
                    format_size(reserved_.limit(*device_, request.settings))
              : "",
      ". Tensors take ", format_size(allocated), ", and ", format_size(unused),
      " is reserved by PyTorch but unallocated. ",
      in_pools > 0 ? "Graphs and memory pools hold " + format_size(in_pools) + ". " : "",
      device_->is_capturing() ? "Cached memory cannot be released during a capture. " : "",
      fragmented ? "PYTORCH_NPU_ALLOC_CONF=expandable_segments:True avoids such fragmentation. "
                 : "",
      "Reduce the batch size or free tensors that are no longer needed",
      cann::is_emulated() ? ", or emulate a larger device with NPU_EMU_MEMORY." : ".",
      error_code(Cause::kMemory));
}

compat::DeviceStats DeviceCache::stats() {
  const size_t max_split = allocator_settings().max_split;
  const std::lock_guard lock(mutex_);
  auto copy = stats_;
  copy.max_split_size = static_cast<int64_t>(max_split);  // -1 for no limit
  return copy;
}

void DeviceCache::for_each_stat(void (Stat::*reset)()) {
  for (auto* stats : {&stats_.allocation, &stats_.segment, &stats_.active, &stats_.inactive_split,
                      &stats_.allocated_bytes, &stats_.reserved_bytes, &stats_.active_bytes,
                      &stats_.inactive_split_bytes, &stats_.requested_bytes}) {
    for (Stat& stat : *stats) (stat.*reset)();
  }
  for (auto& [id, stats] : stats_.reserved_bytes_by_private_pools) {
    for (Stat& stat : stats) (stat.*reset)();
  }
  (stats_.oversize_allocations.*reset)();
  (stats_.oversize_segments.*reset)();
}

void DeviceCache::reset_peak_stats() {
  const std::lock_guard lock(mutex_);
  for_each_stat(&Stat::reset_peak);
}

void DeviceCache::reset_accumulated_stats() {
  const std::lock_guard lock(mutex_);
  for_each_stat(&Stat::reset_accumulated);
  stats_.num_alloc_retries = stats_.num_ooms = stats_.num_oom_rejections = 0;
  stats_.num_sync_all_streams = stats_.num_device_alloc = stats_.num_device_free = 0;
}

double DeviceCache::fraction() {
  const std::lock_guard lock(mutex_);
  return reserved_.fraction(allocator_settings());
}

void DeviceCache::set_fraction(double fraction) {
  TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, "Invalid fraction value: ", fraction,
                    ". Allowed range: 0~1");
  const std::lock_guard lock(mutex_);
  reserved_.chosen_fraction = fraction;
}

bool DeviceCache::overcommit() {
  const std::lock_guard lock(mutex_);
  if (device_ != nullptr) reserved_.overcommit_bytes = cann::overcommit(device_->index());
  return reserved_.overcommit_bytes > 0;
}

bool DeviceCache::is_overcommitted() {
  const std::lock_guard lock(mutex_);
  return reserved_.overcommit_bytes > 0;
}

void DeviceCache::configure_history(const HistoryOptions& options, bool clear) {
  const std::lock_guard lock(mutex_);
  history_.configure(options, clear);
}

MemorySnapshot DeviceCache::snapshot(c10::MempoolId_t only) {
  const std::lock_guard lock(mutex_);
  MemorySnapshot snapshot{{}, history_.entries()};
  for_each_pool([&](MemoryPool& pool) {
    if (only != c10::MempoolId_t() && only != pool.id) return;
    pool.for_each_block_pool(
        [&](BlockPool& blocks) { describe_segments(blocks, snapshot.segments); });
  });
  std::ranges::sort(snapshot.segments, {}, &SegmentInfo::address);
  return snapshot;
}

}  // namespace npu
