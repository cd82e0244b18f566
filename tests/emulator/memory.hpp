// Device and pinned memory. All of it needs the lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rankmeter::emulator {

struct Allocation {
  std::uintptr_t begin = 0;
  std::size_t size = 0;
  int device = 0;
  bool pinned = false;

  [[nodiscard]] bool holds(const void* address, std::size_t bytes) const {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - begin;
    return offset < size && bytes <= size - offset;
  }
};

/// The live allocation that holds all these bytes, or null.
const Allocation* find_allocation(const void* address, std::size_t bytes = 1);

/// Whether the address is or was device memory.
bool is_device_address(const void* address);

/// A pool's addresses, and those for cuMemMap, lie far below cudaMalloc's, as on hardware.
enum class Source : std::uint8_t { pinned, device, pool };

/// Fresh memory holds 0xff, which is NaN in every floating type.
void* allocate(std::size_t bytes, Source source);
/// Addresses of a pool without memory, and fresh memory for some of them.
void* reserve(std::size_t bytes);
void back(void* address, std::size_t bytes);
/// Ends the enclosing call unless an allocation of that sort begins there.
void require_start_of_allocation(const void* address, bool pinned);
void release(void* address);

/// Device memory is mapped without access, but from when an operation exposes it until the end of
/// that run of operations.
void expose_device_memory();
void hide_device_memory();

}  // namespace rankmeter::emulator
