#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sinks/console/console.hpp"
#include "summaries/alert_pacer.hpp"
#include "summaries/averager.hpp"
#include "summaries/histograms.hpp"
#include "summaries/run_files.hpp"

namespace rankmeter::detail {

/// Where a summary log's values go once they are on the host. For the thread of its queue.
class SummaryOutput {
 public:
  /// Only the primary has `files`, and only a group an `averager`. `rank` is for alerts.
  SummaryOutput(std::unique_ptr<RunFiles> files, std::shared_ptr<Averager> averager, int rank);

  void write(const ScalarPoint& point);
  void write(const Binned& binned);
  /// On the primary.
  RunFiles& files() { return *files_; }

  /// Writes the means and the alerts that are due, and hands all records to the system.
  void flush() { flush(steady_now()); }
  void close();

 private:
  void flush(SteadyTime now);
  void alert(std::string name, std::int64_t step, std::int64_t nan_count, std::int64_t inf_count);

  std::unique_ptr<RunFiles> files_;
  const std::shared_ptr<Averager> averager_;
  const int rank_;
  const std::string host_;
  AlertPacer alerts_;
  std::optional<ConsoleSink> console_;  // From the first alert on.
};

}  // namespace rankmeter::detail
