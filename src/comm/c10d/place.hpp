// What the parts of the store's communicator share.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <vector>

namespace rankmeter::detail::store {

using Store = ::c10d::Store;
using StorePtr = c10::intrusive_ptr<Store>;

/// A rank's place in a tree of ranks, so that its traffic does not depend on the size of the job.
struct Place {
  static constexpr int fan_in = 4;

  StorePtr trainer_store;  // It may be the server.
  int rank;
  int size;
  std::string job{};  // Begins each key. No other communicator has had it.

  [[nodiscard]] int parent() const { return (rank - 1) / fan_in; }

  [[nodiscard]] std::vector<int> children() const {
    std::vector<int> all;
    for (int child = rank * fan_in + 1; child <= (rank + 1) * fan_in && child < size; ++child) {
      all.push_back(child);
    }
    return all;
  }

  /// A new connection, since a thread that waits for the store holds up all others on its one.
  [[nodiscard]] StorePtr connect() const {
    return c10::make_intrusive<::c10d::PrefixStore>("rankmeter", trainer_store->clone());
  }
};

/// Polls, since a store's own wait cannot be interrupted. Each pause is a quarter of the time
/// waited so far, so ranks that wait for a straggler put little load on the store.
template <typename Condition>
void poll_until(const Condition& holds) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!holds()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 4, 100us, 50ms));
  }
}

}  // namespace rankmeter::detail::store
