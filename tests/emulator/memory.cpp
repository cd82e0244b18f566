#include "emulator/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>

#include "emulator/api.hpp"

#ifdef RANKMETER_EMULATOR_ASAN
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace rankmeter::emulator {
namespace {

// Addresses are never used twice, so a stale pointer stays invalid.
constexpr std::size_t arena_bytes = std::size_t{64} << 30U;
// CUDA's alignment, and the gap on either side of an allocation.
constexpr std::size_t margin = 256;

using Allocations = std::map<std::uintptr_t, Allocation>;

struct Arena {
  std::uintptr_t hint = 0;  // Under ASan it is not granted.
  char* begin = nullptr;
  std::size_t used = 0;
};

std::array<Arena, 2> arenas{{{}, {.hint = 0x3'0200'0000}}};
bool exposed = false;
bool out_of_memory = false;
struct sigaction previous_handler;

/// Returns to the faulting instruction, which then meets the previous handler.
void explain_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  if (is_device_address(info->si_addr)) {
    constexpr std::string_view message = "emulator: host code touched device memory\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  }
  sigaction(SIGSEGV, &previous_handler, nullptr);
}

void open(Arena& arena) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* start = mmap(reinterpret_cast<void*>(arena.hint), arena_bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) fail("cannot reserve addresses for device memory");
  arena.begin = static_cast<char*>(start);
  static bool handling = false;
  if (std::exchange(handling, true)) return;
  struct sigaction handler{};
  handler.sa_sigaction = explain_fault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &previous_handler);
}

void set_exposed(bool wanted) {
  if (std::exchange(exposed, wanted) == wanted) return;
  for (const Arena& arena : arenas) {
    if (arena.used > 0 &&
        mprotect(arena.begin, arena.used, wanted ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
      fail("cannot change the protection of device memory");
    }
  }
}

/// An allocation with its margins, in whole pages.
std::size_t footprint(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  return (bytes + 2 * margin + page - 1) / page * page;
}

/// Room for an allocation and its margins, of which it returns the start.
char* take(Source source, std::size_t bytes) {
  Arena& arena = arenas.at(source == Source::pool ? 1 : 0);
  if (arena.begin == nullptr) open(arena);
  require(footprint(bytes) <= arena_bytes - arena.used, cudaErrorMemoryAllocation);
  return arena.begin + std::exchange(arena.used, arena.used + footprint(bytes));
}

void fill(void* start, std::size_t bytes) {
  expose_device_memory();
  std::memset(start, 0xff, bytes);
  hide_device_memory();
}

void* allocate_on_device(std::size_t bytes, Source source) {
  char* start = take(source, bytes);
  fill(start, footprint(bytes));
  ASAN_POISON_MEMORY_REGION(start, footprint(bytes));
  ASAN_UNPOISON_MEMORY_REGION(start + margin, bytes);
  return start + margin;
}

void* allocate_pinned(std::size_t bytes) {
  void* start = nullptr;
  require(posix_memalign(&start, margin, bytes) == 0, cudaErrorMemoryAllocation);
  return std::memset(start, 0xff, bytes);
}

std::int64_t& bytes_held(bool pinned) { return pinned ? held().pinned_bytes : held().device_bytes; }

}  // namespace

const Allocation* find_allocation(const void* address, std::size_t bytes) {
  const auto& allocations = immortal<Allocations>();
  auto found = allocations.upper_bound(reinterpret_cast<std::uintptr_t>(address));
  if (found == allocations.begin()) return nullptr;
  --found;
  return found->second.holds(address, bytes) ? &found->second : nullptr;
}

bool is_device_address(const void* address) {
  return std::ranges::any_of(arenas, [&](const Arena& arena) {
    return Allocation{reinterpret_cast<std::uintptr_t>(arena.begin), arena.used}.holds(address, 1);
  });
}

void* allocate(std::size_t bytes, Source source) {
  const bool pinned = source == Source::pinned;
  count(&Counters::allocations);
  require(!out_of_memory && bytes < arena_bytes, cudaErrorMemoryAllocation);
  if (bytes == 0) return nullptr;
  void* start = pinned ? allocate_pinned(bytes) : allocate_on_device(bytes, source);
  const auto begin = reinterpret_cast<std::uintptr_t>(start);
  immortal<Allocations>()[begin] = {begin, bytes, current_device(), pinned};
  bytes_held(pinned) += static_cast<std::int64_t>(bytes);
  return start;
}

void* reserve(std::size_t bytes) {
  char* start = take(Source::pool, bytes) + margin;
  const auto begin = reinterpret_cast<std::uintptr_t>(start);
  immortal<Allocations>()[begin] = {begin, 0, current_device()};
  return start;
}

// The allocation reaches to the end of the last range that was backed, gaps included.
void back(void* address, std::size_t bytes) {
  count(&Counters::allocations);
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  Allocation& reserved = std::prev(immortal<Allocations>().upper_bound(first))->second;
  const std::size_t size = std::max(reserved.size, first + bytes - reserved.begin);
  held().device_bytes += static_cast<std::int64_t>(size - std::exchange(reserved.size, size));
  fill(address, bytes);
}

void require_start_of_allocation(const void* address, bool pinned) {
  const Allocation* found = find_allocation(address);
  require(found != nullptr && found->pinned == pinned &&
          found->begin == reinterpret_cast<std::uintptr_t>(address));
}

void release(void* address) {
  const auto entry = immortal<Allocations>().extract(reinterpret_cast<std::uintptr_t>(address));
  if (entry.empty()) fail("memory was freed twice");
  const Allocation& allocation = entry.mapped();
  bytes_held(allocation.pinned) -= static_cast<std::int64_t>(allocation.size);
  if (allocation.pinned) return std::free(address);
  madvise(static_cast<char*>(address) - margin, footprint(allocation.size), MADV_DONTNEED);
  ASAN_POISON_MEMORY_REGION(address, allocation.size);
}

void expose_device_memory() { set_exposed(true); }
void hide_device_memory() { set_exposed(false); }

void set_out_of_memory(bool out) {
  const std::lock_guard lock(big_lock());
  out_of_memory = out;
}

}  // namespace rankmeter::emulator
