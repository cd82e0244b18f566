// Our collectives beside the trainer's, and a trainer that is stuck behind ours.
#include <atomic>
#include <mutex>
#include <thread>

#include "comm/communicator.hpp"
#include "cuda/emulated/faults_fixture.hpp"
#include "kernels/cuda/buffer.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Deadlocks = Faults;

/// Stands for a trainer's collective on a stream that the logger never sees. It notes how many of
/// ours had been issued when its turn came.
class EarlierWork {
 public:
  EarlierWork() {
    const auto note = [](void* self) {
      static_cast<EarlierWork*>(self)->seen_ = emulator::counters().collectives;
    };
    must(cudaLaunchHostFunc(stream_.get(), note, this));
  }

  [[nodiscard]] bool came_first() const {
    must(cudaStreamSynchronize(stream_.get()));
    return seen_ == issued_before_ && emulator::counters().collectives > issued_before_;
  }

 private:
  OwnedStream stream_ = make_stream();
  std::int64_t issued_before_ = emulator::counters().collectives;
  std::atomic<std::int64_t> seen_ = -1;
};

TEST_F(Deadlocks, TheStartUpCheckAndTheCloseFollowTheTrainersEarlierWork) {
  const EarlierWork before_the_start;
  Logger log = open({.transport = Transport::nccl});
  EXPECT_TRUE(before_the_start.came_first());

  log.write("x", 1);
  log.flush(1);
  const EarlierWork before_the_close;
  log.close();
  EXPECT_TRUE(before_the_close.came_first());
}

TEST_F(Deadlocks, WorkThatNeverEndsDoesNotCostTheLastWindowOfRanksThatLeave) {
  const auto sink = std::make_shared<RecordingSink>();
  const OwnedStream theirs = make_stream();
  const Tensor<float> loss{rank == 1 ? NAN : 1};
  Logger log = open({.transport = Transport::nccl, .sinks = {sink}});
  const emulator::Gate stuck(theirs.get());
  log.write("loss", loss.all(nullptr));
  MPI_Barrier(MPI_COMM_WORLD);
  // The wait for the device lasts one second. Those for the ranks end after five, which never come.
  const std::jthread time([&](const std::stop_token& stop) {
    for (int second = 0; second < 4; ++second) {
      clock.await_reads(stop);
      clock.pass(Seconds(1));
    }
  });
  detail::Access::leave(log);
  EXPECT_THAT(warnings(), ElementsAre());
  if (rank == 0) {
    EXPECT_EQ(sink->alerts.at(0).rank, 1);
  }
}

TEST_F(Deadlocks, NorThatOfRanksThatCloseWhenOnlyOneHasIt) {
  const auto sink = std::make_shared<RecordingSink>();
  const OwnedStream theirs = make_stream();
  Logger log = open({.timeout = Seconds(600), .transport = Transport::nccl, .sinks = {sink}});
  std::optional<emulator::Gate> stuck;
  if (rank == 2) stuck.emplace(theirs.get());
  log.timer("time", theirs.get()).stop();
  log.write("rank", rank);
  const std::jthread time = rank == 2 ? pass_until_a_warning(Seconds(300)) : std::jthread();
  log.close();
  if (rank == 2) {
    EXPECT_THAT(warnings(), ElementsAre(HasSubstr("earlier work on the GPU has not ended")));
    EXPECT_EQ(log.health().dropped, 1);
  } else if (rank == 0) {
    EXPECT_EQ(sink->reports.at(0)["rank"].value, 1.5);
  }
}

TEST_F(Deadlocks, AMeterThatWaitsForRoomOnTheDeviceHoldsUpNoHostWrite) {
  const Tensor<int> own{rank};
  Logger log = open({.transport = Transport::host});
  const Meter meter = log.meter("x");
  const auto before = emulator::counters();
  emulator::set_queue_depth(1);
  emulator::Gate busy(nullptr);
  std::atomic<int> made = 1;
  {
    const std::jthread writer([&] { meter.write(own.all(nullptr)); });
    while (emulator::counters().full_queues == before.full_queues) std::this_thread::yield();
    const std::jthread maker([&] {
      for (; made <= detail::cuda::first_chunk_rows; ++made) log.meter(std::to_string(made));
    });
    while (made < detail::cuda::first_chunk_rows) std::this_thread::yield();
    for (int i = 0; i < 100; ++i) {
      log.write("x", 1);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    EXPECT_EQ(made, detail::cuda::first_chunk_rows);
    busy.open();
  }
  emulator::set_queue_depth(0);
  EXPECT_EQ(log.flush(1).result()["x"].count, 4 * 101);
  log.close();
}

/// Makes each call under a lock, as a Python communicator does under the GIL.
class Locking final : public Communicator {
 public:
  [[nodiscard]] int rank() const override { return inner_->rank(); }
  [[nodiscard]] int size() const override { return inner_->size(); }
  void start(detail::Reduction operands) override {
    wanted = true;
    const std::lock_guard held(lock);
    inner_->start(std::move(operands));
  }
  bool wait(std::chrono::nanoseconds slice) override { return inner_->wait(slice); }
  detail::Reduction finish() override { return inner_->finish(); }

  std::mutex lock;
  std::atomic<bool> wanted = false;

 private:
  std::shared_ptr<Communicator> inner_ = mpi(MPI_COMM_WORLD);
};

TEST_F(Deadlocks, TheAbortNeedsNoLockThatAWriterHoldsWhileTheQueueIsFull) {
  const Tensor<int> own{rank};
  const auto link = std::make_shared<Locking>();
  Logger log = open({.transport = Transport::nccl}, link);
  const Meter meter = log.meter("new");  // So the first window needs the communicator.
  const auto before = emulator::counters();
  {
    const std::lock_guard held(link->lock);
    link->wanted = false;
    log.flush(1);
    while (!link->wanted) std::this_thread::yield();
    // This error shows only once the stream has reached the all-reduce, which the gate puts off.
    emulator::Gate busy(nullptr);
    emulator::set_nccl_fault(emulator::NcclFault::async_error);
    log.flush(2);
    emulator::set_queue_depth(16);
    const std::jthread opener([&] {
      while (emulator::counters().full_queues == before.full_queues) std::this_thread::yield();
      busy.open();
    });
    for (int i = 0; i < 40; ++i) meter.write(own.all(nullptr));
    emulator::set_queue_depth(0);
    EXPECT_EQ((emulator::counters() - before).nccl_aborts, 1);
  }
  const Report report = log.flush(3).result();
  EXPECT_EQ(report["new"].count, report.partial ? 40 : 4 * 40);
  log.close();
}

}  // namespace
}  // namespace rankmeter::testing
