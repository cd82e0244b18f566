// What every communicator must do.
#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "comm/peers.hpp"

namespace rankmeter::testing {

/// Collective.
inline void check_communicator(std::shared_ptr<Communicator> communicator) {
  const detail::WaitLimit limit(Seconds(300));
  detail::Peers peers(std::move(communicator), limit);
  const double rank = peers.rank();
  const double size = peers.size();

  const auto both = peers.all_reduce({{1, rank, 0x1p40}, {rank, -rank, -HUGE_VAL}});
  EXPECT_EQ(both.sums, (std::vector{size, size * (size - 1) / 2, size * 0x1p40}));
  EXPECT_EQ(both.maxima, (std::vector{size - 1, 0.0, -HUGE_VAL}));
  EXPECT_EQ(peers.all_reduce({.sums = std::vector(50'000, 1.0)}).sums, std::vector(50'000, size));

  const auto bytes_of = [](int from) {
    return std::string(static_cast<std::size_t>(from * 5), '\xff');
  };
  const std::vector<std::string> all = peers.gather(bytes_of(peers.rank()));
  for (int from = 0; from < peers.size(); ++from) EXPECT_EQ(all.at(from), bytes_of(from));
  EXPECT_EQ(peers.first(bytes_of(peers.rank())), bytes_of(peers.size() > 1 ? 1 : 0));
  EXPECT_EQ(peers.first(""), "");
}

}  // namespace rankmeter::testing
