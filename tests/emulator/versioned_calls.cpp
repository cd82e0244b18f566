// The calls whose binary interface differs between CUDA 12 and 13. For torch they are compiled a
// second time, with the headers of its own runtime.
#include "emulator/api.hpp"
#include "emulator/streams.hpp"

using namespace rankmeter::emulator;

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  const cudaError_t error = cudaDeviceGetAttribute(&properties->multiProcessorCount,
                                                   cudaDevAttrMultiProcessorCount, device);
  if (error != cudaSuccess) return error;
  cudaDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&properties->minor, cudaDevAttrComputeCapabilityMinor, device);
  cuDeviceGetName(properties->name, sizeof properties->name, device);
  cuDeviceGetPCIBusId(properties->uuid.bytes, sizeof properties->uuid.bytes, device);
  properties->totalGlobalMem = memory_bytes;
  properties->warpSize = 32;
  properties->maxThreadsPerBlock = 1024;
  properties->maxThreadsPerMultiProcessor = 1024;
  properties->pciBusID = device;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     size_t* /*count*/) {
  if (dependencies != nullptr) fail("a graph's nodes are not emulated");
  return describe_capture(stream, status, id, graph);
}
