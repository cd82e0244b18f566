#include "kernels/cuda/buffer.cuh"

namespace rankmeter::detail::cuda {
namespace {

template <typename T>
__global__ void __launch_bounds__(max_threads, 1)
    add_chunk_kernel(Buffer* buffer, int chunk, T* rows) {
  for (int i = thread_index(); i < first_chunk_rows << chunk; i += block_threads()) rows[i] = T();
  const Exclusive exclusive(*buffer);
  if constexpr (std::is_same_v<T, Row>) {
    if (thread_index() == 0) buffer->rows.starts[chunk] = rows;
  } else {
    if (thread_index() == 0) buffer->track_rows.starts[chunk] = rows;
  }
}

__global__ void __launch_bounds__(max_threads, 1) step_kernel(Buffer* buffer, Stamp next) {
  const Exclusive exclusive(*buffer);
  if (thread_index() == 0) buffer->latest = later_of(buffer->latest, next);
}

__global__ void __launch_bounds__(max_threads, 1) flush_kernel(Buffer* buffer, FlushJob job) {
  const Exclusive exclusive(*buffer);
  drain(*buffer);
  if (thread_index() == 0) buffer->sightings = 0;

  for (int i = thread_index(); i < job.count; i += block_threads()) {
    Row& row = row_of(*buffer, job.slots != nullptr ? job.slots[i] : job.first + i);
    job.ended[i] = row;
    row = Row();
  }
  __syncthreads();

  for (std::int64_t i = thread_index(); i < job.source_count; i += block_threads()) {
    const WireSource source = job.sources[i];
    Row row;
    if (source.host_row >= 0) row = job.host_rows[source.host_row];
    if (source.ended_row >= 0)
      merge(row, job.ended[source.ended_row], traits_of(source.kind).keeps);
    pack_row(source.kind, row, job.sender, job.sums + i * wire::row_sums,
             job.maxima + i * wire::row_maxima);
  }

  if (job.unnamed_count == 0) return;
  bool left_out = false;
  for (int i = thread_index(); i < job.unnamed_count; i += block_threads()) {
    left_out |= written(job.ended[job.unnamed[i]]);
  }
  if (__syncthreads_or(left_out ? 1 : 0) != 0 && thread_index() == 0) *job.extras += 1;
}

__global__ void __launch_bounds__(max_threads, 1)
    take_ticks_kernel(Buffer* buffer, TickRange range, TrackRow* taken) {
  const Exclusive exclusive(*buffer);
  drain(*buffer);
  for (int i = thread_index(); i < range.tracks * range.ticks; i += block_threads()) {
    TrackRow& row = rows_of(*buffer, i / range.ticks)[place_of(range.first + i % range.ticks)];
    taken[i] = row;
    row = TrackRow();
  }
}

template <typename T>
cudaError_t add_chunk(Buffer* buffer, int chunk, T* rows, cudaStream_t stream) {
  return launch(add_chunk_kernel<T>, 1, threads_for(warp_threads << chunk), stream, buffer, chunk,
                rows);
}

}  // namespace

cudaError_t launch_add_chunk(Buffer* buffer, int chunk, Row* rows, cudaStream_t stream) {
  return add_chunk(buffer, chunk, rows, stream);
}

cudaError_t launch_add_chunk(Buffer* buffer, int chunk, TrackRow* rows, cudaStream_t stream) {
  return add_chunk(buffer, chunk, rows, stream);
}

cudaError_t launch_step(Buffer* buffer, Stamp next, cudaStream_t stream) {
  return launch(step_kernel, 1, warp_threads, stream, buffer, next);
}

cudaError_t launch_flush(Buffer* buffer, const FlushJob& job, cudaStream_t stream) {
  const int threads = threads_for(std::max(job.count, job.source_count));
  return launch(flush_kernel, 1, threads, stream, buffer, job);
}

cudaError_t launch_take_ticks(Buffer* buffer, const TickRange& range, TrackRow* taken,
                              cudaStream_t stream) {
  return launch(take_ticks_kernel, 1, threads_for(std::int64_t{range.tracks} * range.ticks), stream,
                buffer, range, taken);
}

cudaError_t load_track_kernels() {
  cudaFuncAttributes attributes{};
  const cudaError_t error = cudaFuncGetAttributes(&attributes, add_chunk_kernel<TrackRow>);
  return error != cudaSuccess ? error : cudaFuncGetAttributes(&attributes, take_ticks_kernel);
}

}  // namespace rankmeter::detail::cuda
