// Ranks that are out of step with each other, while windows are in flight.
#include <random>
#include <string>
#include <thread>

#include "cuda/job_fixture.hpp"
#include "cuda/nccl/library.hpp"

namespace rankmeter::testing {
namespace {

using Ranks = DeviceJob;
using detail::cuda::NcclLibrary;

/// A trainer's own communicator, which is a blocking one.
class Gradients {
 public:
  Gradients(int rank, int ranks) {
    NcclLibrary::Id id{};
    if (rank == 0) expect(nccl_.get_unique_id(&id));
    MPI_Bcast(id.data(), id.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
    NcclLibrary::Config config{.blocking = 1};
    expect(nccl_.init_rank(&communicator_, ranks, id, rank, &config));
  }
  Gradients(const Gradients&) = delete;
  Gradients& operator=(const Gradients&) = delete;
  ~Gradients() { nccl_.abort(communicator_); }

  void all_reduce(const double* from, double* to, Stream stream) const {
    expect(nccl_.all_reduce(from, to, 1, NcclLibrary::Type::float64, NcclLibrary::Operator::sum,
                            communicator_, stream));
  }

 private:
  static void expect(NcclLibrary::Result result) {
    EXPECT_EQ(result, NcclLibrary::Result::success);
  }

  NcclLibrary nccl_;
  ncclComm* communicator_ = nullptr;
};

TEST_F(Ranks, WithAGpuEachUseNcclUnlessToldOtherwise) {
  const bool nccl = ranks > 1 && job_transport() != Transport::host;
  EXPECT_EQ(log.health().transport, nccl ? Transport::nccl : Transport::host);
}

TEST_F(Ranks, FlushWithRandomDelaysBesideTheTrainersOwnAllReduces) {
  const Tensor<double> gradient{1, 0};
  const Gradients gradients(log.rank(), ranks);
  std::mt19937 random(log.rank());
  const auto dawdle = [&] {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
  };
  std::vector<Flush> flushes;
  for (int step = 1; step <= 12; ++step) {
    dawdle();
    gradients.all_reduce(gradient.data(), gradient.data() + 1, stream);
    log.write("gradient", gradient.at(1, stream));
    dawdle();
    flushes.push_back(log.flush(step));
  }
  for (const Flush& flush : flushes) {
    EXPECT_FALSE(flush.result().partial);
    EXPECT_EQ(flush.result()["gradient"].value, ranks);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(Ranks, AddDifferentMetersAtDifferentTimes) {
  // Rank r first writes meter m at step 1 + (m + 3 r) % 8, and then at every step.
  constexpr int meters = 6;
  const auto writes = [](int rank, int meter, int step) { return step > (meter + 3 * rank) % 8; };
  std::vector<Flush> flushes;
  for (int step = 1; step <= 14; ++step) {
    for (int meter = 0; meter < meters; ++meter) {
      if (!writes(log.rank(), meter, step)) continue;
      log.meter(std::to_string(meter), {.kind = Kind::sum}).write(number(meter + 1, stream), step);
    }
    flushes.push_back(log.flush(step, stream));
  }
  for (int step = 1; step <= 14; ++step) {
    const Report report = flushes[step - 1].result();
    for (int meter = 0; meter < meters; ++meter) {
      int writers = 0;
      for (int rank = 0; rank < ranks; ++rank) writers += writes(rank, meter, step) ? 1 : 0;
      const std::string name = std::to_string(meter);
      EXPECT_EQ(report.contains(name) ? report[name].value : 0, writers * (meter + 1) * step);
    }
  }
}

TEST_F(Ranks, GoOnAfterOneHasClosedEarly) {
  const bool early = log.rank() == 1;
  for (int step = 1; step <= (early ? 2 : 9); ++step) {
    log.write("x", number(step, stream));
    const Report report = log.flush(step).result();
    EXPECT_FALSE(report.partial);
    EXPECT_EQ(report["x"].value, step);
    EXPECT_EQ(report["x"].count, step <= 2 || ranks == 1 ? ranks : ranks - 1);
  }
}

TEST_F(Ranks, AreNamedAsLowestHighestAndFirstBad) {
  const Meter meter = log.meter("x");
  settle();
  meter.write(number(9 - log.rank(), stream));
  log.step(1);
  if (log.rank() == ranks - 1) meter.write(number(nan_index, stream));
  log.step(2);
  const Report report = log.flush(3).result();
  EXPECT_EQ(report["x"].max_rank, 0);
  EXPECT_EQ(report["x"].min_rank, ranks - 1);
  ASSERT_EQ(report.alerts.size(), 1);
  EXPECT_EQ(report.alerts[0].step, 2);
  EXPECT_EQ(report.alerts[0].rank, ranks - 1);
}

}  // namespace
}  // namespace rankmeter::testing
