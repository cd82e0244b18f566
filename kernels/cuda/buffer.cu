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

__device__ void apply(const Entry& entry, Row& row) {
  if (entry.op == Entry::Op::reset) {
    forget_values(row);
  } else {
    const Summary write =
        entry.op == Entry::Op::value ? summary_of(entry.summary.sum) : entry.summary;
    add(row, write, entry.weight, traits_of(entry.kind).keeps_latest, entry.stamp);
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

/// Appends the entries of the first `count` threads, with the weight and stamp of `arguments`.
__device__ void append(Buffer& buffer, int count, int slot, Entry entry,
                       const WriteArguments& arguments) {
  const bool appends = thread_index() < count;
  entry.weight = appends && arguments.device_weight != nullptr
                     ? read(arguments.device_weight, arguments.weight_dtype)
                     : arguments.weight;

  const Exclusive exclusive(buffer);
  int cursor = buffer.cursor;
  const Stamp latest = later_of(buffer.latest, arguments.stamp);
  __syncthreads();
  if (cursor + count > buffer_entries) {
    fold(buffer, cursor);
    cursor = 0;
  }
  if (appends) {
    entry.stamp = arguments.replayed ? latest : arguments.stamp;
    buffer.slots[cursor + thread_index()] = slot;
    buffer.entries[cursor + thread_index()] = entry;
  }
  if (thread_index() == 0) {
    buffer.cursor = cursor + count;
    buffer.latest = latest;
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
  if (thread_index() < batch.count) {
    const ScalarBatch::Item& item = batch.items[thread_index()];
    entry.summary.sum = item.on_device ? read(item.address, item.dtype) : item.value;
    entry.kind = item.kind;
    slot = item.slot;
  }
  append(*buffer, batch.count, slot, entry, arguments);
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
  append(*buffer, 1, write.slot, {part.summary, 1, {}, write.kind, Entry::Op::summary}, arguments);
}

__global__ void __launch_bounds__(max_threads, 1) reset_kernel(Buffer* buffer, int slot) {
  Entry entry;
  entry.op = Entry::Op::reset;
  append(*buffer, 1, slot, entry, {});
}

__global__ void __launch_bounds__(max_threads, 1) step_kernel(Buffer* buffer, Stamp next) {
  const Exclusive exclusive(*buffer);
  if (thread_index() == 0) buffer->latest = later_of(buffer->latest, next);
}

__global__ void __launch_bounds__(max_threads, 1) flush_kernel(Buffer* buffer, FlushJob job) {
  const Exclusive exclusive(*buffer);
  fold(*buffer, buffer->cursor);
  if (thread_index() == 0) buffer->cursor = 0;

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
