#include "kernels/cuda/append.cuh"
#include "kernels/cuda/figures.cuh"
#include "kernels/cuda/many.hpp"

namespace rankmeter::detail::cuda {
namespace {

/// Three blocks on a multiprocessor keep 48 KB of loads in flight, and leave a thread 80 registers.
constexpr int resident_blocks = 3;
constexpr int entries_of_total = 2;

static_assert(tile_work == std::int64_t{max_threads} * loads_in_flight * vector_bytes);
static_assert(sizeof(Figures) == sizeof(Partial), "they share their scratch");
static_assert(TensorBatch::capacity <= max_threads);
static_assert(TensorBatch::capacity * role_count + entries_of_total <= buffer_entries);

/// The kernel's parameters beside the batch and the job.
struct Launch {
  Buffer* buffer;
  Figures* parts;  // That of tensor `i` in block `b` is number `b + i`.
  Progress* progress;
  std::int64_t block_work;
  WriteArguments arguments;
};

static_assert(sizeof(TensorBatch) + sizeof(ManyJob) + sizeof(Launch) <= 4096);

__device__ std::int64_t end_of(const TensorBatch& batch, int index) {
  return static_cast<std::int64_t>(batch.items[index].end);
}

__device__ int block_at(std::int64_t work, const Launch& launch) {
  // In tiles, since a division of 64 bits is slow.
  return static_cast<int>(static_cast<unsigned>(work / tile_work) /
                          static_cast<unsigned>(launch.block_work / tile_work));
}

__device__ Target target_of(const TensorBatch::Item& item, unsigned role) {
  const auto field = [role](std::uint64_t fields, unsigned bits) {
    return static_cast<int>((fields >> (role * bits)) & ((1U << bits) - 1));
  };
  return {field(item.next_slots, TensorBatch::index_bits) - 1,
          field(item.next_tracks, TensorBatch::index_bits) - 1, 0,
          static_cast<Kind>(field(item.kinds, TensorBatch::kind_bits))};
}

/// This thread's figures of a tensor's work from `first` to before `end`.
template <typename T>
__device__ Figures scan_as(const TensorBatch& batch, int index, std::int64_t first,
                           std::int64_t end) {
  const TensorBatch::Item& item = batch.items[index];
  FigureScan<T> scan(target_of(item, checksum_role).slot >= 0);
  if (index != batch.strided) {
    scan.add_run(item.data + first, end - first);
  } else {
    for (std::int64_t i = first / strided_element_work + thread_index();
         i < end / strided_element_work; i += block_threads()) {
      scan.add_element(item.data + offset_of(batch.layout, i));
    }
  }
  return scan.result();
}

__device__ Figures scan(const TensorBatch& batch, int index, std::int64_t first, std::int64_t end) {
  switch (static_cast<DType>(batch.items[index].dtype)) {
    case DType::float32:
      return scan_as<float>(batch, index, first, end);
    case DType::bfloat16:
      return scan_as<__nv_bfloat16>(batch, index, first, end);
    case DType::float16:
      return scan_as<__half>(batch, index, first, end);
    default:
      return scan_as<double>(batch, index, first, end);
  }
}

/// Whether this is the last of that many blocks to get here. It then sees all that their threads 0
/// have written, and `ended` is 0 again. No block waits for another.
__device__ bool ends_last(unsigned& ended, int blocks) {
  bool is_last = blocks == 1;
  if (thread_index() == 0 && blocks > 1) {
    const auto others = static_cast<unsigned>(blocks - 1);
    __threadfence();
    is_last = atomicInc(&ended, others) == others;
    __threadfence();
  }
  return __syncthreads_or(is_last ? 1 : 0) != 0;
}

/// Reads this block's stretch of the line. Once all blocks have, a tensor's first part is its sum.
__device__ void read_stretch(const TensorBatch& batch, const Launch& launch) {
  const auto block = static_cast<int>(blockIdx.x);
  const std::int64_t from = block * launch.block_work;
  const std::int64_t to = from + launch.block_work;
  int index = 0;
  for (int past = batch.count; index < past;) {
    const int middle = (index + past) / 2;
    if (end_of(batch, middle) > from) {
      past = middle;
    } else {
      index = middle + 1;
    }
  }
  for (; index < batch.count && start_of(batch, index) < to; ++index) {
    const std::int64_t start = start_of(batch, index);
    const std::int64_t end = end_of(batch, index);
    const Figures part = block_figures(
        scan(batch, index, from > start ? from - start : 0, (to < end ? to : end) - start));
    if (thread_index() == 0) launch.parts[block + index] = part;

    const int first_block = block_at(start, launch);
    const int blocks = block_at(end - 1, launch) - first_block + 1;
    if (blocks == 1 || !ends_last(launch.progress->ended_parts[index], blocks)) continue;
    Figures* parts = launch.parts + first_block + index;
    Figures sum;
    for (int i = thread_index(); i < blocks; i += block_threads()) merge(sum, parts[i]);
    sum = block_figures(sum);
    if (thread_index() == 0) *parts = sum;
  }
}

/// Of a whole tensor, once all blocks have read their stretch.
__device__ Figures figures_of(const TensorBatch& batch, int index, const Launch& launch) {
  const std::int64_t start = start_of(batch, index);
  const auto width =
      static_cast<std::int64_t>(size_of(static_cast<DType>(batch.items[index].dtype)));
  const std::int64_t size =
      index == batch.strided ? batch.layout.size : (end_of(batch, index) - start) / width;
  Figures found = launch.parts[block_at(start, launch) + index];
  found.count = static_cast<double>(size) - found.nans - found.positive_infs - found.negative_infs;
  return index == batch.strided ? repeated(found, batch.repeats) : found;
}

/// Appends the entries of a block's threads, in their order. It needs an `Exclusive`, and room.
class Appender {
 public:
  __device__ Appender(Buffer& buffer, const WriteArguments& arguments)
      : buffer_(buffer),
        arguments_(arguments),
        latest_(advanced(buffer.latest, arguments)),
        first_(buffer.cursor),
        end_(first_) {}

  __device__ static bool takes(const Target& target, const Moments& share) {
    return target.slot >= 0 && is_something(share);
  }

  /// All threads say how many they will `put`, which is at most three.
  __device__ void reserve(unsigned count) {
    __shared__ int warps[max_threads / warp_threads];
    const unsigned ones = __ballot_sync(~0U, static_cast<int>(count & 1U));
    const unsigned twos = __ballot_sync(~0U, static_cast<int>(count & 2U));
    const auto among = [&](unsigned lanes) {
      return __popc(ones & lanes) + 2 * __popc(twos & lanes);
    };
    const int own_warp = thread_index() / warp_threads;
    const auto lane = static_cast<unsigned>(thread_index() % warp_threads);
    if (lane == 0) warps[own_warp] = among(~0U);
    __syncthreads();
    next_ = first_ + among((1U << lane) - 1);
    for (int warp = 0; warp < block_threads() / warp_threads; ++warp) {
      if (warp < own_warp) next_ += warps[warp];
      end_ += warps[warp];
    }
  }

  /// Passes over what it does not take.
  __device__ void put(const Target& target, const Moments& share, int earlier) {
    if (!takes(target, share)) return;
    const Entry entry{share, stamp_of(earlier, latest_, arguments_), target.track, target.kind};
    news_ = news_ || is_news(buffer_, target.slot, entry);
    buffer_.slots[next_] = target.slot;
    buffer_.entries[next_++] = entry;
  }

  /// For thread 0, after its own: one more that follows those of all threads.
  __device__ void put_last(const Target& target, const Moments& share) {
    next_ = end_;
    put(target, share, 0);
    end_ = next_;
  }

  /// For all threads.
  __device__ void close() {
    const bool news = __syncthreads_or(news_ ? 1 : 0) != 0;
    if (thread_index() != 0) return;
    buffer_.cursor = end_;
    buffer_.latest = latest_;
    if (news) tell_host(buffer_, first_, end_, *arguments_.ring);
  }

 private:
  Buffer& buffer_;
  const WriteArguments& arguments_;
  Stamp latest_;
  int first_;
  int end_;
  int next_ = 0;
  bool news_ = false;
};

__device__ Moments number_for(const Target& target, double value) {
  return moments_of(value, 1, traits_of(target.kind).keeps.squares);
}

/// Each thread appends the entries of one tensor, and returns that tensor's part of the total.
__device__ Total append_tensors(const TensorBatch& batch, const ManyJob& job, const Launch& launch,
                                Appender& appender) {
  const int index = thread_index();
  const TensorBatch::Item item = index < batch.count ? batch.items[index] : TensorBatch::Item{};
  const Figures found = index < batch.count ? figures_of(batch, index, launch) : Figures{};
  const Shares shares = shares_of(
      found,
      {batch.weights[item.weight], item.figures != 0, item.masks != 0, job.overflows_expected},
      job.device_scale != nullptr ? read(job.device_scale, job.scale_dtype) : job.scale);
  const Target meter = target_of(item, meter_role);
  const Target masked = target_of(item, masked_role);
  const Target checksum = target_of(item, checksum_role);
  appender.reserve((Appender::takes(masked, shares.masked) ? 1 : 0) +
                   (Appender::takes(meter, shares.meter) ? 1 : 0) + (checksum.slot >= 0 ? 1 : 0));
  if (index >= batch.count) return {};
  const int earlier = launch.arguments.new_orders - 1 - batch.later[index];
  appender.put(masked, shares.masked, earlier);
  appender.put(meter, shares.meter, earlier);
  appender.put(checksum, number_for(checksum, checksum_of(found)), earlier);
  Total part = shares.total;
  if (job.squares != nullptr) part.moments.squares = squares_of_all(found);
  return part;
}

/// Adds up the threads' parts, and hands that on.
__device__ void append_total(Total total, const ManyJob& job, Progress& progress,
                             Appender& appender) {
  total.not_finite = __syncthreads_or(total.not_finite ? 1 : 0) != 0;
  if (job.total.slot >= 0 || job.squares != nullptr) {
    total.moments = block_total(total.moments, Squares::about_zero);
  }
  if (thread_index() != 0) return;
  if (job.is_first) {
    merge(total, job.start);
  } else {
    merge(total, progress.carry);
  }
  if (!job.is_last) {
    progress.carry = total;
    return;
  }
  if (job.squares != nullptr) *job.squares = total.moments.squares;
  appender.put_last(job.total, share_of(total, job.overflows_expected));
  appender.put_last(job.overflows,
                    number_for(job.overflows, total.not_finite ? job.overflow_share : 0));
}

__global__ void __launch_bounds__(max_threads, resident_blocks)
    many_kernel(const __grid_constant__ TensorBatch batch, const __grid_constant__ ManyJob job,
                const __grid_constant__ Launch launch) {
  read_stretch(batch, launch);
  if (!ends_last(launch.progress->ended_blocks, static_cast<int>(gridDim.x))) return;

  Buffer& buffer = *launch.buffer;
  const Exclusive exclusive(buffer);
  if (buffer.cursor + batch.count * role_count + entries_of_total > buffer_entries) {
    drain(buffer);
    __syncthreads();
  }
  Appender appender(buffer, launch.arguments);
  append_total(append_tensors(batch, job, launch, appender), job, *launch.progress, appender);
  appender.close();
}

std::int64_t tiles_in(const TensorBatch& batch) {
  return std::max<std::int64_t>(start_of(batch, batch.count) / tile_work, 1);
}

std::int64_t divided_up(std::int64_t count, std::int64_t parts) {
  return (count + parts - 1) / parts;
}

}  // namespace

int blocks_for(const TensorBatch& batch, int max_blocks) {
  // Any more would run after the others, on a device that is mostly idle.
  const int resident = max_blocks / blocks_per_multiprocessor * resident_blocks;
  const std::int64_t tiles = tiles_in(batch);
  return static_cast<int>(divided_up(tiles, divided_up(tiles, resident)));
}

cudaError_t launch_many(Buffer* buffer, const TensorBatch& batch, const ManyJob& job,
                        const WriteArguments& arguments, Scratch scratch, int blocks,
                        cudaStream_t stream) {
  std::int64_t tasks = batch.count;  // The last block needs a thread for each tensor.
  for (int i = 0; i < batch.count; ++i) {
    const std::int64_t work = static_cast<std::int64_t>(batch.items[i].end) - start_of(batch, i);
    tasks = std::max(tasks, divided_up(work, tile_work / max_threads));
  }
  const Launch rest{buffer, reinterpret_cast<Figures*>(scratch.partials), scratch.progress,
                    divided_up(tiles_in(batch), blocks) * tile_work, arguments};
  return launch(many_kernel, blocks, threads_for(tasks), stream, batch, job, rest);
}

}  // namespace rankmeter::detail::cuda
