// Ranks as threads, with doubles for everything outside the core.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "comm/communicator.hpp"
#include "runtime/access.hpp"

namespace rankmeter::testing {

class ThreadRanks {
 public:
  struct Traffic {
    std::size_t collectives = 0;
    std::size_t bytes = 0;
    bool operator==(const Traffic&) const = default;
  };

  explicit ThreadRanks(int size)
      : size_(size), traffic_(static_cast<std::size_t>(size)), polls_(traffic_.size()) {
    backends.open_sinks = [](const auto&, const auto&) {
      return std::vector<std::shared_ptr<Sink>>();
    };
    backends.devices.open = [](auto) { return nullptr; };
    backends.devices.locate_memory = [](auto) { return detail::any_device; };
    backends.print_warning = [this](int, std::string_view message) {
      const std::scoped_lock lock(mutex_);
      warnings_.emplace_back(message);
    };
  }

  /// Runs `body(rank)` on a thread for each rank.
  void run(const std::function<void(int)>& body) const {
    std::vector<std::jthread> threads;
    threads.reserve(static_cast<std::size_t>(size_));
    for (int rank = 0; rank < size_; ++rank) threads.emplace_back(body, rank);
  }

  std::shared_ptr<Communicator> communicator(int rank) {
    return std::make_shared<End>(*this, rank);
  }

  /// By default it flushes only when told to.
  Logger open(int rank = 0, Options options = {}) {
    options.every = options.every.value_or(0);
    return detail::Access::open(std::move(options), communicator(rank), backends);
  }

  /// From now on, every all-reduce fails.
  void cut() {
    const std::scoped_lock lock(mutex_);
    cut_ = true;
  }

  /// Returns once that rank has read its clock, and has gone on waiting for an all-reduce.
  void await_polls(int rank) {
    std::unique_lock lock(mutex_);
    const int& polls = polls_[static_cast<std::size_t>(rank)];
    const int enough = polls + 3;
    if (!polled_.wait_for(lock, std::chrono::minutes(1), [&] { return polls >= enough; })) {
      throw std::runtime_error("the rank does not wait");
    }
  }

  Traffic take_traffic(int rank) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(traffic_[static_cast<std::size_t>(rank)], {});
  }

  std::ptrdiff_t warnings_with(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::count_if(warnings_,
                                 [&](const auto& line) { return line.find(text) != line.npos; });
  }

  detail::Backends backends;

 private:
  struct Round {
    detail::Reduction result;
    int arrived = 0;
    int left = 0;
  };

  class End final : public Communicator {
   public:
    End(ThreadRanks& job, int rank) : job_(job), rank_(rank) {}
    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return job_.size_; }

    void start(detail::Reduction mine) override {
      const std::scoped_lock lock(job_.mutex_);
      Traffic& traffic = job_.traffic_[static_cast<std::size_t>(rank_)];
      ++traffic.collectives;
      traffic.bytes += (mine.sums.size() + mine.maxima.size()) * sizeof(double);
      Round& round = job_.rounds_[++round_];
      auto& [sums, maxima] = round.result;
      if (round.arrived == 0) {
        round.result = std::move(mine);
      } else if (sums.size() != mine.sums.size() || maxima.size() != mine.maxima.size()) {
        std::abort();  // The ranks have parted ways, which nothing must cause.
      } else {
        double* sum = sums.data();
        double* most = maxima.data();
        const double* my_sum = mine.sums.data();
        const double* my_most = mine.maxima.data();
        for (std::size_t i = sums.size(); i-- > 0;) sum[i] += my_sum[i];
        for (std::size_t i = maxima.size(); i-- > 0;)
          most[i] = most[i] < my_most[i] ? my_most[i] : most[i];
      }
      if (++round.arrived == size()) job_.completed_.notify_all();
    }

    bool wait(std::chrono::nanoseconds slice) override {
      std::unique_lock lock(job_.mutex_);
      if (job_.cut_) throw std::runtime_error("the cable was cut");
      ++job_.polls_[static_cast<std::size_t>(rank_)];
      job_.polled_.notify_all();
      const Round& round = job_.rounds_[round_];
      return job_.completed_.wait_for(
          lock, std::max<decltype(slice)>(slice, std::chrono::milliseconds(20)),
          [&] { return round.arrived == size(); });
    }

    detail::Reduction finish() override {
      const std::scoped_lock lock(job_.mutex_);
      Round& round = job_.rounds_[round_];
      detail::Reduction result = round.result;
      if (++round.left == size()) job_.rounds_.erase(round_);
      return result;
    }

   private:
    ThreadRanks& job_;
    int rank_;
    int round_ = 0;
  };

  int size_;
  std::mutex mutex_;
  std::condition_variable completed_;
  std::map<int, Round> rounds_;
  std::vector<Traffic> traffic_;
  std::vector<int> polls_;
  std::condition_variable polled_;
  std::vector<std::string> warnings_;
  bool cut_ = false;
};

}  // namespace rankmeter::testing
