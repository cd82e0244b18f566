#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "delivery/built_in_sink.hpp"
#include "rankmeter/options.hpp"
#include "sinks/files/line_file.hpp"
#include "sinks/jsonl/json.hpp"

namespace rankmeter::detail {

/// Writes metrics.jsonl and alerts.jsonl, as docs/reference/file-formats.md describes them.
class JsonlSink final : public BuiltInSink {
 public:
  static constexpr std::string_view metrics_name = "metrics.jsonl";
  static constexpr std::string_view alerts_name = "alerts.jsonl";

  /// A run of scalars alone has no progress, and replaces nothing unless it names a `resume_step`.
  enum class Content : std::uint8_t { reports, scalars };

  /// Heeds `resume_step`. Throws `std::system_error` if a file cannot be opened.
  JsonlSink(const std::shared_ptr<Folder>& folder, const Options& options,
            std::int64_t first_step = 1, Content content = Content::reports);

  void on_report(const Report& report) override { on_stored(stored_alone(report)); }
  void on_stored(const StoredReport& stored) override;
  void on_alerts(const std::vector<Alert>& alerts) override;
  void on_alert_at(const Alert& alert, const Moment& moment) override;
  void on_slow_rank(const SlowRank& slow) override;
  void on_incident(const Incident& incident) override;
  void on_early_alert(const Incident& incident, const Alert& so_far) override;
  void on_scalar(const Scalar& scalar) override;
  void on_scalar_at(const Scalar& scalar, const Moment& moment) override;
  void on_partial_scalar(const Scalar& scalar) override;
  void on_hparams(const HParams& values) override;
  void on_close(const Progress& progress) override;
  void flush() override;
  void sync() override;

 private:
  [[nodiscard]] JsonLine line_at(std::optional<std::int64_t> step,
                                 double time = seconds_since_1970()) const;
  void add_metrics(JsonLine& line);

  std::shared_ptr<Folder> folder_;
  Content content_;
  LineFile metrics_;
  LineFile alerts_;
  SteadyTime alive_at_;                     ///< When `metrics_` is due to say that the job lives.
  std::optional<std::int64_t> first_step_;  ///< Only where it is not the usual 1.
};

}  // namespace rankmeter::detail
