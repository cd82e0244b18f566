#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "comm/c10d/place.hpp"
#include "comm/communicator.hpp"

namespace rankmeter::detail::store {

/// The all-reduces of one epoch. Each edge of the tree is a pair of keys, which are deleted as they
/// are read, so the store does not grow.
class Tree {
 public:
  /// Without a connection, the first all-reduce makes one.
  Tree(Place place, StorePtr connection)
      : place_(std::move(place)), store_(std::move(connection)) {}

  /// Collective, and one thread at a time. Only `abandon` ends its wait for a peer.
  Reduction all_reduce(Reduction operands);

  // Any thread may call these, and they do not wait.

  void abandon() { abandoned_ = true; }
  /// It has a connection of its own, since this one's may be broken or blocked.
  [[nodiscard]] std::shared_ptr<Tree> successor(std::uint64_t epoch) const;

 private:
  [[nodiscard]] std::string key(std::uint64_t epoch, int child, const char* direction) const;
  [[nodiscard]] std::string up(int child) const { return key(epoch_, child, "up"); }
  [[nodiscard]] std::string down(int child) const { return key(epoch_, child, "down"); }

  void connect();
  /// Deletes the keys that this rank may have set in that epoch.
  void tidy(std::uint64_t epoch);
  void reduce_piece(std::span<double> values, std::size_t sums);
  void send(const std::string& key, std::span<const double> values);
  void receive(int peer, const std::string& key, std::span<double> values);
  void await(const std::string& key, bool present);

  const Place place_;
  StorePtr store_;
  std::uint64_t epoch_ = 0;
  std::uint64_t earlier_epoch_ = 0;  // The last in which this rank may have left keys.
  std::atomic<bool> connected_ = store_ != nullptr;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace rankmeter::detail::store
