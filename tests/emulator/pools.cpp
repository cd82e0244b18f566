// The memory behind torch's other two allocators: cudaMallocAsync's pool, and mapped ranges.
#include "emulator/api.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

using namespace rankmeter::emulator;

// A graph's memory has one address in all replays. Here it lasts from the capture on, for good.
cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t stream) {
  return call([&] {
    find_stream(stream);
    *address = allocate(bytes, Source::pool);
  });
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  return call([&] {
    if (address == nullptr || find_stream(stream).capture) return;
    require_start_of_allocation(address, false);
    enqueue(find_stream(stream), [address] {
      release(address);
      return true;
    });
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int /*device*/) {
  return call([&] { *pool = nullptr; });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  return call([] {});
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) {
  return call([] {});
}

// torch asks for sizes. The pool keeps no account of its own, so each is that of the whole device.
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr, void* bytes) {
  return call([&] {
    require_no_capture_forbids();
    *static_cast<std::int64_t*>(bytes) = held().device_bytes;
  });
}

cudaError_t cudaDeviceGetGraphMemAttribute(int, cudaGraphMemAttributeType, void* bytes) {
  return call([&] { *static_cast<std::int64_t*>(bytes) = 0; });
}

cudaError_t cudaDeviceSetGraphMemAttribute(int, cudaGraphMemAttributeType, void*) {
  return call([] {});
}

// NOLINTBEGIN(performance-no-int-to-ptr): the driver's addresses are integers

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  return driver_call([&] { *address = reinterpret_cast<CUdeviceptr>(reserve(bytes)); });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle,
                  unsigned long long) {
  return driver_call([&] { back(reinterpret_cast<void*>(address), bytes); });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t) {
  return driver_call([&] { release(reinterpret_cast<void*>(address)); });
}

// NOLINTEND(performance-no-int-to-ptr)

// Memory comes with the mapping and goes with the addresses, so these have nothing to do.

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp*,
                     unsigned long long) {
  return driver_call([&] { *handle = 1; });
}

CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) {
  return driver_call([] {});
}

CUresult cuMemUnmap(CUdeviceptr, size_t) {
  return driver_call([] {});
}

CUresult cuMemRelease(CUmemGenericAllocationHandle) {
  return driver_call([] {});
}
