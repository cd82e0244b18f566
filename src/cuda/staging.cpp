#include "cuda/staging.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <optional>
#include <thread>

namespace rankmeter::detail::cuda {
namespace {

/// Where the first gap of that size begins, among the ranges lent from `capacity` bytes.
std::optional<std::size_t> first_fit(const std::map<std::size_t, std::size_t>& lent,
                                     std::size_t capacity, std::size_t bytes) {
  std::size_t gap = 0;
  for (const auto& [begin, end] : lent) {
    if (begin - gap >= bytes) return gap;
    gap = end;
  }
  return capacity - gap >= bytes ? std::optional(gap) : std::nullopt;
}

}  // namespace

Staging::Staging(const Context& context, std::size_t arena_bytes)
    : context_(context), arena_bytes_(arena_bytes) {
  reserve(arena_bytes);
}

Staging::~Staging() {
  auto arenas = std::make_shared<decltype(arenas_)>(std::move(arenas_));
  auto returned = std::make_shared<decltype(returned_)>(std::move(returned_));
  context_.run_or_abandon([arenas, returned] {
    for (const Range& range : *returned) cudaEventSynchronize(range.end.get());
    returned->clear();
    arenas->clear();
  });
}

void Staging::reserve(std::size_t bytes) {
  const Lock lock(mutex_);
  if (std::ranges::none_of(arenas_, [bytes](const auto& arena) { return arena->bytes >= bytes; })) {
    add_arena(bytes);
  }
}

Transfer Staging::lend(std::size_t bytes, cudaStream_t stream) {
  bytes = footprint(bytes);
  const Lock lock(mutex_);
  reclaim();
  for (const auto& arena : arenas_) {
    if (const auto offset = first_fit(arena->lent, arena->bytes, bytes)) {
      return lend_from(*arena, *offset, bytes, stream);
    }
  }
  return lend_from(add_arena(bytes), 0, bytes, stream);
}

Transfer Staging::lend_from(Arena& arena, std::size_t offset, std::size_t bytes,
                            cudaStream_t stream) {
  assert(offset + bytes <= arena.bytes && !arena.lent.contains(offset));
  if (spare_events_.empty()) spare_events_.emplace_back();
  arena.lent[offset] = offset + bytes;
  Range range{&arena, offset, std::move(spare_events_.back())};
  spare_events_.pop_back();
  return {shared_from_this(), std::move(range), stream};
}

/// Allocation may wait for an all-reduce that only the background thread can abort, and that thread
/// gives ranges back. So the lock is let go meanwhile.
Staging::Arena& Staging::add_arena(std::size_t bytes) {
  bytes = std::bit_ceil(std::max(bytes, arena_bytes_));
  std::unique_ptr<Arena> arena;
  {
    const Unlock unlocked(mutex_);
    arena = std::make_unique<Arena>(
        Arena{allocate_device<std::byte>(bytes), allocate_pinned(bytes), bytes});
  }
  return *arenas_.emplace_back(std::move(arena));
}

void Staging::take_back(Range range) {
  const Lock lock(mutex_);
  returned_.push_back(std::move(range));
}

void Staging::reclaim() {
  for (std::size_t i = returned_.size(); i-- > 0;) {
    Range& range = returned_[i];
    if (!range.end.done()) continue;
    range.arena->lent.erase(range.offset);
    spare_events_.push_back(std::move(range.end));
    std::swap(range, returned_.back());
    returned_.pop_back();
  }
}

Transfer::~Transfer() {
  if (owner_ && downloading_) owner_->take_back(std::move(range_));
}

void Transfer::upload(std::size_t bytes) const {
  expect(cudaMemcpyAsync(device<std::byte>(), host<std::byte>(), bytes, cudaMemcpyHostToDevice,
                         stream_),
         "copy to the device");
}

void Transfer::download(std::size_t bytes) {
  assert(!downloading_);
  if (bytes > 0) {
    expect(cudaMemcpyAsync(host<std::byte>(), device<std::byte>(), bytes, cudaMemcpyDeviceToHost,
                           stream_),
           "copy from the device");
  }
  range_.end.record(stream_);
  downloading_ = true;
}

bool Transfer::wait(std::chrono::nanoseconds slice) const {
  const Scope scope(owner_->context_);
  if (range_.end.done()) return true;
  if (slice.count() <= 0) return false;
  std::this_thread::sleep_for(slice);
  return range_.end.done();
}

}  // namespace rankmeter::detail::cuda
