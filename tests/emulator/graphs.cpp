// Stream capture, its rules, and the replay of graphs.
#include <algorithm>
#include <utility>

#include "emulator/api.hpp"
#include "emulator/streams.hpp"

struct CUgraph_st {
  std::vector<rankmeter::emulator::Node> nodes;
};

struct CUgraphExec_st {
  std::vector<rankmeter::emulator::Node> nodes;
  rankmeter::emulator::Work last_replay{};  // Replays never overlap, even on two streams.
};

namespace rankmeter::emulator {
namespace {

struct Captures {
  std::uint64_t ids = 0;
  std::vector<std::shared_ptr<Capture>> open;
};

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

void refuse_where(const std::function<bool(const Capture&)>& in_the_way, cudaError_t error) {
  bool refused = false;
  for (const auto& capture : immortal<Captures>().open) {
    if (in_the_way(*capture)) refused = capture->invalidated = true;
  }
  require(!refused, error);
}

bool uses(const Capture& capture, int device, bool blocking_streams_only) {
  return std::ranges::any_of(capture.streams, [&](const Stream* stream) {
    return stream->device == device &&
           (stream->flags == cudaStreamDefault || !blocking_streams_only);
  });
}

/// Whether every node comes before the end of the origin's stream.
bool joined(const Capture& capture) {
  std::vector<bool> reached(capture.nodes.size());
  for (const std::size_t node : capture.streams.front()->frontier) reached[node] = true;
  for (std::size_t node = reached.size(); node-- > 0;) {
    if (!reached[node]) return false;
    for (const std::size_t need : capture.nodes[node].needs) reached[need] = true;
  }
  return true;
}

}  // namespace

void require_of_capture(Capture& capture, bool condition, cudaError_t error) {
  if (!condition) capture.invalidated = true;
  require(condition, error);
}

void require_not_capturing(const Stream& stream) {
  if (stream.capture) require_of_capture(*stream.capture, false, cudaErrorStreamCaptureUnsupported);
  if (stream.legacy) require_no_capture_on(stream.device, true);
}

void require_no_capture_forbids() {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return;
  refuse_where(
      [](const Capture& capture) {
        if (capture.thread == std::this_thread::get_id()) {
          return capture.mode != cudaStreamCaptureModeRelaxed;
        }
        return capture.mode == cudaStreamCaptureModeGlobal && thread_mode == capture.mode;
      },
      cudaErrorStreamCaptureUnsupported);
}

void require_no_capture_on(int device, bool blocking_streams_only) {
  refuse_where(
      [&](const Capture& capture) { return uses(capture, device, blocking_streams_only); },
      blocking_streams_only ? cudaErrorStreamCaptureImplicit : cudaErrorStreamCaptureUnsupported);
}

cudaError_t describe_capture(cudaStream_t handle, cudaStreamCaptureStatus* status,
                             unsigned long long* id, cudaGraph_t* graph) {
  return call([&] {
    const Stream& stream = find_stream(handle);
    if (stream.legacy) {
      // The question is refused, but spoils no capture.
      for (const auto& capture : immortal<Captures>().open) {
        require(!uses(*capture, stream.device, true), cudaErrorStreamCaptureImplicit);
      }
    }
    *status = cudaStreamCaptureStatusNone;
    if (!stream.capture) return;
    *status = stream.capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                          : cudaStreamCaptureStatusActive;
    if (id != nullptr) *id = stream.capture->id;
    if (graph != nullptr) *graph = stream.capture->graph;
  });
}

}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return call([&] { std::swap(*mode, thread_mode); });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return driver_call([&] {
    const auto wanted = static_cast<cudaStreamCaptureMode>(*mode);
    *mode = static_cast<CUstreamCaptureMode>(std::exchange(thread_mode, wanted));
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return call([&] {
    Stream& stream = find_stream(handle);
    require(!stream.legacy, cudaErrorStreamCaptureUnsupported);
    require(!stream.capture, cudaErrorIllegalState);
    auto& captures = immortal<Captures>();
    stream.capture = std::make_shared<Capture>(
        Capture{++captures.ids, mode, std::this_thread::get_id(), {&stream}});
    stream.capture->graph = new CUgraph_st;
    captures.open.push_back(stream.capture);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return call([&] {
    *graph = nullptr;
    Stream& origin = find_stream(handle);
    const std::shared_ptr<Capture> capture = origin.capture;
    require(capture != nullptr, cudaErrorIllegalState);
    require_of_capture(*capture, capture->streams.front() == &origin,
                       cudaErrorStreamCaptureUnmatched);
    require(capture->mode == cudaStreamCaptureModeRelaxed ||
                capture->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread);

    std::unique_ptr<CUgraph_st> made(capture->graph);
    const bool whole = joined(*capture);
    for (Stream* stream : std::exchange(capture->streams, {})) {
      stream->capture = nullptr;
      stream->frontier.clear();
    }
    std::erase(immortal<Captures>().open, capture);
    require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
    require(whole, cudaErrorStreamCaptureUnjoined);
    made->nodes = std::move(capture->nodes);
    *graph = made.release();
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return describe_capture(stream, status, nullptr, nullptr);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  if (nodes != nullptr) fail("a graph's nodes are not emulated");
  return call([&] { *count = graph->nodes.size(); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* exec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(exec, graph, flags);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return call([&] {
    require(graph != nullptr);
    *exec = new CUgraphExec_st{graph->nodes};
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t handle) {
  return call([&] {
    require(exec != nullptr);
    Stream& stream = find_stream(handle);
    require_not_capturing(stream);
    const Work start = enqueue(stream, nullptr, {exec->last_replay});
    std::vector<Work> replayed;
    for (const Node& node : exec->nodes) {
      std::vector<Work> needs{start};
      for (const std::size_t need : node.needs) needs.push_back(replayed[need]);
      replayed.push_back(submit(node.body, stream.device, node.stream, needs));
    }
    exec->last_replay = enqueue(stream, nullptr, std::move(replayed));
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&] { delete graph; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) {
  return call([&] { delete exec; });
}
