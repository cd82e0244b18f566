// The all-reduce after a restart.
//
// MPI cannot cancel a collective, so one that was given up blocks all later ones on its
// communicator. A new communicator for each epoch would not do: the old ones could never be freed,
// MPICH has about 2,000, and in Open MPI an unfinished MPI_Comm_idup can hold up the trainer's own.
// Single messages need none, since each says which epoch it belongs to.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "comm/communicator.hpp"
#include "comm/mpi/channel.hpp"

namespace rankmeter::detail::mpi {

/// One rank's place in a tree of ranks. One thread at a time.
class Tree {
 public:
  explicit Tree(Channel& channel);

  /// Forgets the all-reduce before it, if that has not ended.
  void start(std::uint64_t epoch, Reduction operands);
  /// Does not wait. Says whether the all-reduce has ended.
  bool advance();
  Reduction finish() { return std::move(values_); }

 private:
  struct Edge {
    int peer;
    std::optional<Transfer> incoming{};
    std::string held{};  // It may belong to an epoch that this rank has yet to reach.
    std::list<Transfer> outgoing{};
    bool heard = false;
    bool told = false;
  };

  std::optional<Reduction> receive(Edge& edge);
  void send(Edge& edge);

  Channel& channel_;
  std::optional<Edge> parent_;
  std::list<Edge> children_;
  std::uint64_t epoch_ = 0;
  Reduction values_;
};

}  // namespace rankmeter::detail::mpi
