// The memory that the ranks of one NCCL communicator share. Like NCCL itself, it needs nothing but
// the unique id: ranks may be processes or threads, whatever the state and thread level of MPI.
#pragma once

#include <nccl.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace rankmeter::emulator {

enum class Pattern : std::uint8_t { all_reduce, broadcast, all_gather };

/// What every rank must say alike of a collective.
struct Signature {
  std::size_t count = 0;
  ncclDataType_t type = ncclFloat64;
  ncclRedOp_t reduction = ncclSum;
  Pattern pattern = Pattern::all_reduce;
  int root = 0;
  std::size_t place_in_group = 0;
  std::size_t group_size = 0;

  bool operator==(const Signature&) const = default;
};

/// How far a rank had got on another of its device's communicators, when it issued an all-reduce.
struct Precedent {
  std::uint64_t board = 0;  ///< 0 in an unused entry.
  int rank = 0;             ///< On that communicator.
  std::uint64_t issued = 0;
};
using Precedents = std::array<Precedent, 8>;

struct Contribution {
  Signature signature;
  Precedents precedents;
  alignas(8) std::array<std::byte, std::size_t{32} << 20U> data;
};

/// Written by one rank and read by all. It starts as zeros.
struct Seat {
  std::atomic<bool> taken;
  std::uint64_t gpu;
  std::atomic<std::uint64_t> issued;  ///< All-reduces that were queued.
  std::atomic<std::uint64_t> posted;  ///< All-reduces that their stream has reached.
  /// They alternate. A rank posts n + 2 after all have posted n + 1, and so have finished with n.
  std::array<Contribution, 2> contributions;
};

class Board {
 public:
  static constexpr int max_ranks = 16;

  static ncclUniqueId create();
  /// Null if the process that made the id has ended.
  static std::unique_ptr<Board> open(const ncclUniqueId& id, int ranks);

  Board(std::uint64_t id, Seat* seats, int ranks) : id_(id), seats_(seats), ranks_(ranks) {}
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] Seat& seat(int rank) const { return seats_[rank]; }

 private:
  std::uint64_t id_;
  Seat* seats_;
  int ranks_;
};

}  // namespace rankmeter::emulator
