// Non-finite writes on the device, seen before their window ends.
#include <string>

#include "cuda/recording_fixture.hpp"
#include "kernels/cuda/buffer.hpp"

namespace rankmeter::testing {
namespace {

using Sightings = DeviceRecording;
using Names = std::vector<std::string>;

TEST_F(Sightings, ARowsFirstBadWriteComesOnceInAWindow) {
  write({{"a", one}, {"b", one}});
  write({{"a", nan}}, zero);
  EXPECT_EQ(names_of(seen()), Names{});
  recorder.end_tick(stream);
  write({{"b", tensor}});
  write({{"b", nan}, {"a", nan}, {"a", nan}});
  must(cudaStreamSynchronize(stream));

  EXPECT_TRUE(recorder.has_sightings());
  const auto first = seen();
  ASSERT_EQ(names_of(first), (Names{"b", "a"}));
  EXPECT_EQ(std::tuple(first[0].stamp.tick, first[0].nans, first[0].infs), std::tuple(1, 1, 1));
  EXPECT_FALSE(recorder.has_sightings());

  recorder.reset(meters.get("a"));
  write({{"a", nan}});
  EXPECT_EQ(names_of(seen()), Names{});
  const auto rows = end_window();
  EXPECT_EQ(rows[0].row.first_bad_order, first[1].stamp.order);
  EXPECT_EQ(rows[0].row.values.nan_count, 3);
  write({{"a", nan}});
  EXPECT_EQ(names_of(seen()), Names{"a"});
}

TEST_F(Sightings, ABadWeightIsOneToo) {
  write({{"a", 1}, {"b", one}}, negative);
  const auto both = seen();
  ASSERT_EQ(names_of(both), (Names{"a", "b"}));
  EXPECT_EQ(both[1].nans, 1);
}

TEST_F(Sightings, TheyAreInTheOrderOfWritesAcrossHostAndDeviceAndWithinACall) {
  for (const char* name : {"6", "5", "4", "3", "2", "1"}) meters.get(name);
  write({{"1", nan}});
  write({{"2", nan}, {"3", NAN}, {"4", tensor}, {"5", nan}});
  write({{"6", NAN}});
  EXPECT_EQ(names_of(seen()), (Names{"1", "2", "3", "4", "5", "6"}));
}

TEST_F(Sightings, SoAreAReplaysWithItsTick) {
  for (const char* name : {"4", "3", "2", "1"}) meters.get(name);
  const Graph graph(stream, [&] {
    write({{"1", nan}, {"2", tensor}, {"3", nan}});
    write({{"4", nan}});
  });
  EXPECT_EQ(names_of(seen()), Names{});
  for (int tick = 1; tick <= 2; ++tick) {
    recorder.end_tick(stream);
    write({{"0", nan}});
    graph.replay(stream);
    graph.replay(stream);
    write({{"5", NAN}});
    const auto all = seen();
    ASSERT_EQ(names_of(all), (Names{"0", "1", "2", "3", "4", "5"}));
    for (std::size_t i = 1; i < all.size(); ++i) {
      EXPECT_EQ(all[i].stamp.tick, tick);
      EXPECT_LT(all[i - 1].stamp.order, all[i].stamp.order);
    }
    end_window();
  }
}

TEST_F(Sightings, ReplaysNeverReachTheNextWritesOrderAndTheLastStillWins) {
  const detail::Slot slot = meters.get("x", MeterOptions{.kind = Kind::last}).slot;
  const auto at = [&](const View& value, double order) {
    return detail::DeviceWrite{
        .slot = slot, .kind = Kind::last, .values = &value, .stamp = {0, order}};
  };
  // Orders far apart, so that a few replays use up the room.
  const Graph graph(stream, [&] { device.write(std::array{at(one, 1), at(zero, 30'000)}); });
  for (int i = 0; i < 4; ++i) graph.replay(stream);
  const detail::Row row = end_window()[0].row;
  EXPECT_EQ(row.last_order, 30'001 - detail::cuda::replay_stride);
  EXPECT_EQ(row.last_value, 0);
}

TEST_F(Sightings, OnlyTheFirstAreKeptInAWindowOrWhileNobodyTakesThem) {
  std::vector<NamedValue> values;
  values.reserve(detail::max_sightings + 10);
  for (std::size_t i = 0; i < detail::max_sightings + 10; ++i) {
    values.push_back({meters.get(std::to_string(i)).name, nan});
  }
  write({values.back()});
  end_window();
  write(values);
  EXPECT_EQ(end_window().size(), values.size());
  const auto untaken = seen();
  ASSERT_EQ(untaken.size(), detail::max_sightings);
  EXPECT_EQ(untaken.front().name, values.back().name);
  EXPECT_EQ(untaken.back().name, "1022");

  write(values);
  EXPECT_EQ(seen().back().name, "1023");
  write({{"one more", nan}});
  EXPECT_EQ(names_of(seen()), Names{});
}

TEST_F(Sightings, AHistogramIsSeenOnceWhetherOrNotItsWindowHasTakenIt) {
  histograms.add("fine", one, 1, true);
  histograms.add("h", tensor, 2, true);
  must(cudaStreamSynchronize(stream));
  const auto early = histograms.take_sightings();
  ASSERT_EQ(names_of(early), Names{"h"});
  EXPECT_EQ(std::tuple(early[0].step, early[0].nans, early[0].infs), std::tuple(2, 1, 1));

  histograms.add("late", nan, 3, true);
  auto window = histograms.take(true);
  ASSERT_EQ(window.size(), 3);
  EXPECT_EQ(result_of(window[1].on_device).summary.count, 3);
  EXPECT_EQ(result_of(window[2].on_device).summary.nan_count, 1);
  window.clear();
  EXPECT_EQ(names_of(histograms.take_sightings()), Names{"late"});
}

TEST_F(Sightings, AskingWhetherTheDeviceIsBusyNeedsNoStreamAndLeavesACaptureIntact) {
  OwnedStream brief = make_stream();
  write({{"x", numbers.at(0, brief.get())}});
  recorder.end_tick(brief.get());
  must(cudaStreamSynchronize(brief.get()));
  brief.reset();
  const Graph graph(stream, [&] {
    write({{"x", one}});
    while (recorder.device_busy()) {  // A machine under load may be slow to answer.
    }
  });
  graph.replay(stream);
  EXPECT_EQ(end_window()[0].row.values.count, 2);
}

}  // namespace
}  // namespace rankmeter::testing
