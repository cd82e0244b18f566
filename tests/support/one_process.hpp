#pragma once

#include <gtest/gtest.h>

#include "support/recording_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {

/// A logger of one rank, and what its sink has seen.
class OneProcess : public ::testing::Test {
 protected:
  /// Expects misuse whose message holds `text`.
  static void refused(std::string_view text, const std::function<void()>& call) {
    try {
      call();
      ADD_FAILURE() << "nothing was thrown; expected: " << text;
    } catch (const std::logic_error& error) {
      EXPECT_NE(std::string_view(error.what()).find(text), std::string_view::npos) << error.what();
    }
  }

  ThreadRanks job{1};
  std::shared_ptr<RecordingSink> sink = std::make_shared<RecordingSink>();
  Logger log = job.open(0, {.sinks = {sink}});
};

}  // namespace rankmeter::testing
