#include "cuda/ring_reader.hpp"

#include <memory>

namespace rankmeter::detail::cuda {
namespace {

Ring* device_address(Ring& ring) {
  void* address = nullptr;
  expect(cudaHostGetDevicePointer(&address, &ring, 0), "map pinned memory");
  return static_cast<Ring*>(address);
}

}  // namespace

RingReader::RingReader()
    : memory_(allocate_pinned(sizeof(Ring), cudaHostAllocMapped)),
      ring_(*std::construct_at(reinterpret_cast<Ring*>(memory_.get()))),
      on_device_(device_address(ring_)) {}

std::vector<SlotSighting> RingReader::take() {
  std::vector<SlotSighting> sightings;
  const Lock lock(mutex_);
  const unsigned written = observe(ring_.written);
  for (unsigned next = observe(ring_.taken); next != written; ++next) {
    sightings.push_back(ring_.records[next % Ring::capacity]);
  }
  publish(ring_.taken, written);
  return sightings;
}

}  // namespace rankmeter::detail::cuda
