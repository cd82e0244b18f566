#include "rankmeter/mpi.hpp"

#include <gtest/gtest.h>

#include "support/communicator_contract.hpp"

namespace rankmeter::testing {
namespace {

TEST(Mpi, RestartsAnyNumberOfTimes) { check_restart(mpi(MPI_COMM_WORLD)); }

TEST(Mpi, IsACommunicatorAfterARestart) {
  const auto communicator = mpi(MPI_COMM_WORLD);
  communicator->restart(7);
  check_communicator(communicator);
}

TEST(Mpi, HasAMailbox) { check_mailbox(mpi(MPI_COMM_WORLD)); }

TEST(Mpi, MailThatNobodyReadsReachesNoLaterCommunicatorAndLetsMpiEnd) {
  for (int turn = 0; turn < 2; ++turn) {
    const auto communicator = mpi(MPI_COMM_WORLD);
    contract::expect_sum(*communicator, 1);
    const auto mailbox = communicator->open_mailbox();
    if (communicator->rank() == 0) {
      EXPECT_TRUE(mailbox->collect().empty());
    } else {
      EXPECT_EQ(mailbox->read_bulletin(), std::nullopt);
    }
    contract::expect_sum(*communicator, 2);
    if (communicator->rank() == 0) mailbox->announce("unread");
    if (communicator->rank() == 1) mailbox->post(std::string(detail::max_letter_bytes, 'x'));
    contract::expect_sum(*communicator, 3);
  }
}

}  // namespace
}  // namespace rankmeter::testing
