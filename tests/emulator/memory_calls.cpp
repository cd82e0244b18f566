// CUDA's calls that allocate, copy and describe memory.
#include <algorithm>
#include <cstring>

#include "emulator/api.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

namespace rankmeter::emulator {
namespace {

cudaError_t allocate_now(void** address, std::size_t bytes, bool pinned) {
  return call([&] {
    require_no_capture_forbids();
    count(&Counters::blocking_calls);  // It may block on hardware. Tests must not rely on that.
    *address = allocate(bytes, pinned ? Source::pinned : Source::device);
  });
}

cudaError_t free_now(void* address, bool pinned) {
  return call([&] {
    if (address == nullptr) return;
    require_no_capture_forbids();
    require_start_of_allocation(address, pinned);
    wait_for(unfinished(find_allocation(address)->device));
    release(address);
  });
}

/// Whether one end of a copy is pageable memory.
bool check_end(const void* address, std::size_t bytes, bool must_be_known) {
  if (find_allocation(address, bytes) != nullptr) return false;
  require(address != nullptr && !must_be_known && !is_device_address(address) &&
          find_allocation(address) == nullptr);
  return true;
}

void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t handle,
          bool synchronous) {
  if (bytes == 0) return;
  const bool within = kind == cudaMemcpyDeviceToDevice;
  const bool to_pageable = check_end(to, bytes, within || kind == cudaMemcpyHostToDevice);
  const bool from_pageable = check_end(from, bytes, within || kind == cudaMemcpyDeviceToHost);
  Stream& stream = find_stream(handle);
  count(&Counters::copies);

  // A pageable source is staged at the call, and may reach the device after the call returns.
  std::vector<char> staged;
  if (from_pageable)
    staged.assign(static_cast<const char*>(from), static_cast<const char*>(from) + bytes);
  const bool waits = to_pageable || (synchronous && !from_pageable &&
                                     !(is_device_address(to) && is_device_address(from)));
  if (waits) require_not_capturing(stream);
  const Work before = synchronous && from_pageable ? enqueue(stream, nullptr) : nullptr;
  const Work work = enqueue(stream, [=, staged = std::move(staged)] {
    if ((!to_pageable && find_allocation(to) == nullptr) ||
        (!from_pageable && find_allocation(from) == nullptr)) {
      fail("memory was freed before a copy of it ran");
    }
    expose_device_memory();
    std::memmove(to, from_pageable ? staged.data() : from, bytes);
    return true;
  });
  if (waits || from_pageable) wait_for({waits ? work : before});
}

}  // namespace
}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

cudaError_t cudaMalloc(void** address, size_t bytes) { return allocate_now(address, bytes, false); }
cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return allocate_now(address, bytes, true);
}
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return allocate_now(address, bytes, true);
}
cudaError_t cudaFree(void* address) { return free_now(address, false); }
cudaError_t cudaFreeHost(void* address) { return free_now(address, true); }

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return call([&] {
    const Allocation* found = find_allocation(on_host);
    require(found != nullptr && found->pinned);
    *on_device = on_host;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return call([&] {
    *attributes = {};
    attributes->type = cudaMemoryTypeUnregistered;
    attributes->device = cudaInvalidDeviceId;
    const Allocation* found = find_allocation(address);
    if (found == nullptr) return;
    attributes->type = found->pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = found->device;
    attributes->devicePointer = const_cast<void*>(address);
    if (found->pinned) attributes->hostPointer = const_cast<void*>(address);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr address) {
  return driver_call([&] {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const Allocation* found = find_allocation(reinterpret_cast<const void*>(address));
    for (unsigned i = 0; i < count; ++i) {
      int& answer = *static_cast<int*>(answers[i]);
      if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
        answer = found != nullptr ? found->device : CU_DEVICE_INVALID;
      } else if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && found != nullptr) {
        answer = found->pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      } else {
        answer = 0;
      }
    }
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    *total = memory_bytes;
    *free = *total - std::min(*total, static_cast<std::size_t>(held().device_bytes));
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call([&] { copy(to, from, bytes, kind, stream, false); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return call([&] {
    require_no_capture_forbids();
    copy(to, from, bytes, kind, cudaStreamLegacy, true);
  });
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  return call([&] {
    if (bytes == 0) return;
    require(find_allocation(address, bytes) != nullptr);
    count(&Counters::copies);
    enqueue(find_stream(stream), [=] {
      expose_device_memory();
      std::memset(address, value, bytes);
      return true;
    });
  });
}

// It does not wait on hardware either.
cudaError_t cudaMemset(void* address, int value, size_t bytes) {
  return cudaMemsetAsync(address, value, bytes, cudaStreamLegacy);
}
