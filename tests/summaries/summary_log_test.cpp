#include "summaries/summary_log.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "support/thread_ranks.hpp"

namespace rankmeter::detail {
namespace {

using ::testing::ElementsAre;
using Link = testing::ThreadNetwork::Link;

class Group : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(dir); }

  std::shared_ptr<SummaryLog> open(int rank, Seconds patience = Seconds(300)) {
    return SummaryLog::open(
        {.place = {dir}, .communicator = ranks.communicator(rank), .patience = patience});
  }
  /// The values in metrics.jsonl.
  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> found;
    std::ifstream file(dir / "metrics.jsonl");
    for (std::string line; std::getline(file, line) && !file.eof();) {
      if (const auto at = line.find("\"x\":"); at != line.npos) {
        found.push_back(std::stod(line.substr(at + 4)));
      }
    }
    return found;
  }
  void await_values(std::size_t count) const {
    while (values().size() < count) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  const std::filesystem::path dir =
      std::filesystem::temp_directory_path() / ("summary_log_test." + std::to_string(getpid()));
  testing::ThreadRanks ranks{2};
};

void add(SummaryLog& log, double value, std::int64_t step) {
  log.add_scalar({.tag = "x"}, value, {.step = step});
}

TEST_F(Group, MeansArriveWithNoFlushAndFewerCollectivesThanCalls) {
  ranks.run([&](int rank) {
    const auto log = open(rank);
    for (int step = 0; step < 5000; ++step) add(*log, step + 2 * rank, step);
    await_values(5000);
    log->close();
    EXPECT_LT(ranks.take_traffic(rank).collectives, 1000);
  });
  const std::vector<double> found = values();
  ASSERT_EQ(found.size(), 5000);
  for (std::size_t step = 0; step < found.size(); ++step) ASSERT_EQ(found[step], step + 1);
}

TEST_F(Group, ThePrimaryWritesWhileARankIsCutOffAndCorrectsThatWhenItIsBack) {
  std::latch opened(2);
  std::latch cut(2);
  ranks.run([&](int rank) {
    const auto log = open(rank, Seconds(0.01));
    opened.arrive_and_wait();
    if (rank == 1) ranks.set_link(1, Link::down);
    cut.arrive_and_wait();
    if (rank == 1) await_values(1);
    add(*log, 1 + 2 * rank, 1);
    if (rank == 1) ranks.set_link(1, Link::up);
    log->close();
  });
  EXPECT_THAT(values(), ElementsAre(1, 2));
}

TEST_F(Group, AfterALossThePrimaryGoesOnAloneAndNobodyWaits) {
  std::latch opened(2);
  ranks.run([&](int rank) {
    const auto log = open(rank);
    opened.arrive_and_wait();
    ranks.cut();
    add(*log, 1 + 2 * rank, 1);
    await_values(1);
    log->flush();
    add(*log, 5, 2);
    await_values(2);
    log->close();
  });
  EXPECT_THAT(values(), ElementsAre(1, 5));
}

}  // namespace
}  // namespace rankmeter::detail
