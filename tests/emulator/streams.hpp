// Streams, and their capture into graphs. All of it needs the lock.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "emulator/work.hpp"

namespace rankmeter::emulator {

struct Stream;

struct Node {
  Body body;
  std::uint64_t stream = 0;
  std::vector<std::size_t> needs;  ///< Earlier nodes.
};

struct Capture {
  std::uint64_t id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  std::vector<Stream*> streams;  ///< The origin, then those that joined. Empty after the end.
  std::vector<Node> nodes{};
  bool invalidated = false;
  cudaGraph_t graph = nullptr;  ///< Empty until the end.
};

struct Stream {
  std::uint64_t id = 0;
  int device = 0;
  unsigned flags = cudaStreamDefault;
  bool legacy = false;
  Work last{};
  std::deque<Work> queue{};  ///< Kept only while `set_queue_depth` limits it.
  std::shared_ptr<Capture> capture{};
  std::vector<std::size_t> frontier{};  ///< The nodes that the next captured one follows.
};

/// Resolves the default streams, on the current device, and refuses unknown handles.
Stream& find_stream(cudaStream_t handle);

/// Queues work behind the stream's own and `after`. During a capture it adds a node instead, and
/// returns null. Each replay calls a copy of the body.
Work enqueue(Stream& stream, Body body, std::vector<Work> after = {});
/// The same, but it does not wait while the queue is full. NCCL leaves that to a helper thread.
Work enqueue_at_once(Stream& stream, Body body, std::vector<Work> after = {});

/// cudaStreamGetCaptureInfo. It takes the lock itself.
cudaError_t describe_capture(cudaStream_t handle, cudaStreamCaptureStatus* status,
                             unsigned long long* id, cudaGraph_t* graph);

// A call that these refuse also invalidates the captures in its way.

/// For calls that would wait for the stream.
void require_not_capturing(const Stream& stream);
/// For the calls that CUDA deems unsafe, by the modes of the captures and of the calling thread.
void require_no_capture_forbids();
/// For calls that would wait for every stream of the device, or for every blocking one.
void require_no_capture_on(int device, bool blocking_streams_only);
void require_of_capture(Capture& capture, bool condition, cudaError_t error);

}  // namespace rankmeter::emulator
