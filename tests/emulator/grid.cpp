// The scheduler of CUDA threads. A warp runs as far ahead of the next as barriers allow, and a lane
// as far ahead of its neighbour as shuffles allow; `others_first` reverses these orders.
//
// Fibers never lose an update, so a missing atomic shows only to TSan. Each CUDA thread is a TSan
// fiber, switches order nothing, and this file is never instrumented.
#include "emulator/grid.hpp"

#include <algorithm>
#include <array>
#include <boost/context/continuation.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <span>
#include <thread>
#include <vector>

#include "emulator/api.hpp"
#include "emulator/work.hpp"

#ifdef RANKMETER_EMULATOR_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace rankmeter::emulator {
namespace {

namespace context = boost::context;

namespace tsan {
#ifdef RANKMETER_EMULATOR_TSAN
constexpr bool enabled = true;
void* new_fiber() { return __tsan_create_fiber(0); }
void* own_fiber() { return __tsan_get_current_fiber(); }
void switch_to(void* fiber) { __tsan_switch_to_fiber(fiber, __tsan_switch_to_fiber_no_sync); }
void release(void* tag) { __tsan_release(tag); }
void acquire(void* tag) { __tsan_acquire(tag); }
#else
constexpr bool enabled = false;
void* new_fiber() { return nullptr; }
void* own_fiber() { return nullptr; }
void switch_to(void* /*fiber*/) {}
void release(void* /*tag*/) {}
void acquire(void* /*tag*/) {}
#endif
}  // namespace tsan

constexpr unsigned warp_size = 32;
constexpr std::size_t stack_bytes = 256 << 10;

enum class Status : std::uint8_t { runnable, at_barrier, at_shuffle, at_vote, exited };

class Multiprocessor;

struct Lane {
  Multiprocessor* owner = nullptr;
  unsigned number = 0;  // Within the block.
  uint3 index{};
  Status status = Status::exited;
  unsigned meeting = 0;     // The barrier's line, or the mask of the warp's operation.
  std::uint64_t given = 0;  // What it brings there.
  std::uintptr_t stack_top = 0;
  void* tsan_fiber = tsan::new_fiber();
  // The lane while the scheduler runs, and the reverse. A lane passes from thread to thread, so it
  // cannot be a context::fiber, which in newer Boosts holds on to its last thread's storage.
  context::continuation other_side;
};

thread_local Lane* running = nullptr;

/// Runs one block at a time. Its fibers serve every launch, and never end.
class Multiprocessor {
 public:
  /// Runs every `stride`th block from `first` on.
  void run(const Grid& launched, std::uint64_t first, std::uint64_t stride) {
    grid = &launched;
    scheduler_ = tsan::own_fiber();
    gridDim = grid->blocks;
    blockDim = grid->threads;
    size_ = blockDim.x * blockDim.y * blockDim.z;
    while (lanes_.size() < size_) add_lane();
    for (unsigned i = 0; i < size_; ++i) lanes_[i]->index = unflatten(i, blockDim);
    const std::uint64_t blocks = std::uint64_t{gridDim.x} * gridDim.y * gridDim.z;
    for (std::uint64_t i = first; i < blocks; i += stride) {
      blockIdx = unflatten(in_order(i, blocks), gridDim);
      run_block();
    }
  }

  /// Called by a lane. Returns when the scheduler has made it runnable again.
  void stop(Lane& lane, Status status, unsigned meeting = 0, std::uint64_t given = 0) {
    lane.status = status;
    lane.meeting = meeting;
    lane.given = given;
    tsan::switch_to(scheduler_);
    lane.other_side = std::move(lane.other_side).resume();
  }

  const Grid* grid = nullptr;
  // The results of the latest barrier, and of the latest operations of the running warp.
  int yes_count = 0;
  unsigned barriers = 0;
  unsigned present = 0;
  std::array<std::uint64_t, warp_size> values{};
  // Addresses for TSan. Barriers alternate, since a lane may reach one before another has left the
  // one before.
  std::array<char, 2> barrier_tags{};
  std::array<char, warp_size> warp_tags{};

 private:
  using Warp = std::span<const std::unique_ptr<Lane>>;

  static uint3 unflatten(std::uint64_t i, dim3 size) {
    return {static_cast<unsigned>(i % size.x), static_cast<unsigned>(i / size.x % size.y),
            static_cast<unsigned>(i / size.x / size.y)};
  }

  [[nodiscard]] std::uint64_t in_order(std::uint64_t i, std::uint64_t count) const {
    return reversed_ ? count - 1 - i : i;
  }

  void add_lane() {
    Lane& lane = *lanes_.emplace_back(std::make_unique<Lane>());
    lane.owner = this;
    lane.number = static_cast<unsigned>(lanes_.size() - 1);
    context::protected_fixedsize_stack stacks(stack_bytes);
    const context::stack_context stack = stacks.allocate();
    lane.stack_top = reinterpret_cast<std::uintptr_t>(stack.sp);
    // Staggered, or the tops of all stacks would compete for the same lines of the cache.
    const std::size_t stagger = lane.number % 64 * 320;
    const context::preallocated place(static_cast<char*>(stack.sp) - stagger, stack.size - stagger,
                                      stack);
    const auto serve = [this, &lane](context::continuation&& maker) -> context::continuation {
      lane.other_side = std::move(maker).resume();
      for (;;) run_thread(lane);
    };
    lane.other_side = context::callcc(std::allocator_arg, place, stacks, serve);
  }

  void run_thread(Lane& lane) {
    tsan::acquire(&start_tag_);
    grid->kernel.run(grid->kernel.arguments.get());
    tsan::release(&end_tag_);
    stop(lane, Status::exited);
  }

  void run_block() {
    tsan::release(&start_tag_);
    const unsigned warps = (size_ + warp_size - 1) / warp_size;
    do {
      for (unsigned i = 0; i < size_; ++i) lanes_[i]->status = Status::runnable;
      for (unsigned i = 0; i < warps; ++i) {
        const std::size_t first = in_order(i, warps) * warp_size;
        run_warp(Warp(lanes_).subspan(first, std::min<std::size_t>(warp_size, size_ - first)));
      }
    } while (pass_barrier());
    tsan::acquire(&end_tag_);
  }

  void run_warp(Warp warp) {
    do {
      for (std::size_t i = 0; i < warp.size(); ++i) {
        Lane& lane = *warp[in_order(i, warp.size())];
        if (lane.status != Status::runnable) continue;
        running = &lane;
        threadIdx = lane.index;
        tsan::switch_to(lane.tsan_fiber);
        lane.other_side = std::move(lane.other_side).resume();
        running = nullptr;
      }
    } while (complete_warp_operation(warp));
  }

  /// Frees one group of lanes that have all met. False if none is waiting.
  bool complete_warp_operation(Warp warp) {
    bool waiting = false;
    for (const auto& lane : warp) {
      if (lane->status != Status::at_shuffle && lane->status != Status::at_vote) continue;
      waiting = true;
      if (!gather(warp, lane->status, lane->meeting)) continue;
      for (unsigned i = 0; i < warp.size(); ++i) {
        if ((present >> i & 1U) != 0) warp[i]->status = Status::runnable;
      }
      return true;
    }
    if (waiting) fail("a lane skipped a shuffle or a vote whose mask names it");
    return false;
  }

  bool gather(Warp warp, Status operation, unsigned mask) {
    present = 0;
    for (unsigned i = 0; i < warp.size(); ++i) {
      const Lane& lane = *warp[i];
      if ((mask >> i & 1U) == 0) continue;
      if (lane.status == Status::exited && operation == Status::at_vote) continue;
      if (lane.status != operation || lane.meeting != mask) return false;
      present |= 1U << i;
      values[i] = lane.given;
    }
    return true;
  }

  /// False if the block has ended instead.
  bool pass_barrier() {
    const Lane& first = *lanes_.front();
    yes_count = 0;
    for (unsigned i = 0; i < size_; ++i) {
      if (lanes_[i]->status != first.status || lanes_[i]->meeting != first.meeting) {
        fail("divergent barrier: not every thread of the block reached the same __syncthreads");
      }
      yes_count += static_cast<int>(lanes_[i]->given);
    }
    ++barriers;
    return first.status == Status::at_barrier;
  }

  const bool reversed_ = others_first();
  std::vector<std::unique_ptr<Lane>> lanes_;
  unsigned size_ = 0;
  void* scheduler_ = nullptr;
  char start_tag_ = 0;
  char end_tag_ = 0;
};

Multiprocessor& meet_in_warp(Status operation, unsigned mask, std::uint64_t bits) {
  if ((mask >> lane_index() & 1U) == 0) fail("a lane is missing from its own mask");
  Multiprocessor& owner = *running->owner;
  owner.stop(*running, operation, mask, bits);
  return owner;
}

}  // namespace

void run_grid(const Grid& grid) {
  auto& [first, second] = immortal<std::array<Multiprocessor, 2>>();
  if (!tsan::enabled || grid.blocks.x * grid.blocks.y * grid.blocks.z == 1) {
    return first.run(grid, 0, 1);
  }
  // Blocks that share their fibers and shared memory are ordered, so a race needs two threads.
  const std::jthread odd_blocks([&grid, &other = second] { other.run(grid, 1, 2); });
  first.run(grid, 0, 2);
}

const Grid* running_grid() { return running != nullptr ? running->owner->grid : nullptr; }

unsigned lane_index() { return running->number % warp_size; }

bool on_own_stack(const void* address) {
  return running->stack_top - reinterpret_cast<std::uintptr_t>(address) <= stack_bytes;
}

int sync_block(bool yes, int line) {
  Multiprocessor& owner = *running->owner;
  char* tag = &owner.barrier_tags[owner.barriers % 2];
  tsan::release(tag);
  owner.stop(*running, Status::at_barrier, static_cast<unsigned>(line), yes ? 1 : 0);
  tsan::acquire(tag);
  return owner.yes_count;
}

void fence() {
  static char tag = 0;
  tsan::release(&tag);
  tsan::acquire(&tag);
}

void sync_warp(unsigned mask) {
  char* tag = &running->owner->warp_tags[running->number / warp_size];
  tsan::release(tag);
  meet_in_warp(Status::at_vote, mask, 0);
  tsan::acquire(tag);
  // No lane may release again before all have acquired.
  if (tsan::enabled) meet_in_warp(Status::at_vote, mask, 0);
}

std::uint64_t shuffle(unsigned mask, std::uint64_t bits, unsigned source_lane) {
  const Multiprocessor& owner = meet_in_warp(Status::at_shuffle, mask, bits);
  return (owner.present >> source_lane & 1U) != 0 ? owner.values[source_lane] : ~std::uint64_t{0};
}

unsigned lanes_with(unsigned mask, std::uint64_t bits, std::uint64_t wanted) {
  const Multiprocessor& owner = meet_in_warp(Status::at_vote, mask, bits);
  unsigned lanes = 0;
  for (unsigned i = 0; i < warp_size; ++i) lanes |= owner.values[i] == wanted ? 1U << i : 0U;
  return lanes & owner.present;
}

}  // namespace rankmeter::emulator
