#include "cuda/staging.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <thread>

namespace rankmeter::detail::cuda {
namespace {

using Gaps = std::map<std::size_t, std::size_t>;

/// Cuts a range off the first gap that is large enough, and tells where it begins.
std::optional<std::size_t> cut(Gaps& gaps, std::size_t bytes) {
  const auto gap = std::ranges::find_if(
      gaps, [bytes](const auto& each) { return each.first - each.second >= bytes; });
  if (gap == gaps.end()) return std::nullopt;
  const std::size_t begin = gap->second;
  gap->second += bytes;
  if (gap->second == gap->first) gaps.erase(gap);
  return begin;
}

/// Makes a range a gap again, joined with those that it touches.
void join(Gaps& gaps, std::size_t begin, std::size_t end) {
  if (const auto before = gaps.extract(begin)) begin = before.mapped();
  const auto after = gaps.upper_bound(end);
  if (after != gaps.end() && after->second == end) end = after->first;
  gaps[end] = begin;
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
    if (auto transfer = lend_from(*arena, bytes, stream)) return std::move(*transfer);
  }
  return lend_from(add_arena(bytes), bytes, stream).value();
}

std::optional<Transfer> Staging::lend_from(Arena& arena, std::size_t bytes, cudaStream_t stream) {
  if (spare_events_.empty()) spare_events_.emplace_back();
  const std::optional<std::size_t> offset = cut(arena.gaps, bytes);
  if (!offset) return std::nullopt;
  Range range{&arena, *offset, bytes, std::move(spare_events_.back())};
  spare_events_.pop_back();
  return Transfer(shared_from_this(), std::move(range), stream);
}

/// Allocation may wait for an all-reduce that only the background thread can abort, and that thread
/// gives ranges back. So the lock is let go meanwhile.
Staging::Arena& Staging::add_arena(std::size_t bytes) {
  bytes = std::bit_ceil(std::max(bytes, arena_bytes_));
  std::unique_ptr<Arena> arena;
  {
    const Unlock unlocked(mutex_);
    arena = std::make_unique<Arena>(
        Arena{allocate_device<std::byte>(bytes), allocate_pinned(bytes), bytes, {{bytes, 0}}});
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
    join(range.arena->gaps, range.offset, range.offset + range.bytes);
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
