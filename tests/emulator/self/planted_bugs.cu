// Small programs, each with one bug that can be switched on. Without it, all must pass in every
// configuration; with it, each must be caught in the configuration that its suite names.
//
//   lazy          a missing barrier or stream wait, an early read of pinned memory, a hidden
//                 blocking copy, an unzeroed accumulator, an all-reduce on the wrong stream
//   others_first  a buffer that is reused too early
//   ASan, UBSan   global and shared accesses out of bounds, a misaligned load
//   TSan          += in place of atomicAdd, within and between blocks; a missing barrier
//   plain GCC     a host pointer in a kernel, a global access out of bounds
//   all           a host read of device memory, a divergent barrier, a skipped shuffle,
//                 collectives whose length or order differs between ranks
//
// The bugs of the last two rows end the process with a line that starts with "emulator:".
#include <thread>
#include <vector>

#include "emulator/self/fixture.hpp"

namespace rankmeter::emulator {
namespace {

constexpr int threads = 64;

template <typename Kernel, typename... Arguments>
void start(cudaStream_t stream, dim3 grid, dim3 block, Kernel kernel, Arguments... arguments) {
  const cudaLaunchConfig_t config{grid, block, 0, stream, nullptr, 0};
  OK(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Runs a kernel on a zeroed number, and returns that number.
int result_of(void (*kernel)(int*, bool), int blocks, bool bug) {
  const Buffer<int> out;
  out.set(0);
  start(nullptr, blocks, threads, kernel, out.data, bug);
  return out.get(nullptr);
}

__global__ void store(int* to, int value) { *to = value; }
__global__ void add(int* to, const int* from) { *to += *from; }

__global__ void gather_shared(int* out, bool bug) {
  __shared__ int slots[threads];
  slots[threadIdx.x] = 0;
  __syncthreads();
  slots[threadIdx.x] = 1;
  if (!bug) __syncthreads();
  if (threadIdx.x != 0) return;
  for (const int slot : slots) *out += slot;
}
bool missing_barrier(bool bug) { return result_of(gather_shared, 1, bug) == threads; }

__global__ void diverge(int* out, bool bug) {
  if (!bug || threadIdx.x < 40) __syncthreads();
  atomicAdd(out, 1);
}
bool divergent_barrier(bool bug) { return result_of(diverge, 1, bug) == threads; }

__global__ void sum_lanes(int* out, bool bug) {
  if (bug && threadIdx.x == 7) return;
  int total = static_cast<int>(threadIdx.x);
  for (int offset = 16; offset > 0; offset /= 2) total += __shfl_down_sync(~0U, total, offset);
  if (threadIdx.x % warpSize == 0) atomicAdd(out, total);
}
bool skipped_shuffle(bool bug) { return result_of(sum_lanes, 1, bug) == 63 * 64 / 2; }

__global__ void count_threads(int* out, bool bug) {
  if (bug) *out += 1;
  if (!bug) atomicAdd(out, 1);
}
bool missing_atomic(bool bug) { return result_of(count_threads, 1, bug) == threads; }

__global__ void count_blocks(int* out, bool bug) {
  if (threadIdx.x == 0) count_threads(out, bug);
}
bool missing_atomic_between_blocks(bool bug) { return result_of(count_blocks, 2, bug) == 2; }

__global__ void overrun_global(int* out, bool bug) {
  if (threadIdx.x == 0) out[bug ? 1 : 0] = 1;
}
bool global_out_of_bounds(bool bug) { return result_of(overrun_global, 1, bug) == 1; }

__global__ void overrun_shared(int* out, bool bug) {
  __shared__ int slots[threads];
  int* volatile hidden_from_ubsan = slots;
  hidden_from_ubsan[threadIdx.x + (bug ? 1 : 0)] = 1;
  atomicAdd(out, slots[threadIdx.x]);
}
bool shared_out_of_bounds(bool bug) { return result_of(overrun_shared, 1, bug) == threads; }

__global__ void load_vector(int* out, const int4* from) { *out = from->x + from->w; }
bool misaligned_load(bool bug) {
  const Buffer<int> values(8);
  OK(cudaMemset(values.data, 0, 8 * sizeof(int)));
  start(nullptr, 1, 1, load_vector, values.data,
        reinterpret_cast<int4*>(values.data + (bug ? 1 : 4)));
  return values.get(nullptr) == 0;
}

bool missing_stream_wait(bool bug) {
  const Buffer<int> value;
  cudaStream_t producer = new_stream();
  cudaStream_t consumer = new_stream();
  start(producer, 1, 1, store, value.data, 5);
  if (!bug) OK(cudaStreamWaitEvent(consumer, recorded(producer)));
  return value.get(consumer) == 5;
}

bool early_read_of_pinned_memory(bool bug) {
  const Buffer<int> value;
  value.set(5);
  int* pinned = nullptr;
  OK(cudaMallocHost(&pinned, sizeof(int)));
  OK(cudaMemcpyAsync(pinned, value.data, sizeof(int), cudaMemcpyDeviceToHost, nullptr));
  if (!bug) OK(cudaStreamSynchronize(nullptr));
  const bool right = *pinned == 5;
  OK(cudaFreeHost(pinned));
  return right;
}

bool host_read_of_device_memory(bool bug) {
  const Buffer<int> value;
  value.set(5);
  return (bug ? *value.data : value.get(nullptr)) == 5;
}

bool host_pointer_in_a_kernel(bool bug) {
  const Buffer<int> value;
  std::vector<int> on_host(1);
  start(nullptr, 1, 1, store, bug ? on_host.data() : value.data, 5);
  return value.get(nullptr) == 5;
}

bool hidden_blocking_copy(bool bug) {
  const Buffer<int> value;
  int pageable = 0;
  int* pinned = nullptr;
  OK(cudaMallocHost(&pinned, sizeof(int)));
  const Counters before = thread_counters();
  OK(cudaMemcpyAsync(bug ? &pageable : pinned, value.data, sizeof(int), cudaMemcpyDeviceToHost,
                     nullptr));
  const bool right = (thread_counters() - before).blocking_calls == 0;
  OK(cudaFreeHost(pinned));
  return right;
}

bool unzeroed_accumulator(bool bug) {
  const Buffer<int> total;
  if (!bug) OK(cudaMemset(total.data, 0, sizeof(int)));
  start(nullptr, 1, threads, count_threads, total.data, false);
  return total.get(nullptr) == threads;
}

bool all_reduce_on_the_wrong_stream(bool bug) {
  ncclComm_t communicator = nullptr;
  OK(ncclCommInitRank(&communicator, 1, new_id(), 0));
  const Buffer<int> from;
  const Buffer<int> to;
  cudaStream_t stream = new_stream();
  start(stream, 1, 1, store, from.data, 5);
  OK(ncclAllReduce(from.data, to.data, 1, ncclInt32, ncclSum, communicator,
                   bug ? new_stream() : stream));
  const bool right = to.get(stream) == 5;
  OK(ncclCommDestroy(communicator));
  return right;
}

bool buffer_reused_too_early(bool bug) {
  const Buffer<int> buffer;
  const Buffer<int> total;
  buffer.set(5);
  total.set(0);
  cudaStream_t reader = new_stream();
  cudaStream_t writer = new_stream();
  start(reader, 1, 1, add, total.data, buffer.data);
  if (!bug) OK(cudaStreamWaitEvent(writer, recorded(reader)));
  start(writer, 1, 1, store, buffer.data, 9);
  return total.get(reader) == 5;
}

/// Two ranks, as threads, make two all-reduces on two communicators.
bool two_ranks(bool other_length, bool other_order) {
  const ncclUniqueId ids[] = {new_id(), new_id()};
  const auto run_rank = [&](int rank) {
    OK(cudaSetDevice(rank));
    ncclComm_t communicators[2] = {};
    for (const int i : {0, 1}) OK(ncclCommInitRank(&communicators[i], 2, ids[i], rank));
    const Buffer<int> values(2);
    values.set(1);
    const int first = other_order ? rank : 0;
    OK(sum(values, communicators[first], nullptr, other_length ? 1 + rank : 1));
    OK(sum(values, communicators[1 - first], nullptr));
    const bool right = values.get(nullptr) == 4;
    for (ncclComm_t communicator : communicators) OK(ncclCommDestroy(communicator));
    return right;
  };
  const std::jthread peer([&] { EXPECT_TRUE(run_rank(1)); });
  return run_rank(0);
}

TEST(CorrectTwins, Pass) {
  for (const auto program :
       {missing_barrier, divergent_barrier, skipped_shuffle, missing_atomic,
        missing_atomic_between_blocks, global_out_of_bounds, shared_out_of_bounds, misaligned_load,
        missing_stream_wait, early_read_of_pinned_memory, host_read_of_device_memory,
        host_pointer_in_a_kernel, hidden_blocking_copy, unzeroed_accumulator,
        all_reduce_on_the_wrong_stream, buffer_reused_too_early}) {
    EXPECT_TRUE(program(false));
  }
  EXPECT_TRUE(two_ranks(false, false));
}

__global__ void use_warp_operations(unsigned* out) {
  const unsigned id = threadIdx.x + blockDim.x * threadIdx.y;
  const unsigned results[] = {
      __shfl_sync(~0U, id, 2, 8),         __shfl_up_sync(~0U, id, 6),
      __shfl_xor_sync(~0U, id, 1),        __ballot_sync(~0U, id % 16 == 0),
      __match_any_sync(~0U, id / 4),      static_cast<unsigned>(__syncthreads_count(id < 50)),
      blockIdx.y * gridDim.x + blockIdx.x};
  if (id == 37 && blockIdx.x == 1 && blockIdx.y == 1) memcpy(out, results, sizeof results);
}

TEST(CorrectTwins, GetCudasAnswersFromShufflesVotesAndIndices) {
  const std::vector<unsigned> expected{34, 37, 36, 0x10001, 0xf0, 50, 4};
  const Buffer<unsigned> out(expected.size());
  start(nullptr, {3, 2}, {16, 4}, use_warp_operations, out.data);
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_EQ(out.get(nullptr, i), expected[i]) << i;
}

TEST(Lazy, CatchesAMissingBarrier) { EXPECT_FALSE(missing_barrier(true)); }
TEST(Lazy, CatchesAMissingStreamWait) { EXPECT_FALSE(missing_stream_wait(true)); }
TEST(Lazy, CatchesAnEarlyReadOfPinnedMemory) { EXPECT_FALSE(early_read_of_pinned_memory(true)); }
TEST(Lazy, CatchesAHiddenBlockingCopy) { EXPECT_FALSE(hidden_blocking_copy(true)); }
TEST(Lazy, CatchesAnUnzeroedAccumulator) { EXPECT_FALSE(unzeroed_accumulator(true)); }
TEST(Lazy, CatchesAnAllReduceOnTheWrongStream) {
  EXPECT_FALSE(all_reduce_on_the_wrong_stream(true));
}
TEST(Lazy, CatchesADivergentBarrier) { EXPECT_DEATH(divergent_barrier(true), "divergent barrier"); }
TEST(Lazy, CatchesASkippedShuffle) { EXPECT_DEATH(skipped_shuffle(true), "skipped a shuffle"); }
TEST(Lazy, CatchesAHostReadOfDeviceMemory) {
  EXPECT_DEATH(EXPECT_TRUE(host_read_of_device_memory(true)), "host code touched device memory");
}
TEST(Lazy, CatchesCollectivesOfDifferentLengths) {
  EXPECT_DEATH(two_ranks(true, false), "differs between ranks");
}
TEST(Lazy, CatchesCollectivesInDifferentOrders) {
  EXPECT_DEATH(two_ranks(false, true), "in different orders");
}

TEST(AccessChecks, CatchAHostPointerInAKernel) {
  EXPECT_DEATH(host_pointer_in_a_kernel(true), "not pinned");
}
TEST(AccessChecks, CatchAGlobalAccessOutOfBounds) {
  EXPECT_DEATH(global_out_of_bounds(true), "out of bounds");
}

TEST(OthersFirst, CatchesABufferReusedTooEarly) { EXPECT_FALSE(buffer_reused_too_early(true)); }

TEST(Asan, CatchesAGlobalAccessOutOfBounds) {
  EXPECT_DEATH(global_out_of_bounds(true), "use-after-poison");
}
TEST(Asan, CatchesASharedAccessOutOfBounds) {
  EXPECT_DEATH(shared_out_of_bounds(true), "global-buffer-overflow");
}
TEST(Ubsan, CatchesAMisalignedLoad) { EXPECT_DEATH(misaligned_load(true), "misaligned address"); }

TEST(Tsan, CatchesAMissingAtomic) { EXPECT_DEATH(missing_atomic(true), "data race"); }
TEST(Tsan, CatchesAMissingAtomicBetweenBlocks) {
  EXPECT_DEATH(missing_atomic_between_blocks(true), "data race");
}
TEST(Tsan, CatchesAMissingBarrier) { EXPECT_DEATH(missing_barrier(true), "data race"); }

}  // namespace
}  // namespace rankmeter::emulator
