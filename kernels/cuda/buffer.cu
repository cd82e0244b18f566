#include "kernels/cuda/block.cuh"
#include "kernels/cuda/buffer.hpp"
#include "kernels/cuda/element.cuh"
#include "meters/kinds.hpp"

namespace rankmeter::detail::cuda {
namespace {

static_assert(sizeof(Buffer*) + sizeof(ScalarBatch) + sizeof(WriteArguments) <= 4096);
static_assert(ScalarBatch::capacity <= max_threads && max_threads <= buffer_entries);

/// Gives the block the buffer to itself. Streams and graphs run side by side in ways that the host
/// cannot know, so they exclude each other here. The holder is one block that is already running
/// and waits for nothing, so it always gets to the end.
class Exclusive {
 public:
  __device__ explicit Exclusive(Buffer& buffer) : buffer_(buffer) {
    if (thread_index() == 0) {
      while (atomicCAS(&buffer_.lock, 0U, 1U) != 0) {
      }
      __threadfence();
    }
    __syncthreads();
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  __device__ ~Exclusive() {
    __syncthreads();
    if (thread_index() == 0) {
      __threadfence();
      atomicExch(&buffer_.lock, 0U);
    }
  }

 private:
  Buffer& buffer_;
};

__device__ Row& row_of(Buffer& buffer, int slot) {
  int chunk = 0;
  for (int rows = first_chunk_rows; slot >= rows; rows *= 2) {
    slot -= rows;
    ++chunk;
  }
  return buffer.chunks[chunk][slot];
}

__device__ Summary values_of(const Entry& entry) {
  return entry.op == Entry::Op::value ? summary_of(entry.summary.sum) : entry.summary;
}

__device__ void apply(const Entry& entry, Row& row) {
  if (entry.op == Entry::Op::reset) {
    forget_values(row);
  } else {
    add(row, values_of(entry), entry.weight, traits_of(entry.kind).keeps_latest, entry.stamp);
  }
}

/// Adds the first `count` entries to their rows, and ends with a barrier. Each row belongs to one
/// thread, which takes its entries in order: no atomics, and the same bits each time. The search is
/// a loop of its own, so that a warp's threads meet again before the costly part.
__device__ void fold(Buffer& buffer, int count) {
  for (int i = 0;; ++i) {
    while (i < count && buffer.slots[i] % block_threads() != thread_index()) ++i;
    if (i >= count) break;
    apply(buffer.entries[i], row_of(buffer, buffer.slots[i]));
  }
  __syncthreads();
}

__device__ Stamp later_of(Stamp a, Stamp b) {
  return {fmax(a.tick, b.tick), fmax(a.order, b.order)};
}

/// The last order that a replay may take after `order`.
__device__ double replay_limit(double order) { return floor(order) + (1 - replay_stride); }

/// What the buffer's latest stamp becomes by a launch.
__device__ Stamp advanced(Stamp latest, const WriteArguments& arguments) {
  latest = later_of(latest, arguments.stamp);
  if (arguments.replayed) {
    latest.order =
        fmin(latest.order + arguments.new_orders * replay_stride, replay_limit(latest.order));
  }
  return latest;
}

__device__ Stamp stamp_of(int earlier, Stamp latest, const WriteArguments& arguments) {
  if (!arguments.replayed) return {arguments.stamp.tick, arguments.stamp.order - earlier};
  // At the limit, counting back could pass an older write. Among equal orders the later entry wins.
  if (latest.order < replay_limit(latest.order)) latest.order -= earlier * replay_stride;
  return latest;
}

/// Tells the host of those entries from `first` to before `end` that are their row's first bad one.
/// It marks the row ahead of the fold, so that the next one is not told. For one thread.
__device__ void tell_host(Buffer& buffer, int first, int end, Ring& ring) {
  const unsigned taken = observe(ring.taken);
  unsigned written = observe(ring.written);
  for (int i = first; i < end; ++i) {
    const Entry& entry = buffer.entries[i];
    const Summary write = counted(values_of(entry), entry.weight);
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

/// Appends the entries of the first `count` threads, with the weight and stamp of `arguments`.
__device__ void append(Buffer& buffer, int count, int slot, int earlier, Entry entry,
                       const WriteArguments& arguments) {
  const bool appends = thread_index() < count;
  entry.weight = appends && arguments.device_weight != nullptr
                     ? read(arguments.device_weight, arguments.weight_dtype)
                     : arguments.weight;
  const bool bad = appends && has_nonfinite(counted(values_of(entry), entry.weight));

  const Exclusive exclusive(buffer);
  int cursor = buffer.cursor;
  const Stamp latest = advanced(buffer.latest, arguments);
  const bool news = __syncthreads_or(bad && !has_bad_write(row_of(buffer, slot)) ? 1 : 0) != 0;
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
    add_chunk_kernel(Buffer* buffer, int chunk, Row* rows) {
  for (int i = thread_index(); i < first_chunk_rows << chunk; i += block_threads()) rows[i] = Row();
  const Exclusive exclusive(*buffer);
  if (thread_index() == 0) buffer->chunks[chunk] = rows;
}

__global__ void __launch_bounds__(max_threads, 1)
    append_batch_kernel(Buffer* buffer, const __grid_constant__ ScalarBatch batch,
                        WriteArguments arguments) {
  Entry entry;
  int slot = 0;
  int earlier = 0;
  if (thread_index() < batch.count) {
    const ScalarBatch::Item& item = batch.items[thread_index()];
    entry.summary.sum = item.on_device != 0 ? read(item.address, item.dtype) : item.value;
    entry.kind = item.kind;
    slot = item.slot;
    earlier = item.earlier;
  }
  append(*buffer, batch.count, slot, earlier, entry, arguments);
}

__global__ void __launch_bounds__(max_threads, 1)
    append_single_kernel(Buffer* buffer, const __grid_constant__ SingleWrite write,
                         WriteArguments arguments) {
  const TensorLayout& elements = write.elements;
  Partial part = share_of(write.partials, write.partial_count);
  for (int i = thread_index(); i < elements.size; i += block_threads()) {
    merge(part.summary, summary_of(read(elements.data + offset_of(elements, i), elements.dtype)));
  }
  if (elements.size > 1 || write.partial_count > 1) part = block_total(part);
  merge(part.summary, write.summary);
  append(*buffer, 1, write.slot, write.earlier,
         {part.summary, 1, {}, write.kind, Entry::Op::summary}, arguments);
}

__global__ void __launch_bounds__(max_threads, 1) reset_kernel(Buffer* buffer, int slot) {
  Entry entry;
  entry.op = Entry::Op::reset;
  append(*buffer, 1, slot, 0, entry, {});
}

__global__ void __launch_bounds__(max_threads, 1) step_kernel(Buffer* buffer, Stamp next) {
  const Exclusive exclusive(*buffer);
  if (thread_index() == 0) buffer->latest = later_of(buffer->latest, next);
}

__global__ void __launch_bounds__(max_threads, 1) flush_kernel(Buffer* buffer, FlushJob job) {
  const Exclusive exclusive(*buffer);
  fold(*buffer, buffer->cursor);
  if (thread_index() == 0) {
    buffer->cursor = 0;
    buffer->sightings = 0;
  }

  for (int slot = job.first + thread_index(); slot < job.end; slot += block_threads()) {
    Row& row = row_of(*buffer, slot);
    job.ended[slot - job.first] = row;
    row = Row();
  }
  __syncthreads();

  for (std::int64_t i = thread_index(); i < job.source_count; i += block_threads()) {
    const WireSource source = job.sources[i];
    Row row;
    if (source.host_row >= 0) row = job.host_rows[source.host_row];
    if (source.slot >= job.first && source.slot < job.end) {
      merge(row, job.ended[source.slot - job.first]);
    }
    wire::pack(row, own_value(source.kind, row), job.rank, job.sums + i * wire::row_sums,
               job.maxima + i * wire::row_maxima);
  }
}

}  // namespace

cudaError_t launch_add_chunk(Buffer* buffer, int chunk, Row* rows, cudaStream_t stream) {
  return launch(add_chunk_kernel, 1, threads_for(warp_threads << chunk), stream, buffer, chunk,
                rows);
}

cudaError_t launch_append(Buffer* buffer, const ScalarBatch& batch, const WriteArguments& arguments,
                          cudaStream_t stream) {
  return launch(append_batch_kernel, 1, threads_for(batch.count), stream, buffer, batch, arguments);
}

cudaError_t launch_append(Buffer* buffer, const SingleWrite& write, const WriteArguments& arguments,
                          cudaStream_t stream) {
  constexpr int loads_per_thread = 4;
  const int threads = threads_for((write.elements.size + write.partial_count) / loads_per_thread);
  return launch(append_single_kernel, 1, threads, stream, buffer, write, arguments);
}

cudaError_t launch_reset(Buffer* buffer, std::int32_t slot, cudaStream_t stream) {
  return launch(reset_kernel, 1, warp_threads, stream, buffer, slot);
}

cudaError_t launch_step(Buffer* buffer, Stamp next, cudaStream_t stream) {
  return launch(step_kernel, 1, warp_threads, stream, buffer, next);
}

cudaError_t launch_flush(Buffer* buffer, const FlushJob& job, cudaStream_t stream) {
  const int threads = threads_for(std::max(job.end - job.first, job.source_count));
  return launch(flush_kernel, 1, threads, stream, buffer, job);
}

}  // namespace rankmeter::detail::cuda
