#include "runtime/per_meter_logging.hpp"

#include <gmock/gmock.h>

#include "support/recording_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using detail::PerMeterLogging;

TEST(PerMeterLogging, RanksMeetAtTheFirstReducedMeterAndWindowsAreEachMetersOwn) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = PerMeterLogging::open({.every = 0}, job.communicator(rank), job.backends);
    const Meter own = log.meter("own", {.reduce = false});
    own.write(5);
    log.write({{"a", rank}, {"b", 10 * rank}});
    if (rank == 0) {
      EXPECT_EQ(PerMeterLogging::flush(own, 1, {}).result()["own"].value, 5);
    }
    EXPECT_EQ(job.take_traffic(rank).collectives, 0U);
    const Report first = PerMeterLogging::flush(log.meter("a"), 1, {}).result();
    EXPECT_EQ(first["a"].value, 0.5);
    EXPECT_FALSE(first.contains("b"));
    EXPECT_EQ(PerMeterLogging::flush(log.meter("b"), 1, {}).result()["b"].value, 5);
    log.close();
  });
}

TEST(PerMeterLogging, HistogramsGoOutWithoutAMeterOrACollective) {
  ThreadRanks job(2);
  const auto sink = std::make_shared<RecordingSink>();
  Logger log = PerMeterLogging::open({.sinks = {sink}}, job.communicator(0), job.backends);
  log.write("x", 1);
  log.histogram("h", 3, 7, false);
  EXPECT_TRUE(PerMeterLogging::flush_histograms(log, 7, {}).result().meters.empty());
  detail::Access::drain(log, Seconds(600));
  EXPECT_EQ(sink->histograms.at(0).step, 7);
  log.close();  // The ranks never met, and do not meet just to part.
  EXPECT_EQ(job.take_traffic(0).collectives, 0U);
}

}  // namespace
}  // namespace rankmeter::testing
