// The collectives themselves, and the checks that all ranks mean the same one.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <string>
#include <thread>
#include <utility>

#include "emulator/api.hpp"
#include "emulator/memory.hpp"
#include "emulator/nccl/communicator.hpp"
#include "emulator/streams.hpp"

namespace rankmeter::emulator {
namespace {

template <typename Visitor>
auto visit_type(ncclDataType_t type, Visitor visitor) {
  switch (type) {
    case ncclInt8:
      return visitor(std::int8_t{});
    case ncclUint8:
      return visitor(std::uint8_t{});
    case ncclInt32:
      return visitor(std::int32_t{});
    case ncclInt64:
      return visitor(std::int64_t{});
    case ncclFloat32:
      return visitor(float{});
    case ncclFloat64:
      return visitor(double{});
    default:
      fail("this NCCL data type is not emulated");
  }
}

/// Min and max drop NaN, as NCCL's do.
template <typename T>
T combine(ncclRedOp_t reduction, T a, T b) {
  switch (reduction) {
    case ncclSum:
      return static_cast<T>(a + b);
    case ncclMax:
      return b > a || std::isnan(a) ? b : a;
    case ncclMin:
      return b < a || std::isnan(a) ? b : a;
    default:
      fail("this NCCL reduction is not emulated");
  }
}

Contribution& contribution(const Board& board, int rank, const Collective& request) {
  return board.seat(rank).contributions.at(request.number % 2);
}

const Communicator* find_beside(const Communicator& own, std::uint64_t board) {
  for (const auto& other : communicators()) {
    if (other->board->id() == board && other->device == own.device) return other.get();
  }
  return nullptr;
}

std::string describe(const Signature& signature, int rank) {
  return "rank " + std::to_string(rank) + " has " + std::to_string(signature.count) +
         " elements of type " + std::to_string(signature.type) + " under reduction " +
         std::to_string(signature.reduction) + ", in a group of " +
         std::to_string(signature.group_size);
}

/// Fails if two ranks have issued another communicator's all-reduce on opposite sides of this one.
void check_order(const Communicator& own, const Precedents& ours, const Precedents& theirs) {
  for (const Precedent& mine : ours) {
    const Communicator* other = find_beside(own, mine.board);
    if (other == nullptr) continue;
    for (const Precedent& peer : theirs) {
      if (peer.board != mine.board || peer.issued == mine.issued) continue;
      const Precedent& behind = peer.issued < mine.issued ? peer : mine;
      if (other->board->seat(behind.rank).issued > behind.issued) {
        fail("ranks issued the collectives of two communicators in different orders");
      }
    }
  }
}

/// How many ranks have reached the all-reduce. Fails if one of them means another.
int arrivals(const Communicator& own, const Collective& request) {
  int arrived = 0;
  for (int rank = 0; rank < own.board->ranks(); ++rank) {
    if (own.board->seat(rank).posted <= request.number) continue;
    ++arrived;
    const Contribution& theirs = contribution(*own.board, rank, request);
    if (theirs.signature != request.signature) {
      fail("a collective differs between ranks: " + describe(request.signature, own.rank) + "; " +
           describe(theirs.signature, rank));
    }
    check_order(own, request.precedents, theirs.precedents);
  }
  return arrived;
}

void expose(const void* buffer, const Signature& signature) {
  if (signature.count > 0 &&
      find_allocation(buffer, signature.count * size_of(signature.type)) == nullptr) {
    fail("the buffer of an all-reduce is too short, freed, or pageable memory");
  }
  expose_device_memory();
}

void post(const Communicator& own, const Collective& request) {
  Contribution& mine = contribution(*own.board, own.rank, request);
  const std::size_t bytes = request.signature.count * size_of(request.signature.type);
  if (bytes > mine.data.size()) fail("all-reduces of over 32 MiB are not emulated");
  mine.signature = request.signature;
  mine.precedents = request.precedents;
  for (Precedent& precedent : mine.precedents) {
    if (find_beside(own, precedent.board) == nullptr) precedent = {};  // Aborted since.
  }
  expose(request.from, request.signature);
  std::copy_n(static_cast<const std::byte*>(request.from), bytes, mine.data.begin());
  ++own.board->seat(own.rank).posted;
}

void reduce(const Board& board, const Collective& request) {
  expose(request.to, request.signature);
  visit_type(request.signature.type, [&]<typename T>(T /*tag*/) {
    const auto values = [&](int rank) {
      return reinterpret_cast<const T*>(contribution(board, rank, request).data.data());
    };
    for (std::size_t i = 0; i < request.signature.count; ++i) {
      T result = values(0)[i];
      for (int rank = 1; rank < board.ranks(); ++rank) {
        result = combine(request.signature.reduction, result, values(rank)[i]);
      }
      static_cast<T*>(request.to)[i] =
          request.fault == NcclFault::wrong_answer ? result + 1 : result;
    }
  });
}

/// For a broadcast and an all-gather.
void distribute(const Board& board, const Collective& request) {
  Signature whole = request.signature;
  const std::size_t bytes = whole.count * size_of(whole.type);
  const int givers = whole.pattern == Pattern::all_gather ? board.ranks() : 1;
  whole.count *= static_cast<std::size_t>(givers);
  expose(request.to, whole);
  auto* to = static_cast<std::byte*>(request.to);
  for (int rank = whole.root; rank < whole.root + givers; ++rank) {
    to = std::copy_n(contribution(board, rank, request).data.begin(), bytes, to);
  }
}

bool try_to_finish(Communicator& own, const Collective& request) {
  if (own.closed) return true;
  if (request.fault == NcclFault::async_error) own.state = ncclSystemError;
  if (request.fault == NcclFault::async_error || request.fault == NcclFault::never_finishes) {
    return false;
  }
  if (own.board->seat(own.rank).posted == request.number) post(own, request);
  if (arrivals(own, request) < own.board->ranks()) return false;
  (request.signature.pattern == Pattern::all_reduce ? reduce : distribute)(*own.board, request);
  own.unfinished.erase(own.unfinished.begin());
  return true;
}

void answer_peers() {
  const std::lock_guard lock(big_lock());
  for (const auto& own : communicators()) {
    if (own->unfinished.empty()) continue;
    const std::shared_ptr<Collective> next = own->unfinished.front();
    if (arrivals(*own, *next) > 0) advance({next->work.lock()});
  }
}

}  // namespace

std::vector<std::shared_ptr<Communicator>>& communicators() {
  return immortal<std::vector<std::shared_ptr<Communicator>>>();
}

std::size_t size_of(ncclDataType_t type) {
  return visit_type(type, [](auto value) { return sizeof value; });
}

void issue(const std::shared_ptr<Communicator>& communicator, const Collective& request) {
  Stream& stream = find_stream(request.stream);
  if (stream.capture) fail("NCCL inside a graph is not emulated");
  if (stream.device != communicator->device) fail("an all-reduce is on another device's stream");
  const auto queued = std::make_shared<Collective>(request);
  std::size_t used = 0;
  for (const auto& other : communicators()) {
    if (other == communicator || other->device != communicator->device) continue;
    if (used == queued->precedents.size()) break;
    queued->precedents.at(used++) = {other->board->id(), other->rank,
                                     other->board->seat(other->rank).issued};
  }
  queued->number = communicator->board->seat(communicator->rank).issued++;
  communicator->unfinished.push_back(queued);
  communicator->last = enqueue_at_once(
      stream, [=] { return try_to_finish(*communicator, *queued); }, {communicator->last});
  queued->work = communicator->last;
}

void start_answering_peers() {
  static bool started = false;
  if (std::exchange(started, true)) return;
  std::thread([] {
    for (;;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      answer_peers();
    }
  }).detach();
}

}  // namespace rankmeter::emulator
