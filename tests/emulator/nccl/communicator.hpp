// One rank's end of an NCCL communicator. All of it needs the lock.
#pragma once

#include <nccl.h>

#include <memory>
#include <vector>

#include "emulator/board.hpp"
#include "emulator/emulator.hpp"
#include "emulator/work.hpp"

namespace rankmeter::emulator {

struct Collective {
  const void* from = nullptr;
  void* to = nullptr;
  Signature signature;
  cudaStream_t stream = nullptr;
  NcclFault fault = NcclFault::none;  ///< As it was at the call.
  std::uint64_t number = 0;
  Precedents precedents{};
  std::weak_ptr<Operation> work{};
};

struct Communicator {
  std::unique_ptr<Board> board;
  int rank = 0;
  int device = 0;
  bool blocking = true;
  bool joined = false;  ///< Whether all ranks have been seen.
  bool polled = false;  ///< Whether ncclCommGetAsyncError has said that a call is in progress.
  bool closed = false;
  ncclResult_t state = ncclInProgress;
  std::vector<Collective> to_issue{};  ///< A group that is in progress.
  std::vector<std::shared_ptr<Collective>> unfinished{};
  Work last{};
};

/// Those that are neither destroyed nor aborted.
std::vector<std::shared_ptr<Communicator>>& communicators();

std::size_t size_of(ncclDataType_t type);

/// Queues a collective on its stream, behind the communicator's earlier ones.
void issue(const std::shared_ptr<Communicator>& communicator, const Collective& request);

/// From now on a thread runs each all-reduce that a peer has reached. Without it, a rank that
/// waited for one would never get an answer from a rank that sits in MPI_Barrier.
void start_answering_peers();

/// What NCCL's calls, and dlopen, are to do wrong.
NcclFault nccl_fault();

}  // namespace rankmeter::emulator
