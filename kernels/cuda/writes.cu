#include "kernels/cuda/append.cuh"
#include "kernels/cuda/element.cuh"
#include "kernels/cuda/writes.hpp"

namespace rankmeter::detail::cuda {
namespace {

static_assert(sizeof(Buffer*) + sizeof(ScalarBatch) + sizeof(WriteArguments) <= 4096);
static_assert(ScalarBatch::capacity <= max_threads && max_threads <= buffer_entries);

/// The weight of a launch, or with an offset that of one element.
__device__ double weight_of(const WriteArguments& arguments, std::int64_t offset = 0) {
  return arguments.device_weight != nullptr
             ? read(arguments.device_weight + offset, arguments.weight_dtype)
             : arguments.weight;
}

/// The entry for one value, still without its stamp.
__device__ Entry entry_of(double value, double weight, Kind kind, int track) {
  return {counted(moments_of(value, 1, traits_of(kind).keeps.squares), weight), {}, track, kind};
}

/// Appends the entries of the first `count` threads, with the stamp of `arguments`.
__device__ void append(Buffer& buffer, int count, int slot, int earlier, Entry entry,
                       const WriteArguments& arguments) {
  const bool appends = thread_index() < count;
  const Exclusive exclusive(buffer);
  int cursor = buffer.cursor;
  const Stamp latest = advanced(buffer.latest, arguments);
  const bool news = __syncthreads_or(appends && is_news(buffer, slot, entry) ? 1 : 0) != 0;
  if (cursor + count > buffer_entries) {
    fold(buffer, cursor);
    cursor = 0;
  }
  if (appends) {
    entry.stamp = stamp_of(earlier, latest, arguments);
    buffer.slots[cursor + thread_index()] = slot;
    buffer.entries[cursor + thread_index()] = entry;
  }
  if (thread_index() == 0) {
    buffer.cursor = cursor + count;
    buffer.latest = latest;
  }
  if (news) {
    __syncthreads();
    if (thread_index() == 0) tell_host(buffer, cursor, cursor + count, *arguments.ring);
  }
}

__global__ void __launch_bounds__(max_threads, 1)
    append_batch_kernel(Buffer* buffer, const __grid_constant__ ScalarBatch batch,
                        WriteArguments arguments) {
  Entry entry;
  int slot = 0;
  int earlier = 0;
  if (thread_index() < batch.count) {
    const ScalarBatch::Item& item = batch.items[thread_index()];
    const double value =
        item.on_device != 0 ? read(item.address, static_cast<DType>(item.dtype)) : item.value;
    entry = entry_of(value, weight_of(arguments), static_cast<Kind>(item.kind),
                     static_cast<int>(item.next_track) - 1);
    slot = static_cast<int>(item.slot);
    earlier = static_cast<int>(item.earlier);
  }
  append(*buffer, batch.count, slot, earlier, entry, arguments);
}

__global__ void __launch_bounds__(max_threads, 1)
    append_single_kernel(Buffer* buffer, const __grid_constant__ SingleWrite write,
                         WriteArguments arguments) {
  const Target& target = write.target;
  const Squares squares = traits_of(target.kind).keeps.squares;
  const std::int64_t size = write.elements.values.size;
  Partial part = share_of(write.partials, write.partial_count, squares);
  for (int i = thread_index(); i < size; i += block_threads()) {
    const Weighted element = read(write.elements, i);
    merge(part, moments_of(element.value, element.weight, squares), squares);
  }
  if (size > 1 || write.partial_count > 1) part = block_total(part, squares);
  merge(part, write.moments, squares);
  append(*buffer, 1, target.slot, target.earlier,
         {counted(part, weight_of(arguments)), {}, target.track, target.kind}, arguments);
}

/// Each element has a row of its own, so it goes straight there, after all that the buffer held.
__global__ void __launch_bounds__(max_threads, 1)
    add_each_kernel(Buffer* buffer, EachWrite write, WriteArguments arguments) {
  const Target& target = write.target;
  const Exclusive exclusive(*buffer);
  const Stamp latest = advanced(buffer->latest, arguments);
  drain(*buffer);
  if (thread_index() == 0) buffer->latest = latest;

  for (int first = 0; first < write.count; first += block_threads()) {
    const int i = first + thread_index();
    const int count = min(write.count - first, block_threads());
    const bool adds = thread_index() < count;
    Entry entry;
    if (adds) {
      entry = entry_of(read(write.data + i * write.stride, write.dtype),
                       weight_of(arguments, i * write.weight_stride), target.kind,
                       target.track < 0 ? target.track : target.track + i);
      entry.stamp = stamp_of(target.earlier, latest, arguments);
    }
    const bool news =
        adds && is_news(*buffer, target.slot + i, entry) && buffer->sightings < max_sightings;
    if (__syncthreads_or(news ? 1 : 0) != 0) {  // The empty buffer shows them to one thread.
      buffer->slots[thread_index()] = target.slot + i;
      buffer->entries[thread_index()] = entry;
      __syncthreads();
      if (thread_index() == 0) tell_host(*buffer, 0, count, *arguments.ring);
      __syncthreads();
    }
    if (adds) add_entry(*buffer, target.slot + i, entry);
  }
}

__global__ void __launch_bounds__(max_threads, 1)
    reset_kernel(Buffer* buffer, int slot, int track, int count) {
  const Exclusive exclusive(*buffer);
  drain(*buffer);
  for (int i = thread_index(); i < count; i += block_threads()) {
    forget(*buffer, slot + i, track < 0 ? track : track + i);
  }
}

}  // namespace

cudaError_t launch_append(Buffer* buffer, const ScalarBatch& batch, const WriteArguments& arguments,
                          cudaStream_t stream) {
  return launch(append_batch_kernel, 1, threads_for(batch.count), stream, buffer, batch, arguments);
}

cudaError_t launch_append(Buffer* buffer, const SingleWrite& write, const WriteArguments& arguments,
                          cudaStream_t stream) {
  constexpr int loads_per_thread = 4;
  const int threads =
      threads_for((write.elements.values.size + write.partial_count) / loads_per_thread);
  return launch(append_single_kernel, 1, threads, stream, buffer, write, arguments);
}

cudaError_t launch_append(Buffer* buffer, const EachWrite& write, const WriteArguments& arguments,
                          cudaStream_t stream) {
  return launch(add_each_kernel, 1, threads_for(write.count), stream, buffer, write, arguments);
}

cudaError_t launch_reset(Buffer* buffer, std::int32_t slot, std::int32_t track, int count,
                         cudaStream_t stream) {
  return launch(reset_kernel, 1, threads_for(count), stream, buffer, slot, track, count);
}

}  // namespace rankmeter::detail::cuda
