#pragma once

#include <memory>

#include "base/diagnostics.hpp"
#include "delivery/derivations.hpp"
#include "delivery/sink_group.hpp"
#include "delivery/step_joiner.hpp"
#include "window/reduced_window.hpp"
#include "window/schedule.hpp"

namespace rankmeter::detail {

/// Tells each window's result to whoever should hear it. For the background thread.
class Publisher {
 public:
  struct Parts {
    int rank;
    int ranks;
    const Schedule& schedule;
    SinkGroup& sinks;
    Derivations& derivations;
    Diagnostics& diagnostics;
    RecycledReadings& recycled;
  };
  explicit Publisher(const Parts& parts) : parts_(parts) {}

  /// Before the first window: a report that repeats a step is stored as it is.
  void keep_reports_apart() { joins_ = false; }

  /// Counts what `Health` counts, and returns the report. On the primary it sends all to the sinks.
  /// Another rank prints the alerts that the primary has not seen. It does not wait.
  std::shared_ptr<const Report> publish(ReducedWindow reduced);

 private:
  void warn_of_digits(const ReducedWindow& reduced, std::int64_t step) const;
  void store(const std::shared_ptr<const Report>& report, ReducedWindow& reduced);

  Parts parts_;
  bool joins_ = true;
  StepJoiner joiner_;
  bool has_layers_ = false;
};

}  // namespace rankmeter::detail
