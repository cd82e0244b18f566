#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

/// Keeps a NaN that stays from giving an alert at every step. A name's first ten alerts are told at
/// once. Later ones are joined, and told once a minute. Not thread-safe.
class AlertPacer {
 public:
  void add(Alert alert, SteadyTime now);
  /// Those whose turn has come; with `never`, all.
  std::vector<Alert> take(SteadyTime now);

 private:
  struct Name {
    int told = 0;
    SteadyTime next{};
    std::optional<Alert> joined{};
  };

  std::map<std::string, Name> names_;
  std::vector<Alert> due_;
};

}  // namespace rankmeter::detail
