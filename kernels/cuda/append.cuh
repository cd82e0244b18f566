// What the kernels share that append to the buffer: the stamps of their entries, and telling the
// host of a non-finite one. All of it needs an `Exclusive`.
#pragma once

#include "kernels/cuda/buffer.cuh"
#include "kernels/cuda/writes.hpp"

namespace rankmeter::detail::cuda {

/// The last order that a replay may take after `order`.
__device__ inline double replay_limit(double order) { return floor(order) + (1 - replay_stride); }

/// What the buffer's latest stamp becomes by a launch. One outside a graph leaves the tick alone:
/// on another stream, it may be many steps ahead of the replays that are queued.
__device__ inline Stamp advanced(Stamp latest, const WriteArguments& arguments) {
  if (!arguments.replayed) return {latest.tick, fmax(latest.order, arguments.stamp.order)};
  latest = later_of(latest, arguments.stamp);
  latest.order =
      fmin(latest.order + arguments.new_orders * replay_stride, replay_limit(latest.order));
  return latest;
}

__device__ inline Stamp stamp_of(int earlier, Stamp latest, const WriteArguments& arguments) {
  if (!arguments.replayed) return {arguments.stamp.tick, arguments.stamp.order - earlier};
  // At the limit, counting back could pass an older write. Among equal orders the later entry wins.
  if (latest.order < replay_limit(latest.order)) latest.order -= earlier * replay_stride;
  return latest;
}

/// Tells the host of those entries from `first` to before `end` that are their row's first bad one.
/// It marks the row ahead of the fold, so that the next one is not told. For one thread.
__device__ inline void tell_host(Buffer& buffer, int first, int end, Ring& ring) {
  const unsigned taken = observe(ring.taken);
  unsigned written = observe(ring.written);
  for (int i = first; i < end; ++i) {
    const Entry& entry = buffer.entries[i];
    const Summary& write = entry.write.values;
    Row& row = row_of(buffer, buffer.slots[i]);
    if (!has_nonfinite(write) || has_bad_write(row)) continue;
    mark_bad(row, entry.stamp);
    if (buffer.sightings == max_sightings || written - taken == Ring::capacity) continue;
    ++buffer.sightings;
    ring.records[written++ % Ring::capacity] = {buffer.slots[i], entry.stamp, write.nan_count,
                                                write.inf_count};
  }
  publish(ring.written, written);
}

/// Whether the host has yet to hear of a non-finite write to that slot, and this is one.
__device__ inline bool is_news(const Buffer& buffer, int slot, const Entry& entry) {
  return has_nonfinite(entry.write.values) && !has_bad_write(row_of(buffer, slot));
}

}  // namespace rankmeter::detail::cuda
