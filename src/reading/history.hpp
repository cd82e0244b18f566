// A run's folder, read in one pass and in bounded memory.
//
// Only later lines show what a resume hides, so everything is kept, and each query skips what is
// hidden. Python's _reading/ keeps the rarer lines. The folders here:
//
//   lines/   follows the files and their parts, and parses and checks each line
//   starts/  tells the jobs apart, and works out what each resume hides
//   points/  packs each name's points in chunks, which a long run spills to a temporary file
//   alerts/  keeps the alerts likewise, and joins them with the incidents of the same NaN
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "reading/alerts/alert_lines.hpp"
#include "reading/lines/log.hpp"
#include "reading/lines/record.hpp"
#include "reading/points/merge.hpp"
#include "reading/starts/jobs.hpp"
#include "reading/starts/resumes.hpp"
#include "reading/starts/timeline.hpp"

namespace rankmeter::detail::reading {

/// A line that was found to be sound.
struct KeptLine {
  LineKind kind;
  Position position;
  std::int64_t number;
  simdjson::padded_string text;
};

/// Keeps what there may be much of: the points, the reports, the starts and the alerts. Any number
/// of threads may ask it while none polls.
class History {
 public:
  /// The hyperparameters, slow ranks, closes, and incidents that are not `nonfinite`.
  using News = std::vector<KeptLine>;

  explicit History(const std::filesystem::path& dir, const TableLimits& limits = {})
      : metrics_(dir, metrics_log),
        alerts_(dir, alerts_log),
        table_(limits),
        alert_lines_(resumes_, limits.spool_bytes) {}

  /// Reads what is new, if anything is. Throws `FormatError`. It calls `on_progress` many times a
  /// second, which may throw to give up.
  std::optional<News> poll(const std::function<void()>& on_progress);

  /// Reads again each report that stands at the highest step. It may leave this `outdated`.
  void visit_last_reports(const std::function<void(const Record&)>& visit);

  /// Whether the folder needs a new `History`: a file was replaced, lines have appeared before
  /// others that were read, or a poll has thrown.
  bool outdated() const { return spoilt_ || metrics_.replaced() || alerts_.replaced(); }

  StandingPoints points() const { return {table_, resumes_.cuts()}; }
  const Dictionary& kinds() const { return parser_.kinds(); }
  const Jobs& jobs() const { return jobs_; }
  const Resumes& resumes() const { return resumes_; }
  const Timeline& timeline() const { return timeline_; }
  const AlertLines& alert_lines() const { return alert_lines_; }

 private:
  bool poll_log(Log& log, std::optional<Position>& last, News& news,
                const std::function<void()>& on_progress);
  void add(const Position& position, const Line& line, bool in_alerts, News& news);

  Log metrics_;
  Log alerts_;
  std::optional<Position> last_metric_;
  std::optional<Position> last_alert_;
  bool spoilt_ = false;

  RecordParser parser_;
  PointTable table_;
  Jobs jobs_;
  Resumes resumes_{jobs_};
  Timeline timeline_;
  AlertLines alert_lines_;
};

}  // namespace rankmeter::detail::reading
