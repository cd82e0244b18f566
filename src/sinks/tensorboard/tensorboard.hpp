#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "delivery/built_in_sink.hpp"
#include "rankmeter/options.hpp"
#include "sinks/tensorboard/event.hpp"
#include "sinks/tensorboard/event_file.hpp"

namespace rankmeter::detail {

/// Writes TensorBoard's event files. To choose other tags and values, override `on_stored` and call
/// `write_scalars` and `mark_partial`.
///
/// As in torch's files, a histogram begins with an empty bucket, and values beyond the default
/// edges are counted too. TensorBoard's readers move the outer edges to the extreme values, and
/// --load_fast=false drops empty bins at both ends. Alerts and incidents are text in a code block,
/// so that no name is read as Markdown.
class TensorBoardSink : public BuiltInSink {
 public:
  struct Point {
    std::string_view tag;
    double value;
  };

  /// Heeds `resume_step` and `spread`. Throws `std::system_error` if the file cannot be written.
  TensorBoardSink(std::shared_ptr<Folder> folder, const Options& options,
                  EventFileStyle style = {});

  /// Writes one event. A NaN gets no point; nor does a value that float32 would turn into an
  /// infinity or a zero, which is warned of and counted.
  void write_scalars(std::int64_t step, double time, std::span<const Point> points);
  /// Plots `rankmeter/partial`: 1 at a partial report, and 0 at the whole ones on either side.
  void mark_partial(const Report& report);

  void on_report(const Report& report) override { on_stored(stored_alone(report)); }
  void on_stored(const StoredReport& stored) override;
  void on_alerts(const std::vector<Alert>& alerts) override;
  void on_slow_rank(const SlowRank& slow) override;
  void on_incident(const Incident& incident) override;
  void on_scalar(const Scalar& scalar) override;
  void on_histogram(const Histogram& histogram) override;
  void on_image(const Image& image) override;
  void on_text(const Text& text) override;
  void on_hparams(const HParams& values) override;
  void on_own_axis() override { own_axes_mark_due_ = true; }
  void on_close(const Progress& progress) override;
  void flush() override;
  void sync() override;

 protected:
  /// Empties `event_` for a summary at that step, and returns it.
  Event& begin_event(std::int64_t step, double time);
  /// Writes `event_`, unless it has no value.
  void end_event(EventFile::Size size = EventFile::Size::small);
  EventFile& file() { return file_; }
  /// The tag under which that sort of data is shown. It is valid until the next call.
  virtual std::string_view tag_for(std::string_view name, std::string_view sort);

 private:
  /// The latest text under one of our own tags.
  struct Notice {
    std::string_view tag{};
    std::optional<std::int64_t> step{};
    std::string text{};
  };
  /// When a report came, and whether it was partial.
  struct Mark {
    std::int64_t step;
    double time;
    bool partial;
    bool plotted = false;
  };
  struct Use {
    std::string_view sort;  ///< What a name was first used for: "scalar", "histogram" and so on.
    /// The name that came after it last time. Reports repeat their names, so this saves a search.
    std::pair<const std::string, Use>* next = nullptr;
  };
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  /// Null for a new name.
  const Use* find_use(std::string_view name);
  void add_scalar(std::string_view name, double value);
  /// These add to `event_`, and leave a tag to the meter of `report` that has it as its name.
  void add_reading(const Report& report, std::string_view name, const Reading& reading);
  void add_speed_and_memory(const Report& report);
  void add_unless_meter(const Report& report, std::string_view tag, std::optional<double> value);
  void write_points(const StoredReport& stored);
  /// In a resume by tag, makes the next event replace its tags' old points from its step on.
  void purge_next_tags();
  void post(Notice& notice, std::int64_t step, std::string_view lines);
  void write_incidents();
  void write_hparams();
  void write_own_axes_mark();

  std::shared_ptr<Folder> folder_;
  bool spread_;
  EventFile file_;
  Event event_;
  std::unordered_map<std::string, Use, NameHash, std::equal_to<>> uses_;
  std::pair<const std::string, Use>* last_used_ = nullptr;
  std::string changed_tag_;
  Notice alerts_{.tag = "rankmeter/alerts"};
  Notice slow_ranks_{.tag = "rankmeter/slow_ranks"};
  Notice incidents_{.tag = "rankmeter/incidents"};
  /// Each text repeats those of its step, so a burst gathers until `flush`.
  Notice unwritten_incidents_{};
  std::optional<Mark> last_report_;
  HParams hparams_;
  bool hparams_written_ = false;
  bool own_axes_mark_due_ = false;
};

}  // namespace rankmeter::detail
