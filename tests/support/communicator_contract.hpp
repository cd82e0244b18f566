// What every communicator must do.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <thread>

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

namespace contract {

/// False if it never held.
inline bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(300);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

/// Collective. Expects every rank to give the same `value`.
inline void expect_sum(Communicator& communicator, double value, std::size_t length = 1) {
  communicator.start({std::vector(length, value), {1.0 * communicator.rank()}});
  ASSERT_TRUE(eventually([&] { return communicator.wait(std::chrono::milliseconds(1)); }));
  const detail::Reduction result = communicator.finish();
  EXPECT_TRUE(result.sums == std::vector(length, value * communicator.size()));
  EXPECT_EQ(result.maxima, std::vector{communicator.size() - 1.0});
}

/// Starts an all-reduce that some rank never joins, and gives it up.
inline void abandon(Communicator& communicator, std::size_t length) {
  try {
    communicator.start({std::vector(length, -1.0), {1e9}});
    for (int i = 0; i < 5; ++i) EXPECT_FALSE(communicator.wait(std::chrono::milliseconds(1)));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a peer gave up first.
  }
}

}  // namespace contract

/// Collective, on two ranks or more. Each in turn misses an all-reduce, and then a whole epoch.
inline void check_restart(const std::shared_ptr<Communicator>& communicator) {
  contract::expect_sum(*communicator, 1);
  std::uint64_t epoch = 0;
  for (int turn = 0; turn < 2 * communicator->size(); ++turn) {
    const std::size_t length = turn % 3 == 0 ? 50'000 : 1;
    if (communicator->rank() != turn / 2) {
      contract::abandon(*communicator, length);
      if (turn % 2 == 1) {
        communicator->restart(epoch + 1);
        contract::abandon(*communicator, length);
      }
    }
    communicator->restart(epoch += 2);
    contract::expect_sum(*communicator, turn, length);
    contract::expect_sum(*communicator, turn + 0.5);
  }
}

/// Collective, on two ranks or more. Mail passes while an all-reduce hangs.
inline void check_mailbox(std::shared_ptr<Communicator> communicator) {
  using contract::eventually;
  const int rank = communicator->rank();
  const int size = communicator->size();
  contract::expect_sum(*communicator, 1);
  const std::shared_ptr<detail::Mailbox> mailbox = communicator->open_mailbox();
  ASSERT_NE(mailbox, nullptr);
  if (rank == 0) {
    EXPECT_TRUE(mailbox->collect().empty());
  } else {
    EXPECT_EQ(mailbox->read_bulletin(), std::nullopt);
  }
  contract::expect_sum(*communicator, 2);

  const auto letter = [](int from, int turn) {
    const std::size_t padding = from == 1 && turn == 1 ? detail::max_letter_bytes - 4 : 0;
    return std::string{'\0', '\xff', char(from), char(turn)} + std::string(padding, 'x');
  };
  const auto exchange = [&](int turn) {
    const std::string bulletin{'\0', '\xff', char(turn)};
    if (rank > 0) {
      mailbox->post(letter(rank, turn));
      EXPECT_TRUE(eventually([&] { return mailbox->collected(); }));
      EXPECT_TRUE(eventually([&] { return mailbox->read_bulletin() == bulletin; }));
      mailbox->post("read");
      EXPECT_TRUE(eventually([&] { return mailbox->collected(); }));
      EXPECT_TRUE(eventually([&] { return mailbox->read_bulletin() == "next" + bulletin; }));
      return;
    }
    const auto expect_letters = [&](const std::multiset<std::string>& expected) {
      std::multiset<std::string> letters;
      EXPECT_TRUE(eventually([&] {
        for (std::string& one : mailbox->collect()) letters.insert(std::move(one));
        return letters.size() >= expected.size();
      }));
      EXPECT_TRUE(letters == expected);
    };
    std::multiset<std::string> letters;
    std::multiset<std::string> receipts;
    for (int from = 1; from < size; ++from) {
      letters.insert(letter(from, turn));
      receipts.insert("read");
    }
    expect_letters(letters);
    for (int i = 0; i < 50; ++i) mailbox->announce("replaced");
    mailbox->announce(bulletin);
    expect_letters(receipts);
    mailbox->announce("next" + bulletin);
  };

  if (rank != size - 1) contract::abandon(*communicator, 1);
  exchange(1);
  communicator->restart(1);
  contract::expect_sum(*communicator, 3);

  if (rank == 1) {
    mailbox->post("early");
    EXPECT_FALSE(mailbox->collected());
  }
  contract::expect_sum(*communicator, 4);
  EXPECT_TRUE(eventually(
      [&] { return rank == 0 ? !mailbox->collect().empty() : rank > 1 || mailbox->collected(); }));
  contract::expect_sum(*communicator, 5);

  communicator.reset();
  exchange(2);
}

}  // namespace rankmeter::testing
