#pragma once

#include <gmock/gmock.h>

#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "cuda/job_fixture.hpp"
#include "emulator/emulator.hpp"
#include "runtime/access.hpp"
#include "support/manual_clock.hpp"

namespace rankmeter::testing {

/// Loggers on four emulated ranks, whose warnings are kept, and whose waits for each other time out
/// only when a test says so.
class Faults : public ::testing::Test {
 protected:
  Faults() { MPI_Comm_rank(MPI_COMM_WORLD, &rank); }

  void TearDown() override {
    emulator::set_nccl_fault(emulator::NcclFault::none);
    must(cudaSetDevice(rank));
    MPI_Barrier(MPI_COMM_WORLD);
  }

  Logger open(Options options = {}, std::shared_ptr<Communicator> link = mpi(MPI_COMM_WORLD)) {
    detail::Backends backends = detail::default_backends();
    backends.print_warning = [this](std::string_view /*rank*/, std::string_view text) {
      const std::lock_guard lock(mutex_);
      warnings_.emplace_back(text);
    };
    backends.clock.peer_timeouts = clock.reader();
    options.console = false;
    MPI_Barrier(MPI_COMM_WORLD);
    return detail::Access::open(std::move(options), std::move(link), std::move(backends));
  }

  std::vector<std::string> warnings() {
    const std::lock_guard lock(mutex_);
    return std::exchange(warnings_, {});
  }

  void fail_on(int culprit, emulator::NcclFault fault) const {
    emulator::set_nccl_fault(rank == culprit ? fault : emulator::NcclFault::none);
  }

  /// The mean of the ranks' numbers, written from the current device's memory, is right.
  void expect_works_on(Transport transport, Logger log) const {
    const Tensor<int> own{rank};
    EXPECT_EQ(log.health().transport, transport);
    log.write("rank", own.all(nullptr));
    EXPECT_EQ(log.flush(1).result()["rank"].value, 1.5);
    log.close();
  }

  /// Collective. Returns the step of the first report that is whole on every rank.
  int train_until_whole(Logger& log, const View& values) const {
    int step = 0;
    for (int whole = 0; whole == 0;) {
      log.write("rank", values);
      const Report report = log.flush(++step).result();
      EXPECT_EQ(report["rank"].value, report.partial ? rank : 1.5);
      whole = report.partial ? 0 : 1;
      MPI_Allreduce(MPI_IN_PLACE, &whole, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return step;
  }

  /// After NCCL has failed, the stream runs again, and the ranks come together over the host.
  void expect_goes_on_over_the_host(Logger& log, const View& values) {
    const auto aborts = emulator::counters().nccl_aborts;
    EXPECT_GT(train_until_whole(log, values), 1);
    EXPECT_EQ(cudaStreamSynchronize(values.stream), cudaSuccess);
    EXPECT_EQ(emulator::counters().nccl_aborts, aborts + 1);
    EXPECT_TRUE(log.health().connected);
    EXPECT_EQ(log.health().transport, Transport::host);
    log.close();
    EXPECT_THAT(warnings(), ::testing::ElementsAre(::testing::HasSubstr("lost contact")));
  }

  /// Moves the clock on by that much again and again, until there is a warning.
  std::jthread pass_until_a_warning(Seconds time) {
    return std::jthread([this, time](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        const std::lock_guard lock(mutex_);
        if (!warnings_.empty()) return;
        clock.pass(time);
      }
    });
  }

  int rank = 0;
  ManualClock clock;

 private:
  std::mutex mutex_;
  std::vector<std::string> warnings_;
};

}  // namespace rankmeter::testing
