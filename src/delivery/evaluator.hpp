#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/diagnostics.hpp"
#include "delivery/formula.hpp"
#include "delivery/sink_group.hpp"

namespace rankmeter::detail {

/// Gathers the inputs of `Logger::derive`'s formulas, runs them, and sends their values. For one
/// thread at a time.
///
/// A formula sees all the reports of its step joined, a preset's extra flushes too, and the names
/// derived before it. It gives one point for each window, even if its inputs have `each_step`. All
/// share one thread, so one that hangs stops the derived values and nothing else.
class Evaluator {
 public:
  struct Entry {
    std::string name;
    std::shared_ptr<const Formula> formula;
  };
  using Entries = std::vector<Entry>;

  Evaluator(std::weak_ptr<SinkGroup> sinks, std::shared_ptr<Diagnostics> diagnostics)
      : sinks_(std::move(sinks)), diagnostics_(std::move(diagnostics)) {}

  /// As `Derivations::derive_from`.
  void add(const Entries& entries, const std::shared_ptr<const Report>& report, bool interrupted);
  /// Runs them on a report that still waits, and warns of each that never found its inputs.
  void finish(const Entries& entries);

 private:
  [[nodiscard]] std::shared_ptr<Report> inputs() const;
  void run(const Entries& entries);
  std::optional<double> evaluate(const Entry& entry, const std::shared_ptr<const Report>& given);
  void fail(const std::string& name, std::string_view reason) const;
  /// Unless the step has that very point already.
  void send(Scalar point, bool from_partial);

  const std::weak_ptr<SinkGroup> sinks_;
  const std::shared_ptr<Diagnostics> diagnostics_;
  std::shared_ptr<const Report> at_step_;  // All the reports of the latest step.
  std::shared_ptr<const Report> before_;   // The interrupted windows just before it, joined.
  bool waits_ = false;                     // `at_step_` is such a window too.
  std::map<std::string, double> sent_;     // At that step.
  /// What each formula last asked for in vain; nothing once it has had all its inputs.
  std::map<std::string, std::optional<std::string>> missed_;
};

}  // namespace rankmeter::detail
