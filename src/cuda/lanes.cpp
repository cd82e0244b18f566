#include "cuda/lanes.hpp"

#include <algorithm>

namespace rankmeter::detail::cuda {

Lanes::Lanes(int max_blocks, cudaStream_t own_stream) {
  const std::size_t partials = max_blocks + TensorBatch::capacity;
  partials_ = allocate_device<Partial>(count * partials);
  progress_ = allocate_device<Progress>(count);
  expect(cudaMemsetAsync(progress_.get(), 0, count * sizeof(Progress), own_stream),
         "clear the scratch");
  for (std::size_t i = 0; i < count; ++i) {
    lanes_[i].scratch = {partials_.get() + i * partials, progress_.get() + i};
  }
}

Lanes::Lane& Lanes::enter(cudaStream_t stream) {
  unsigned long long id = 0;
  expect(cudaStreamGetId(stream, &id), "identify a stream");
  auto* lane = std::ranges::find(lanes_, std::optional(id), &Lane::stream_id);
  if (lane == lanes_.end()) {
    lane = std::ranges::min_element(lanes_, {}, &Lane::used_at);
    if (lane->unfenced) lane->last_write.precede(stream);
    lane->stream_id = id;
    lane->stale = true;
  }
  if (lane->stale) last_fence_.precede(stream);
  lane->stale = false;
  lane->used_at = ++uses_;
  return *lane;
}

void Lanes::leave(Lane& lane, cudaStream_t stream) {
  lane.last_write.record(stream);
  lane.unfenced = true;
}

void Lanes::join(const Lane& own, cudaStream_t stream) {
  for (const Lane& lane : lanes_) {
    if (lane.unfenced && &lane != &own) lane.last_write.precede(stream);
  }
}

void Lanes::publish(const Lane& own, cudaStream_t stream) {
  last_fence_.record(stream);
  for (Lane& lane : lanes_) {
    lane.unfenced = false;
    lane.stale = &lane != &own;
  }
}

void Lanes::synchronize() const noexcept {
  cudaEventSynchronize(last_fence_.get());
  for (const Lane& lane : lanes_) {
    if (lane.unfenced) cudaEventSynchronize(lane.last_write.get());
  }
}

std::vector<const Event*> Lanes::events() const {
  std::vector<const Event*> events = {&last_fence_};
  for (const Lane& lane : lanes_) events.push_back(&lane.last_write);
  return events;
}

}  // namespace rankmeter::detail::cuda
