// Events, within and outside captures.
#include <chrono>
#include <map>

#include "emulator/api.hpp"
#include "emulator/streams.hpp"

namespace rankmeter::emulator {
namespace {

using Clock = std::chrono::steady_clock;

/// It holds its latest record: either queued work and its time, or a place in a capture.
struct Event {
  int device = 0;
  bool timed = true;
  Work work{};
  std::shared_ptr<Clock::time_point> time{};
  std::shared_ptr<Capture> capture{};
  std::vector<std::size_t> frontier{};
};

using Events = std::map<cudaEvent_t, std::unique_ptr<Event>>;

Event& find_event(cudaEvent_t handle) {
  const auto found = immortal<Events>().find(handle);
  require(found != immortal<Events>().end(), cudaErrorInvalidResourceHandle);
  return *found->second;
}

/// The event's work, for a call that asks about it from the host.
Work observe(const Event& event) {
  if (event.capture) require_of_capture(*event.capture, false, cudaErrorCapturedEvent);
  require_no_capture_forbids();
  return event.work;
}

void follow_captured(Stream& stream, const Event& event) {
  Capture& capture = *event.capture;
  require(!capture.streams.empty(), cudaErrorCapturedEvent);
  require_of_capture(capture, !stream.legacy, cudaErrorStreamCaptureImplicit);
  if (!stream.capture) {
    stream.capture = event.capture;
    capture.streams.push_back(&stream);
  }
  require_of_capture(*stream.capture, stream.capture == event.capture, cudaErrorStreamCaptureMerge);
  stream.frontier.insert(stream.frontier.end(), event.frontier.begin(), event.frontier.end());
}

}  // namespace
}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return call([&] {
    auto event =
        std::make_unique<Event>(Event{current_device(), (flags & cudaEventDisableTiming) == 0});
    *handle = reinterpret_cast<cudaEvent_t>(event.get());
    immortal<Events>().emplace(*handle, std::move(event));
    ++held().events;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* handle) {
  return cudaEventCreateWithFlags(handle, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return call([&] {
    require(immortal<Events>().erase(handle) == 1, cudaErrorInvalidResourceHandle);
    --held().events;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t on) {
  return call([&] {
    Event& event = find_event(handle);
    Stream& stream = find_stream(on);
    require(event.device == stream.device, cudaErrorInvalidResourceHandle);
    Event record{event.device, event.timed};
    if (stream.capture) {
      require(!stream.capture->invalidated, cudaErrorStreamCaptureInvalidated);
      record.capture = stream.capture;
      record.frontier = stream.frontier;
    } else {
      record.time = std::make_shared<Clock::time_point>();
      record.work = enqueue(stream, [time = record.time] {
        *time = Clock::now();
        return true;
      });
    }
    event = std::move(record);
  });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t handle, cudaStream_t on, unsigned flags) {
  if (flags != cudaEventRecordDefault) fail("external event nodes are not emulated");
  return cudaEventRecord(handle, on);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t on, cudaEvent_t handle, unsigned flags) {
  return call([&] {
    if (flags != cudaEventWaitDefault) fail("external event nodes are not emulated");
    const Event& event = find_event(handle);
    Stream& stream = find_stream(on);
    if (event.capture) return follow_captured(stream, event);
    if (!event.work) return;
    if (stream.capture) require_of_capture(*stream.capture, false, cudaErrorStreamCaptureIsolation);
    enqueue(stream, nullptr, {event.work});
  });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return call([&] { require(query({observe(find_event(handle))}), cudaErrorNotReady); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return call([&] { wait_for({observe(find_event(handle))}); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t from, cudaEvent_t to) {
  return call([&] {
    const Event& start = find_event(from);
    const Event& end = find_event(to);
    require(observe(start) && observe(end) && start.timed && end.timed,
            cudaErrorInvalidResourceHandle);
    require(query({start.work, end.work}), cudaErrorNotReady);
    *milliseconds = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
  });
}
