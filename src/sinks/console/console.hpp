#pragma once

#include <unistd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/diagnostics.hpp"
#include "delivery/built_in_sink.hpp"
#include "sinks/console/terminal.hpp"

namespace rankmeter::detail {

/// Prints a line for each report on standard output, and alerts and incidents on standard error.
/// For lines of another shape, override `on_stored` and `on_close`.
///
/// A line leaves out unknown figures, and a second flush at a step prints none if it has no values.
/// It holds up to 16 meters. With more, those with `loss` in their name come first, and four or
/// more meters `<name>/<i>` are summed up as a vector; three vectors at most come last. When more
/// than six meters go bad in a window, the five earliest get a line each and the rest share one.
class ConsoleSink : public BuiltInSink {
 public:
  /// `diagnostics`, if given, counts the lines that are dropped.
  explicit ConsoleSink(int out = STDOUT_FILENO, int error = STDERR_FILENO,
                       std::shared_ptr<Diagnostics> diagnostics = nullptr);
  /// Gives a reader that is behind half a second.
  ~ConsoleSink() override;

  void on_report(const Report& report) override { on_stored(stored_alone(report)); }
  void on_stored(const StoredReport& stored) override;
  void on_alerts(const std::vector<Alert>& alerts) override;
  void on_slow_rank(const SlowRank& slow) override;
  void on_incident(const Incident& incident) override;
  void on_close(const Progress& progress) override;
  [[nodiscard]] bool tells_people() const final { return true; }

 protected:
  void print(Terminal& terminal, std::string_view text,
             Terminal::Level level = Terminal::Level::info);

 private:
  std::shared_ptr<Diagnostics> diagnostics_;
  Terminal out_;
  Terminal error_;
  std::optional<std::int64_t> finished_epoch_;  ///< The last one that was printed.
  std::optional<std::int64_t> step_;            ///< The last report's.
};

}  // namespace rankmeter::detail
