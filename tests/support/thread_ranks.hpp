// Ranks as threads, with doubles for everything outside the core.
#pragma once

#include <algorithm>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/access.hpp"
#include "support/thread_network.hpp"

namespace rankmeter::testing {

class ThreadRanks : public ThreadNetwork {
 public:
  explicit ThreadRanks(int size) : ThreadNetwork(size), ranks_(size) {
    backends.open_sinks = [](const auto&, const auto&) {
      return std::vector<std::shared_ptr<Sink>>();
    };
    backends.devices.open = [](auto) { return nullptr; };
    backends.devices.locate_memory = [](auto) { return detail::any_device; };
    backends.print_warning = [this](auto, std::string_view message) {
      const std::scoped_lock lock(warnings_mutex_);
      warnings_.emplace_back(message);
    };
  }

  /// Runs `body(rank)` on a thread for each rank.
  void run(const std::function<void(int)>& body) const {
    std::vector<std::jthread> threads;
    threads.reserve(static_cast<std::size_t>(ranks_));
    for (int rank = 0; rank < ranks_; ++rank) threads.emplace_back(body, rank);
  }

  /// By default it flushes only when told to.
  Logger open(int rank = 0, Options options = {}) {
    options.every = options.every.value_or(0);
    return detail::Access::open(std::move(options), communicator(rank), backends);
  }

  std::ptrdiff_t warnings_with(std::string_view text) {
    const std::scoped_lock lock(warnings_mutex_);
    return std::ranges::count_if(warnings_,
                                 [&](const auto& line) { return line.find(text) != line.npos; });
  }

  detail::Backends backends;

 private:
  int ranks_;
  std::mutex warnings_mutex_;
  std::vector<std::string> warnings_;
};

}  // namespace rankmeter::testing
