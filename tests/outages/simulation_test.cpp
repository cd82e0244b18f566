// Seeded jobs that mix delays, cut links, failures and deaths. Timeouts are real and short, so each
// run takes a course of its own, and the properties hold on any. $RANKMETER_TEST_RANKS sets one
// size for a single job.
//
//   RANKMETER_TEST_RANKS=1024 build/test/bin/outages_tests --gtest_filter='Simulation.*'
//
// That passed in 86 s on 2 cores: after a failed link, two more faults and a death, 19 of the
// primary's 42 reports were whole and equal to the model, and the other 23 held only its own
// values. The ranks are threads, so this checks the protocol and says nothing about a real store's
// load.
#include <gtest/gtest.h>

#include <barrier>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <random>
#include <set>

#include "support/live_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using Link = ThreadRanks::Link;

constexpr std::int64_t every = 2;
constexpr std::int64_t steps_between_faults = 14;

struct Fault {
  enum Kind : std::uint8_t { delay, cut_link, broken_link } kind;
  int rank;
  Seconds length;
};

/// No two sets of writes have the same sum, but by a great chance.
double value_of(int rank, std::int64_t step) {
  return static_cast<double>(std::minstd_rand(rank * 100'003 + step * step + 1)() % 1'000'000);
}
bool is_nan_at(int rank, std::int64_t step) { return (rank * 7 + step) % 23 == 0 && rank < 3; }

class Simulation {
 public:
  Simulation(unsigned seed, int size, Seconds timeout)
      : size_(size), timeout_(timeout), in_lockstep_(seed % 2 == 0), job_(size), lockstep_(size) {
    std::mt19937 random(seed);
    for (std::int64_t i = 0; i < 3; ++i) {
      const auto kind = static_cast<Fault::Kind>(random() % 3);
      const auto step = 3 + i * steps_between_faults + static_cast<std::int64_t>(random() % 10);
      const double timeouts = 0.5 + static_cast<double>(random() % 30) / 10;
      faults_[step] = {kind, static_cast<int>(random() % size), timeouts * timeout};
    }
    if (seed % 3 == 0) death_ = 1 + static_cast<int>(random() % (size - 1));
    // The start has no deadline.
    job_.backends.clock.peer_timeouts = [this] {
      const auto began = began_.load();
      return detail::SteadyTime(began == detail::never ? std::chrono::nanoseconds()
                                                       : detail::steady_now() - began);
    };
  }

  void run() {
    std::barrier opened(size_, [&]() noexcept { began_ = detail::steady_now(); });
    job_.run([&](int rank) {
      Logger log = job_.open(rank, {.every = every, .timeout = timeout_, .sinks = {sink_}});
      opened.arrive_and_wait();
      train(log);
    });
    check_the_log();
  }

  [[nodiscard]] const LiveSink& sink() const { return *sink_; }

 private:
  /// Goes on until the ranks are together again after the last fault. Then one may die.
  void train(Logger& log) {
    const int rank = log.rank();
    std::deque<Flush> flushes;
    std::vector<std::jthread> repairs;
    for (std::int64_t step = 1; step <= last_step_; ++step) {
      if (const auto fault = faults_.find(step);
          fault != faults_.end() && fault->second.rank == rank) {
        strike(fault->second, repairs);
      }
      if (rank == death_ && step + 2 * every == last_step_) return die(log);
      write(log, step);
      if (auto flush = log.step(step)) flushes.push_back(*flush);
      // No rank gets more than a few windows ahead of its reports, so the last step can be named.
      for (; flushes.size() > 2; flushes.pop_front()) check(flushes.front().result(), log);
      if (in_lockstep_) lockstep_.arrive_and_wait();
      std::this_thread::sleep_for(timeout_ / 20);
    }
    log.close();
    for (const Flush& flush : flushes) check(flush.result(), log);
  }

  void strike(const Fault& fault, std::vector<std::jthread>& repairs) {
    if (fault.kind == Fault::delay) return std::this_thread::sleep_for(fault.length);
    job_.set_link(fault.rank, fault.kind == Fault::cut_link ? Link::down : Link::broken);
    ++links_down_;
    repairs.emplace_back([this, fault] {
      std::this_thread::sleep_for(fault.length);
      job_.set_link(fault.rank, Link::up);
      --links_down_;
    });
  }

  void die(Logger& log) {
    job_.set_link(log.rank(), Link::broken);
    if (in_lockstep_) lockstep_.arrive_and_drop();
  }

  static void write(Logger& log, std::int64_t step) {
    log.meter("sum", {.kind = Kind::sum}).write(value_of(log.rank(), step));
    log.write("step", step);
    log.write("new/" + std::to_string((step - 1) / 6), 1);
    if (is_nan_at(log.rank(), step)) log.write("bad", NAN);
  }

  /// A report holds all ranks' values of its own window, or else only this rank's.
  void check(const Report& report, const Logger& log) {
    double sum = 0;
    for (int rank = 0; rank < size_; ++rank) {
      if (report.partial && rank != log.rank()) continue;
      for (std::int64_t i = 0; i < every; ++i) sum += value_of(rank, report.step - i);
    }
    const std::int64_t count = every * (report.partial ? 1 : size_);
    EXPECT_EQ(report["sum"].value, sum) << "rank " << log.rank() << ", step " << report.step;
    EXPECT_EQ(report["step"].min, report.step - every + 1);
    EXPECT_EQ(report["step"].max, report.step);
    EXPECT_EQ(report["new/" + std::to_string((report.step - 1) / 6)].count, count);

    if (log.rank() != 1 || report.partial || report.step <= faults_.rbegin()->first) return;
    if (links_down_ == 0 && last_step_ == unknown) last_step_ = report.step + 10 * every;
  }

  void check_the_log() const {
    std::int64_t step = 0;
    for (const Report& report : sink_->reports()) EXPECT_EQ(report.step, step += every);
    EXPECT_EQ(step, last_step_);

    std::multiset<std::int64_t> alerted;
    for (const Alert& alert : sink_->alerts()) alerted.insert((alert.step - 1) / every);
    for (step = 1; step + 2 * every < last_step_ - 4 * every; ++step) {
      if (is_nan_at(0, step) || is_nan_at(1, step) || (size_ > 2 && is_nan_at(2, step))) {
        EXPECT_EQ(alerted.count((step - 1) / every), 1U) << "step " << step;
      }
    }
  }

  static constexpr std::int64_t unknown = 1'000'000;

  int size_;
  Seconds timeout_;
  bool in_lockstep_;
  std::map<std::int64_t, Fault> faults_;  // By step.
  int death_ = -1;

  std::atomic<detail::SteadyTime> began_ = detail::never;
  ThreadRanks job_;
  std::barrier<> lockstep_;
  std::shared_ptr<LiveSink> sink_ = std::make_shared<LiveSink>();
  std::atomic<int> links_down_ = 0;
  std::atomic<std::int64_t> last_step_ = unknown;
};

TEST(Simulation, EveryWholeReportEqualsTheModelNoValueCountsTwiceAndNothingHangs) {
  if (const char* ranks = std::getenv("RANKMETER_TEST_RANKS")) {
    Simulation simulation(6, std::stoi(ranks), Seconds(8));
    simulation.run();
    const std::vector<Report> reports = simulation.sink().reports();
    std::cout << reports.size() << " reports, " << std::ranges::count_if(reports, &Report::partial)
              << " of them partial\n";
    for (const Incident& incident : simulation.sink().incidents()) {
      if (incident.kind != "nonfinite") std::cout << incident.message << '\n';
    }
    return;
  }
  std::vector<std::jthread> jobs;  // They mostly sleep.
  for (unsigned seed = 1; seed <= 12; ++seed) {
    jobs.emplace_back([seed] {
      SCOPED_TRACE("seed " + std::to_string(seed));
      Simulation(seed, 2 + static_cast<int>(seed % 5), Seconds(0.5)).run();
    });
  }
}

}  // namespace
}  // namespace rankmeter::testing
