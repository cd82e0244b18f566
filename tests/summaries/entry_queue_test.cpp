#include "summaries/entry_queue.hpp"

#include <gmock/gmock.h>

#include <future>
#include <thread>
#include <vector>

namespace rankmeter::detail {
namespace {

constexpr Seconds long_enough{300};

class Entries : public ::testing::Test {
 protected:
  EntryQueue open(EntryQueue::Limits limits) {
    return {[this] { ++tended; }, diagnostics, limits};
  }
  void add(EntryQueue& queue, int number, Entry::Arrival arrived = {}) {
    if (queue.is_crowded()) queue.make_room({});
    ASSERT_TRUE(queue.push({[this, number] { written.push_back(number); }, std::move(arrived)}));
  }

  std::atomic<int> warnings = 0;
  std::atomic<int> tended = 0;
  std::shared_ptr<Diagnostics> diagnostics =
      std::make_shared<Diagnostics>([this](std::string_view) { ++warnings; });
  std::vector<int> written;
};

TEST_F(Entries, ACallerWhoIsFarAheadWaitsAndLosesNothing) {
  EntryQueue queue = open({.bytes = 4096, .room = long_enough});
  for (int number = 0; number < 2000; ++number) add(queue, number);
  queue.close([] {}, long_enough, {});
  EXPECT_EQ(written.size(), 2000);
  EXPECT_TRUE(std::ranges::is_sorted(written));
  EXPECT_EQ(warnings, 0);
}

TEST_F(Entries, AStuckDiskHoldsTheCallerUpOnceAndIsUsedAgainAfterwards) {
  EntryQueue queue = open({.bytes = 4096, .room = Seconds(0.05)});
  std::promise<void> disk;
  ASSERT_TRUE(queue.push({[back = disk.get_future().share()] { back.wait(); }}));
  for (int number = 0; number < 100'000; ++number) add(queue, number);
  disk.set_value();
  queue.drain(long_enough, {});
  add(queue, -1);
  queue.close([] {}, long_enough, {});
  EXPECT_LT(written.size(), 100);
  EXPECT_EQ(std::ssize(written) + diagnostics->dropped, 100'001);
  EXPECT_EQ(written.back(), -1);
  EXPECT_EQ(warnings, 2);
}

TEST_F(Entries, FilesAreTendedWhileADeviceIsAwaited) {
  EntryQueue queue = open({});
  add(queue, 1, [this, enough = tended + 3](std::chrono::nanoseconds slice) {
    std::this_thread::sleep_for(slice);
    return tended >= enough;
  });
  add(queue, 2);
  queue.close([] {}, long_enough, {});
  EXPECT_THAT(written, ::testing::ElementsAre(1, 2));
}

TEST_F(Entries, ADeviceThatHangsOrFailsCostsOnlyItsOwnEntries) {
  EntryQueue queue = open({.device = Seconds(0.05)});
  for (int number = 0; number < 50'000; ++number) add(queue, number, [](auto) { return false; });
  add(queue, 0, [](auto) -> bool { throw std::runtime_error("the GPU failed"); });
  add(queue, -1);
  add(queue, -2, [](auto) { return true; });
  queue.close([this] { written.push_back(-3); }, long_enough, {});
  EXPECT_THAT(written, ::testing::ElementsAre(-1, -2, -3));
  EXPECT_EQ(warnings, 1);
  EXPECT_FALSE(queue.push({}));
}

}  // namespace
}  // namespace rankmeter::detail
