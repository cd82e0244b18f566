// The controls of the CUDA and NCCL emulator. Tests reach everything else through the real
// cuda_runtime.h and nccl.h. All of these are thread-safe. See docs/contributing/testing.md.
//
// Queued work runs only when something awaits it: a blocking call, a repeated query, or a peer
// that has reached the same all-reduce. RANKMETER_EMULATOR_ORDER is `lazy` (the default), which
// runs nothing else, or `others_first`, which first runs all that it can on the other streams.
//
// The emulator is one shared library, which the product never links. It is our reading of CUDA's
// rules:
//
// - Kernels are compiled as C++, and each CUDA thread is a fiber. A warp runs as far ahead of the
//   next as barriers allow. The cost follows the number of threads launched. nvcc fuses
//   multiply-adds and the emulator may not, so compare with a tolerance.
// - The second query of an event or stream awaits work, and so does a backlog of 4,096 operations.
//   Polling mapped memory awaits nothing. `others_first` also runs a kernel's threads in reverse.
// - Host code cannot touch device memory, except while queued work runs. New memory holds 0xff,
//   which is NaN, and no address is used twice.
// - Graph capture follows CUDA's rules for the three modes, for other threads, for the legacy
//   stream, and for streams that fork and join. NCCL inside a graph and external event nodes end
//   the process with a message.
// - NCCL's ranks meet in shared memory, as processes or threads. A non-blocking communicator queues
//   a group only when it is polled. The machine's own NCCL and driver are never loaded.
//
// Outside tests/cuda, link rankmeter_emulated in place of rankmeter::rankmeter, and add a test's
// own kernels with rankmeter_emulated_sources. They may use only intrinsics and static __shared__
// memory. A call or intrinsic that is not emulated fails to link or compile: add it to the file of
// its kind, or to device_code.hpp. self/planted_bugs.cu lists what each configuration catches.
//
// To check that a write does not wait, hold its stream with a `Gate`, and compare
// `thread_counters().blocking_calls` before and after it.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <memory>

namespace rankmeter::emulator {

/// Calls made so far, counted when they are made and not when their work runs.
struct Counters {
  std::int64_t launches = 0;        ///< Kernels, captured ones too; not the replays of a graph.
  std::int64_t copies = 0;          ///< Copies and memsets.
  std::int64_t collectives = 0;     ///< NCCL groups. An all-reduce outside a group is one.
  std::int64_t all_reduces = 0;     ///< Calls of ncclAllReduce, or of another collective.
  std::int64_t reduced_bytes = 0;   ///< Their sizes.
  std::int64_t allocations = 0;     ///< Of device or pinned memory.
  std::int64_t kernel_loads = 0;    ///< First launches, or cudaFuncGetAttributes, of a kernel.
  std::int64_t blocking_calls = 0;  ///< Synchronisations, pageable copies, cudaMalloc, cudaFree...
  std::int64_t nccl_aborts = 0;
  std::int64_t full_queues = 0;  ///< Calls that had to wait for room on their stream.

  bool operator==(const Counters&) const = default;
};
Counters operator-(const Counters& after, const Counters& before);

/// Of the whole process, and of the calling thread alone.
Counters counters();
Counters thread_counters();

/// Calls of any kind that this thread has made to the runtime and the driver.
std::int64_t thread_calls();

/// What has been made and not yet released.
struct Resources {
  std::int64_t device_bytes = 0;
  std::int64_t pinned_bytes = 0;
  std::int64_t streams = 0;
  std::int64_t events = 0;
  std::int64_t communicators = 0;

  bool operator==(const Resources&) const = default;
};
Resources resources();

/// Holds up what is later queued on a stream, as a long kernel would, until it opens or dies.
class Gate {
 public:
  explicit Gate(cudaStream_t stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  void open() { *open_ = true; }

 private:
  std::shared_ptr<std::atomic<bool>> open_ = std::make_shared<std::atomic<bool>>(false);
};

/// There are RANKMETER_EMULATOR_DEVICES or 4 at first, and at most 8. An ordinal is the same GPU
/// in every process, so ranks can share one. With 0, calls fail as they do without a driver.
void set_device_count(int count);

/// Whether any call has made this device's primary context.
bool has_context(int device);

/// Makes CUDA calls return `error`, as after a kernel's fault, until it is set to cudaSuccess.
void set_device_error(cudaError_t error);

/// Makes launches return `error`, as without code for the card, until it is set to cudaSuccess.
void set_launch_error(cudaError_t error);

/// What the driver says of itself and of the cards, as in 12020 and 75. No call goes by them.
void set_driver_version(int version);
void set_compute_capability(int capability);

/// A call waits while its stream has this many unfinished operations. With 0, as at first, none
/// does.
void set_queue_depth(int operations);

/// Makes allocations of device and pinned memory fail.
void set_out_of_memory(bool out);

enum class NcclFault : std::uint8_t {
  none,
  missing,         ///< dlopen does not find the library.
  init_fails,      ///< Initialisation fails here, so it never ends on the other ranks.
  init_hangs,      ///< Initialisation never ends, on any rank.
  wrong_answer,    ///< All-reduces succeed, with every element 1 too high on this rank.
  launch_fails,    ///< ncclAllReduce returns an error here, so the others' never ends.
  async_error,     ///< All-reduces end only by an abort; this rank's communicator has an error.
  never_finishes,  ///< All-reduces end only by an abort; no rank sees an error.
};

/// Applies to the NCCL calls that this process makes from now on.
void set_nccl_fault(NcclFault fault);
/// What `ncclGetVersion` gives, such as 22105. With 0 it is that of nccl.h.
void set_nccl_version(int code);

}  // namespace rankmeter::emulator
