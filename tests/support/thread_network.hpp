// All-reduces and a mailbox between threads, on links that a test can cut and restore.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "comm/communicator.hpp"

namespace rankmeter::testing {

class ThreadNetwork {
 public:
  struct Traffic {
    std::size_t collectives = 0;
    std::size_t bytes = 0;
    std::size_t letters = 0;
    bool operator==(const Traffic&) const = default;
  };
  enum class Link : std::uint8_t {
    up,
    down,    // Nothing passes until it is up again.
    broken,  // Every call fails.
  };

  explicit ThreadNetwork(int size) : size_(size), ends_(static_cast<std::size_t>(size)) {}

  std::shared_ptr<Communicator> communicator(int rank) {
    return std::make_shared<End>(*this, rank);
  }

  void set_link(int rank, Link link) {
    const std::scoped_lock lock(mutex_);
    state_of(rank).link = link;
  }
  /// From now on, every call of every rank fails.
  void cut() {
    for (int rank = 0; rank < size_; ++rank) set_link(rank, Link::broken);
  }

  /// Returns once that rank has read its clock, and has gone on waiting for an all-reduce.
  void await_polls(int rank) {
    std::unique_lock lock(mutex_);
    const int& polls = state_of(rank).polls;
    const int enough = polls + 3;
    if (!polled_.wait_for(lock, std::chrono::minutes(1), [&] { return polls >= enough; })) {
      throw std::runtime_error("the rank does not wait");
    }
  }

  std::uint64_t epoch_of(int rank) {
    const std::scoped_lock lock(mutex_);
    return state_of(rank).epoch;
  }

  Traffic take_traffic(int rank) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(state_of(rank).traffic, {});
  }

  /// If false, the ranks are as under MPI below MPI_THREAD_MULTIPLE.
  bool threaded = true;

 private:
  struct Round {
    detail::Reduction result;
    int arrived = 0;
    int left = 0;
  };
  struct EndState {
    Link link = Link::up;
    Traffic traffic;
    int polls = 0;
    std::uint64_t epoch = 0;
  };

  class Box final : public detail::Mailbox {
   public:
    Box(ThreadNetwork& network, int rank) : network_(network), rank_(rank) {}

    void post(const std::string& letter) override {
      const auto lock = enter();
      ++network_.state_of(rank_).traffic.letters;
      if (!network_.letters_.emplace(rank_, letter).second) std::abort();
    }
    bool collected() override {
      const auto lock = enter();
      return !network_.letters_.contains(rank_);
    }
    std::optional<std::string> read_bulletin() override {
      const auto lock = enter();
      return network_.bulletin_;
    }
    std::vector<std::string> collect() override {
      const auto lock = enter();
      std::vector<std::string> letters;
      for (auto& [from, letter] : std::exchange(network_.letters_, {})) letters.push_back(letter);
      return letters;
    }
    void announce(const std::string& bulletin) override {
      const auto lock = enter();
      network_.bulletin_ = bulletin;
    }

   private:
    std::unique_lock<std::mutex> enter() {
      std::unique_lock lock(network_.mutex_);
      if (network_.state_of(rank_).link != Link::up) throw std::runtime_error("the cable was cut");
      return lock;
    }

    ThreadNetwork& network_;
    int rank_;
  };

  class End final : public Communicator {
   public:
    End(ThreadNetwork& network, int rank) : network_(network), rank_(rank) {}
    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return network_.size_; }
    [[nodiscard]] bool allows_threads() const override { return network_.threaded; }

    void start(detail::Reduction mine) override {
      const std::scoped_lock lock(network_.mutex_);
      EndState& own = network_.state_of(rank_);
      ++own.traffic.collectives;
      own.traffic.bytes += (mine.sums.size() + mine.maxima.size()) * sizeof(double);
      ++round_.second;
      unsent_ = std::move(mine);
      if (own.link == Link::up) arrive();
    }

    bool wait(std::chrono::nanoseconds slice) override {
      std::unique_lock lock(network_.mutex_);
      EndState& own = network_.state_of(rank_);
      if (own.link == Link::broken) throw std::runtime_error("the cable was cut");
      if (own.link == Link::up && unsent_) arrive();
      ++own.polls;
      network_.polled_.notify_all();
      const Round& round = network_.rounds_[round_];
      return network_.completed_.wait_for(
          lock, std::max<decltype(slice)>(slice, std::chrono::milliseconds(20)),
          [&] { return round.arrived == size() && own.link == Link::up; });
    }

    detail::Reduction finish() override {
      const std::scoped_lock lock(network_.mutex_);
      Round& round = network_.rounds_[round_];
      detail::Reduction result = round.result;
      if (++round.left == size()) network_.rounds_.erase(round_);
      return result;
    }

    std::shared_ptr<detail::Mailbox> open_mailbox() override {
      return std::make_shared<Box>(network_, rank_);
    }
    void restart(std::uint64_t epoch) override {
      const std::scoped_lock lock(network_.mutex_);
      round_ = {epoch, 0};
      network_.state_of(rank_).epoch = epoch;
    }

   private:
    void arrive() {
      detail::Reduction mine = *std::exchange(unsent_, std::nullopt);
      Round& round = network_.rounds_[round_];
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
      if (++round.arrived == size()) network_.completed_.notify_all();
    }

    ThreadNetwork& network_;
    int rank_;
    std::pair<std::uint64_t, int> round_;  // Its epoch, and its number there.
    std::optional<detail::Reduction> unsent_;
  };

  EndState& state_of(int rank) { return ends_[static_cast<std::size_t>(rank)]; }

  int size_;
  std::mutex mutex_;
  std::condition_variable completed_;
  std::condition_variable polled_;
  std::map<std::pair<std::uint64_t, int>, Round> rounds_;
  std::vector<EndState> ends_;
  std::map<int, std::string> letters_;
  std::optional<std::string> bulletin_;
};

}  // namespace rankmeter::testing
