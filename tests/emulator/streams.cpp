#include "emulator/streams.hpp"

#include <array>
#include <atomic>
#include <map>
#include <utility>

#include "emulator/api.hpp"

namespace rankmeter::emulator {
namespace {

struct Streams {
  std::uint64_t ids = 0;
  std::size_t queue_depth = 0;
  std::map<cudaStream_t, std::unique_ptr<Stream>> all;
  std::array<Stream*, max_devices> legacy{};
  /// By device and stream: the blocking streams' work that the legacy stream has yet to follow.
  std::array<std::map<std::uint64_t, Work>, max_devices> before_legacy;
};

thread_local std::array<Stream*, max_devices> per_thread{};

cudaStream_t handle_of(Stream* stream) { return reinterpret_cast<cudaStream_t>(stream); }

Stream* make_stream(int device, unsigned flags) {
  auto& streams = immortal<Streams>();
  auto stream = std::make_unique<Stream>(Stream{++streams.ids, device, flags});
  auto& slot = streams.all[handle_of(stream.get())];
  slot = std::move(stream);
  return slot.get();
}

Stream& legacy_stream(int device) {
  Stream*& stream = immortal<Streams>().legacy.at(device);
  if (stream == nullptr) stream = make_stream(device, cudaStreamDefault);
  stream->legacy = true;
  return *stream;
}

/// What a wait for the stream covers.
std::vector<Work> queued_on(const Stream& stream) {
  require_not_capturing(stream);
  std::vector<Work> queued{stream.last};
  if (stream.legacy) {
    for (const auto& [id, work] : immortal<Streams>().before_legacy.at(stream.device)) {
      queued.push_back(work);
    }
  }
  return queued;
}

void await_room(Stream& stream) {
  const auto full = [&] {
    std::erase_if(stream.queue, [](const Work& work) { return work->done; });
    const std::size_t depth = immortal<Streams>().queue_depth;
    return depth > 0 && stream.queue.size() >= depth && !advance({stream.queue.front()});
  };
  if (!full()) return;
  count(&Counters::full_queues);
  while (full()) pause_unlocked();
}

/// A host function may block, so it gets a thread and holds up nothing but its stream.
Body host_function(cudaHostFn_t function, void* data) {
  return [function, data, returned = std::shared_ptr<std::atomic<bool>>()]() mutable {
    if (!returned) {
      returned = std::make_shared<std::atomic<bool>>(false);
      std::thread([=] {
        forbid_calls_on_this_thread();
        function(data);
        *returned = true;
      }).detach();
    }
    return returned->load();
  };
}

}  // namespace

Stream& find_stream(cudaStream_t handle) {
  const int device = current_device();
  if (handle == nullptr || handle == cudaStreamLegacy) return legacy_stream(device);
  if (handle == cudaStreamPerThread) {
    Stream*& stream = per_thread.at(device);
    if (stream == nullptr) stream = make_stream(device, cudaStreamDefault);
    return *stream;
  }
  const auto& all = immortal<Streams>().all;
  const auto found = all.find(handle);
  if (found == all.end()) fail("a stream was used after it was destroyed");
  return *found->second;
}

Work enqueue(Stream& stream, Body body, std::vector<Work> after) {
  if (!stream.capture) await_room(stream);
  return enqueue_at_once(stream, std::move(body), std::move(after));
}

Work enqueue_at_once(Stream& stream, Body body, std::vector<Work> after) {
  if (stream.capture) {
    require(!stream.capture->invalidated, cudaErrorStreamCaptureInvalidated);
    auto& nodes = stream.capture->nodes;
    nodes.push_back({std::move(body), stream.id, std::exchange(stream.frontier, {nodes.size()})});
    return nullptr;
  }
  for (const Work& work : queued_on(stream)) after.push_back(work);
  const bool blocking = stream.flags == cudaStreamDefault;
  if (blocking) after.push_back(legacy_stream(stream.device).last);
  stream.last = submit(std::move(body), stream.device, stream.id, after);
  if (immortal<Streams>().queue_depth > 0) stream.queue.push_back(stream.last);

  auto& before_legacy = immortal<Streams>().before_legacy.at(stream.device);
  if (stream.legacy) {
    before_legacy.clear();
  } else if (blocking) {
    before_legacy[stream.id] = stream.last;
  }
  return stream.last;
}

void set_queue_depth(int operations) {
  const std::lock_guard lock(big_lock());
  immortal<Streams>().queue_depth = static_cast<std::size_t>(operations);
}

Gate::Gate(cudaStream_t stream) {
  const auto hold = [&] { enqueue(find_stream(stream), [open = open_] { return open->load(); }); };
  if (call(hold) != cudaSuccess) fail("the gate could not be queued");
}

}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call([&] {
    *stream = handle_of(make_stream(current_device(), flags));
    ++held().streams;
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return call([&] {
    *least = 0;
    *greatest = -1;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&] {
    require(!find_stream(stream).capture, cudaErrorStreamCaptureUnsupported);
    require(immortal<Streams>().all.erase(stream) == 1, cudaErrorInvalidResourceHandle);
    --held().streams;
  });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return call([&] { *id = find_stream(stream).id; });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return call([&] { *device = find_stream(stream).device; });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call([&] {
    require_no_capture_forbids();
    require(query(queued_on(find_stream(stream))), cudaErrorNotReady);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] {
    require_no_capture_forbids();
    wait_for(queued_on(find_stream(stream)));
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call([&] {
    require_no_capture_on(current_device(), false);
    wait_for(unfinished(current_device()));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return call([&] { enqueue(find_stream(stream), host_function(function, data)); });
}
