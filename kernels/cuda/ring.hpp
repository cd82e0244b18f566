// How the kernels tell the host of a NaN or an Inf before its window ends.
#pragma once

#include "meters/sighting.hpp"

namespace rankmeter::detail::cuda {

/// It lies in mapped pinned memory, so the host reads it without a call to CUDA. One block at a
/// time writes to it, and one host thread at a time reads. A full one takes no more.
struct Ring {
  static constexpr unsigned capacity = max_sightings;
  static_assert((capacity & (capacity - 1)) == 0, "the two counts wrap around");

  unsigned written = 0;  // Only the device changes this count, and only the host the next.
  unsigned taken = 0;
  SlotSighting records[capacity];  // NOLINT(*-avoid-c-arrays): kernels index it
};

// Each count has one writer, so a fence and a plain access do: not every bus carries atomics.

/// Sets one's own count, after all that one has done to the records.
RANKMETER_HOST_DEVICE inline void publish(unsigned& count, unsigned value) {
#ifdef __CUDA_ARCH__
  __threadfence_system();
  *static_cast<volatile unsigned*>(&count) = value;
  __threadfence_system();  // The next kernel on the stream may never end.
#else
  __atomic_store_n(&count, value, __ATOMIC_RELEASE);
#endif
}

/// Reads a count, before all that one will do to the records.
RANKMETER_HOST_DEVICE inline unsigned observe(const unsigned& count) {
#ifdef __CUDA_ARCH__
  const unsigned value = *static_cast<const volatile unsigned*>(&count);
  __threadfence_system();
  return value;
#else
  return __atomic_load_n(&count, __ATOMIC_ACQUIRE);
#endif
}

}  // namespace rankmeter::detail::cuda
