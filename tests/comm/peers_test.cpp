#include <gmock/gmock.h>

#include <random>

#include "comm/agreement.hpp"
#include "support/communicator_contract.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

TEST(Ranks, ThreadsAreACommunicator) {
  ThreadRanks job(3);
  job.run([&](int rank) { check_communicator(job.communicator(rank)); });
}

TEST(Names, DamagedListsAreRefusedOrDecodeToWhatEncodesBack) {
  const std::vector<detail::NameKey> keys = {{.name = "train/loss"},
                                             {.name = "損失", .reduce = false, .kind = Kind::last},
                                             {.histogram = true, .name = "w", .step = -1}};
  ASSERT_EQ(detail::decode(detail::encode(keys)), keys);
  std::mt19937 random(7);
  int refused = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string bytes = detail::encode(keys);
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (i % 3 == 0) bytes.resize(random() % bytes.size());
    try {
      EXPECT_EQ(detail::encode(detail::decode(bytes)), bytes);
    } catch (const detail::TransportError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace rankmeter::testing
