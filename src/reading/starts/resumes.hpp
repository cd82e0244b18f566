// The rule for resumes: which of a run's lines a later start hides.
//
// docs/reference/file-formats.md states it for users. Every reader of a run's folder takes it from
// here.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reading/starts/jobs.hpp"

namespace rankmeter::detail::reading {

/// Where a line is, and who wrote it when.
struct Origin {
  bool in_alerts = false;
  Position position = {};
  std::string_view job = {};
  double time = 0;
};

/// A start hides the earlier lines of each log whose step lies after the last step that it keeps.
/// That is its `resume_step`. If that is null, it keeps up to the last report before its own first.
///
/// A start's company is the other jobs that lived at that time, unless it replaces them. With
/// company it hides none of their lines, nothing that they have resumed, and without a
/// `resume_step` nothing at all. Only later lines may show who the company was, so the answers are
/// worked out by `settle`.
class Resumes {
 public:
  struct Report {
    std::int64_t step;
    std::uint64_t offset;
    std::uint32_t bytes;
    std::uint32_t segment;
  };

  explicit Resumes(const Jobs& jobs) : jobs_(jobs) {}

  /// A line of metrics.jsonl, after `Jobs::add`. Returns its segment: lines of one job in one file,
  /// between which no start or job began.
  std::uint32_t add(const Record& record, const Position& position, std::uint32_t job,
                    std::size_t bytes);
  void add_from_alerts(const Record& record, const Position& position);

  /// The calls below answer for the lines that came before this one.
  void settle();

  Cut cut(const Origin& line) const;
  /// By segment.
  const std::vector<Cut>& cuts() const { return cuts_; }
  /// Whether the job of this line of metrics.jsonl was replaced, or was not a later start's
  /// company.
  bool was_succeeded(const Origin& line) const;
  /// Those that stand at the highest step, in the order of the log.
  std::span<const Report> last_reports() const { return last_reports_; }
  Position position_of(const Report& report) const {
    return {segments_[report.segment].position.file, report.offset};
  }

 private:
  static constexpr std::int64_t all_steps = std::numeric_limits<std::int64_t>::max();

  struct Start {
    Position position;
    std::string job;
    double time = 0;
    bool resumes = false;  // Whether it has "resume_step", null or not.
    std::optional<std::int64_t> resume_step = {};
    std::vector<std::uint32_t> beside = {};
    std::size_t reports_before = 0;
    std::optional<std::int64_t> first_report_step = {};
    // From `settle`.
    std::vector<const Job*> company = {};
    std::int64_t last_kept = all_steps;

    bool has_for_company(std::string_view other) const;
  };

  /// The starts of one log.
  struct Starts {
    std::vector<Start> all;
    // What the starts without company keep, from each on.
    std::vector<std::int64_t> kept_from{all_steps};
    std::vector<std::size_t> with_company;

    void index();
    std::size_t first_after(const Position& position) const;
  };

  static Start start_of(const Record& record, const Position& position);
  /// One that has no lines, if the name is unknown.
  const Job& job_named(std::string_view name) const;
  bool reaches(const Start& start, const Origin& line) const;
  void find_company();
  void replay_reports();
  void settle_alerts();
  void cut_segments();

  const Jobs& jobs_;
  Starts metrics_;
  Starts alerts_;
  std::vector<std::size_t> undecided_;  // The starts with a null `resume_step` and no report yet.
  std::deque<Report> reports_;
  std::vector<Origin> segments_;
  std::size_t first_open_segment_ = 0;
  double latest_time_ = 0;

  std::vector<Cut> cuts_;
  std::vector<Report> last_reports_;
};

}  // namespace rankmeter::detail::reading
