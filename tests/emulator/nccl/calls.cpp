// NCCL's calls. A non-blocking communicator does the work of a call at the second
// ncclCommGetAsyncError after it, so code that does not poll gets ahead of its own collective.
#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "emulator/api.hpp"
#include "emulator/nccl/communicator.hpp"

namespace rankmeter::emulator {
namespace {

using Handle = std::shared_ptr<Communicator>;

std::atomic<NcclFault> injected = NcclFault::none;
std::atomic<int> claimed_version = 0;

struct Group {
  int depth = 0;
  Handle communicator;
  std::vector<Collective> requests;
  ncclResult_t error = ncclSuccess;
};
thread_local Group group;

ncclResult_t nccl_call(const std::function<ncclResult_t()>& body) {
  ncclResult_t result = ncclUnhandledCudaError;
  call_without_context([&] { result = body(); });
  return result;
}

Handle find(ncclComm_t handle) {
  for (const Handle& communicator : communicators()) {
    if (reinterpret_cast<ncclComm_t>(communicator.get()) == handle) return communicator;
  }
  fail("an NCCL communicator was used after it was destroyed or aborted");
}

/// NCCL_HOSTID makes one GPU pass for several.
std::uint64_t gpu_identity(int device) {
  const char* host = std::getenv("NCCL_HOSTID");
  return std::hash<std::string>{}(host != nullptr ? host : "") + static_cast<unsigned>(device);
}

ncclResult_t try_to_join(Communicator& own) {
  const Board& board = *own.board;
  for (int rank = 0; rank < board.ranks(); ++rank) {
    if (!board.seat(rank).taken) return ncclInProgress;
  }
  for (int rank = 0; rank < board.ranks(); ++rank) {
    for (int other = 0; other < rank; ++other) {
      if (board.seat(rank).gpu == board.seat(other).gpu) return ncclInvalidUsage;
    }
  }
  own.joined = true;
  return ncclSuccess;
}

/// Does the work of the call that is in progress, if it can be done.
void proceed(const Handle& own) {
  if (own->state != ncclInProgress) return;
  own->state = own->joined ? ncclSuccess : try_to_join(*own);
  for (const Collective& request : std::exchange(own->to_issue, {})) issue(own, request);
}

ncclResult_t begin(const Handle& own) {
  own->state = ncclInProgress;
  own->polled = false;
  if (!own->blocking) return ncclInProgress;
  for (proceed(own); own->state == ncclInProgress; proceed(own)) pause_unlocked();
  return own->state;
}

ncclResult_t end_group() {
  Group ended = std::exchange(group, {});
  if (ended.error != ncclSuccess || ended.requests.empty()) return ended.error;
  count(&Counters::collectives);
  for (Collective& request : ended.requests) request.signature.group_size = ended.requests.size();
  ended.communicator->to_issue = std::move(ended.requests);
  return begin(ended.communicator);
}

ncclResult_t add_to_group(const Handle& own, Collective request) {
  if (own->state == ncclInProgress) fail("NCCL was called while an earlier call was in progress");
  if (group.communicator && group.communicator != own) {
    fail("a group over several communicators is not emulated");
  }
  if (request.fault == NcclFault::launch_fails) own->state = ncclSystemError;
  if (own->state != ncclSuccess) return group.error = own->state;
  count(&Counters::all_reduces);
  count(&Counters::reduced_bytes,
        static_cast<std::int64_t>(request.signature.count * size_of(request.signature.type)));
  request.signature.place_in_group = group.requests.size();
  group.communicator = own;
  group.requests.push_back(request);
  return ncclSuccess;
}

ncclResult_t submit(ncclComm_t handle, Collective request) {
  request.fault = nccl_fault();
  ncclGroupStart();
  const ncclResult_t added = nccl_call([&] { return add_to_group(find(handle), request); });
  const ncclResult_t ended = ncclGroupEnd();
  return added != ncclSuccess ? added : ended;
}

/// Its collectives that are still queued end without a result.
void forget(const Handle& own) {
  own->closed = true;
  own->unfinished.clear();
  own->last = nullptr;
  std::erase(communicators(), own);
  --held().communicators;
}

}  // namespace

NcclFault nccl_fault() { return injected; }
void set_nccl_fault(NcclFault fault) { injected = fault; }
void set_nccl_version(int code) { claimed_version = code; }

}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

ncclResult_t ncclGetVersion(int* version) {
  *version = claimed_version != 0 ? claimed_version.load() : NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclInProgress:
      return "NCCL operation in progress";
    case ncclInvalidUsage:
      return "invalid usage";
    case ncclInvalidArgument:
      return "invalid argument";
    case ncclUnhandledCudaError:
      return "unhandled cuda error";
    default:
      return "unhandled system error";
  }
}

const char* ncclGetLastError(ncclComm_t /*handle*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = Board::create();
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return nccl_call([&] {
    *handle = nullptr;
    if (rank < 0 || rank >= ranks || ranks > Board::max_ranks) return ncclInvalidArgument;
    make_context();
    count(&Counters::blocking_calls);
    const bool blocking = config == nullptr || config->blocking != 0;
    const Handle own = std::make_shared<Communicator>(
        Communicator{Board::open(id, ranks), rank, current_device(), blocking});
    const NcclFault fault = nccl_fault();
    if (!own->board || (blocking && fault == NcclFault::init_fails)) return ncclSystemError;

    communicators().push_back(own);
    ++held().communicators;
    *handle = reinterpret_cast<ncclComm_t>(own.get());
    if (fault == NcclFault::init_fails) {
      own->state = ncclSystemError;
      return ncclInProgress;
    }
    own->board->seat(rank).gpu = gpu_identity(own->device);
    own->board->seat(rank).taken = fault != NcclFault::init_hangs;
    if (ranks > 1) start_answering_peers();
    return begin(own);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(handle, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommUserRank(ncclComm_t handle, int* rank) {
  return nccl_call([&] {
    *rank = find(handle)->rank;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommCount(ncclComm_t handle, int* ranks) {
  return nccl_call([&] {
    *ranks = find(handle)->board->ranks();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommCuDevice(ncclComm_t handle, int* device) {
  return nccl_call([&] {
    *device = find(handle)->device;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  return nccl_call([&] {
    const Handle own = find(handle);
    if (std::exchange(own->polled, true)) proceed(own);
    *state = own->state;
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return ncclInvalidUsage;
  if (--group.depth > 0) return ncclSuccess;
  const ncclResult_t result = nccl_call(end_group);
  group = {};
  return result;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t handle, cudaStream_t stream) {
  return submit(handle, {from, to, {count, type, reduction}, stream});
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t handle, cudaStream_t stream) {
  return submit(handle, {from, to, {count, type, ncclSum, Pattern::broadcast, root}, stream});
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t handle,
                       cudaStream_t stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, handle, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t handle, cudaStream_t stream) {
  return submit(handle, {from, to, {count, type, ncclSum, Pattern::all_gather}, stream});
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  return nccl_call([&] {
    const Handle own = find(handle);
    if (own->blocking) wait_for({own->last});
    return own->state == ncclSuccess ? begin(own) : own->state;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return nccl_call([&] {
    const Handle own = find(handle);
    wait_for({own->last});
    forget(own);
    return ncclSuccess;
  });
}

// It works on a failed device too.
ncclResult_t ncclCommAbort(ncclComm_t handle) {
  if (handle == nullptr) return ncclSuccess;
  const std::lock_guard lock(big_lock());
  count(&Counters::nccl_aborts);
  count(&Counters::blocking_calls);
  forget(find(handle));
  return ncclSuccess;
}
