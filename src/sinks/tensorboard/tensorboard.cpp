#include "sinks/tensorboard/tensorboard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <system_error>
#include <utility>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "meters/kinds.hpp"

namespace rankmeter::detail {
namespace {

/// Bounds on memory, for a run that makes up names, or repeats one step, without end.
constexpr std::size_t max_remembered_names = 1 << 19;
constexpr std::size_t max_repeated_notice_bytes = 1 << 18;

constexpr std::int64_t last_step = std::numeric_limits<std::int64_t>::max();

/// An empty file beside the events. It says that some of them are not at their training step.
constexpr std::string_view own_axes_mark = ".own-axes";

bool has_own_axes_mark(const Folder& folder) {
  return std::ranges::count(folder.list(), own_axes_mark) > 0;
}

/// A START would also purge a live job's points, and those on an axis that runs ahead of the step.
EventFileStyle for_resume(EventFileStyle style, const Folder& folder, const Options& options) {
  if (options.resume_step && (folder.job().may_have_company() || has_own_axes_mark(folder))) {
    style.purge = Purge::by_tag;
  }
  return style;
}

bool fits_float32(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max() &&
         (static_cast<float>(value) != 0 || value == 0);
}

/// A line of an indented code block, in which Markdown and HTML mean nothing.
std::string literal_line(std::string_view text) { return fmt::format("    {}\n", printable(text)); }

}  // namespace

TensorBoardSink::TensorBoardSink(std::shared_ptr<Folder> folder, const Options& options,
                                 EventFileStyle style)
    : folder_(std::move(folder)),
      spread_(options.spread),
      file_(folder_, for_resume(std::move(style), *folder_, options)) {
  if (options.resume_step.value_or(last_step) == last_step || file_.purge() == Purge::by_tag)
    return;
  // START makes the Python reader purge from its step on, but it ignores a run's first.
  const Message start = Event::session_start(*options.resume_step + 1, seconds_since_1970());
  file_.add(start.bytes());
  file_.add(start.bytes());
  file_.flush();
}

Event& TensorBoardSink::begin_event(std::int64_t step, double time) {
  event_.begin(step, time);
  return event_;
}

void TensorBoardSink::end_event(EventFile::Size size) {
  if (!event_.empty()) file_.add(event_.encode(), size);
}

/// Any step goes back from that of this event, which holds no value.
void TensorBoardSink::purge_next_tags() {
  if (file_.purge() != Purge::by_tag) return;
  Event event;
  event.begin(last_step, event_.time());
  file_.add(event.encode());
}

const TensorBoardSink::Use* TensorBoardSink::find_use(std::string_view name) {
  auto* found = last_used_ != nullptr ? last_used_->second.next : nullptr;
  if (found == nullptr || found->first != name) {
    const auto place = uses_.find(name);
    if (place == uses_.end()) return nullptr;
    found = &*place;
    if (last_used_ != nullptr) last_used_->second.next = found;
  }
  last_used_ = found;
  return &found->second;
}

/// TensorBoard shows one sort of data under a tag, and fails on a mixture.
std::string_view TensorBoardSink::tag_for(std::string_view name, std::string_view sort) {
  const Use* const known = find_use(name);
  if (known == nullptr) {
    if (uses_.size() < max_remembered_names) uses_.emplace(name, Use{sort});
    purge_next_tags();
    return name;
  }
  if (known->sort == sort) return name;
  changed_tag_ = fmt::format("{}/{}", name, sort);
  folder_->diagnostics().warn_once(
      "tensorboard tag",
      fmt::format("the name {} is used for both {} and {} data, so TensorBoard shows the latter as "
                  "{}; give each a name of its own",
                  name, known->sort, sort, changed_tag_));
  return changed_tag_;
}

void TensorBoardSink::add_scalar(std::string_view name, double value) {
  if (fits_float32(value)) {
    event_.add_scalar(tag_for(name, "scalar"), static_cast<float>(value));
  } else if (!std::isnan(value)) {
    ++folder_->diagnostics().dropped;
    folder_->diagnostics().warn_once(
        "tensorboard range",
        fmt::format("{} is {} at step {}, outside the range of TensorBoard's float32. Such values "
                    "get no point there; metrics.jsonl keeps them",
                    name, value, event_.step()));
  }
}

void TensorBoardSink::write_scalars(std::int64_t step, double time, std::span<const Point> points) {
  write_hparams();
  begin_event(step, time);
  for (const Point& point : points) add_scalar(point.tag, point.value);
  end_event();
}

void TensorBoardSink::mark_partial(const Report& report) {
  const auto plot = [&](const Mark& mark) {
    const Point point{"rankmeter/partial", mark.partial ? 1.0 : 0.0};
    write_scalars(mark.step, mark.time, {&point, 1});
  };
  Mark mark{report.step, report.time, report.partial};
  if (last_report_ && last_report_->step == mark.step) {
    // A whole report that repeats a step does not make that step's earlier points whole.
    if (last_report_->partial || !mark.partial) return;
  } else if (last_report_ && mark.partial && !last_report_->plotted) {
    plot(*last_report_);
  }
  mark.plotted = mark.partial || (last_report_ && last_report_->partial);
  if (mark.plotted) plot(mark);
  last_report_ = mark;
}

void TensorBoardSink::on_stored(const StoredReport& stored) {
  const Report& report = *stored.joined;
  mark_partial(report);
  write_hparams();
  write_points(stored);
  begin_event(report.step, report.time);
  for (const auto& [name, reading] : report.meters) {
    if (!stored.points.contains(name)) add_reading(report, name, reading);
  }
  if (report.progress.steps > 0) add_speed_and_memory(report);
  end_event();
}

void TensorBoardSink::write_points(const StoredReport& stored) {
  begin_event(0, 0);
  for (const auto& [name, point] : in_order_of_steps(stored.points)) {
    if (event_.empty() || event_.step() != point->step) {
      end_event();
      begin_event(point->step, point->time);
    }
    add_reading(*stored.joined, name, point->reading);
  }
  end_event();
}

void TensorBoardSink::add_reading(const Report& report, std::string_view name,
                                  const Reading& reading) {
  add_scalar(name, reading.value);
  if (!spread_ || !traits_of(reading.kind).has_spread) return;
  add_unless_meter(report, fmt::format("{}/min", name), reading.min);
  add_unless_meter(report, fmt::format("{}/max", name), reading.max);
}

// Python's wandb/_sender.py has the same names.
void TensorBoardSink::add_speed_and_memory(const Report& report) {
  const Progress& progress = report.progress;
  add_unless_meter(report, "rankmeter/step_seconds", progress.step_seconds);
  add_unless_meter(report, "rankmeter/samples_per_second", progress.samples_per_second);
  add_unless_meter(report, "rankmeter/mfu", progress.mfu);
  if (!progress.max_gpu_memory_bytes) return;
  add_unless_meter(report, "rankmeter/max_gpu_memory_gib",
                   static_cast<double>(*progress.max_gpu_memory_bytes) / (1 << 30));
  add_unless_meter(report, "rankmeter/max_gpu_memory_rank", progress.max_gpu_memory_rank);
}

void TensorBoardSink::add_unless_meter(const Report& report, std::string_view tag,
                                       std::optional<double> value) {
  if (value && !report.contains(tag)) add_scalar(tag, *value);
}

void TensorBoardSink::on_scalar(const Scalar& scalar) {
  const Point point{scalar.name, scalar.value};
  write_scalars(scalar.step, scalar.time, {&point, 1});
}

void TensorBoardSink::on_histogram(const Histogram& histogram) {
  if (histogram.count == 0) return;
  begin_event(histogram.step, histogram.time);
  event_.add_histogram(tag_for(histogram.name, "histogram"), histogram);
  end_event(EventFile::Size::bulky);
}

void TensorBoardSink::on_image(const Image& image) {
  begin_event(image.step, image.time);
  event_.add_image(tag_for(image.name, "image"), image);
  end_event(EventFile::Size::bulky);
}

void TensorBoardSink::on_text(const Text& text) {
  begin_event(text.step, text.time);
  event_.add_text(tag_for(text.name, "text"), text.text);
  end_event();
}

void TensorBoardSink::on_alerts(const std::vector<Alert>& alerts) {
  std::string lines;
  for (const Alert& alert : alerts) lines += literal_line(alert.message());
  if (!alerts.empty()) post(alerts_, alerts.front().step, lines);
}

void TensorBoardSink::on_slow_rank(const SlowRank& slow) {
  post(slow_ranks_, slow.step, literal_line(slow.message()));
}

void TensorBoardSink::on_incident(const Incident& incident) {
  if (incident.kind == "slow_rank") return;  // `on_slow_rank` has told it.
  if (unwritten_incidents_.step < incident.step) {
    write_incidents();
    unwritten_incidents_.step = incident.step;
  }
  unwritten_incidents_.text += literal_line(incident.message);
}

void TensorBoardSink::write_incidents() {
  const Notice unwritten = std::exchange(unwritten_incidents_, {});
  if (unwritten.step) post(incidents_, *unwritten.step, unwritten.text);
}

/// TensorBoard's default reader lets a text replace those at its own and later steps, so one that
/// does not advance joins the last.
void TensorBoardSink::post(Notice& notice, std::int64_t step, std::string_view lines) {
  if (notice.step < step) {
    notice.step = step;
    notice.text.clear();
  }
  if (notice.text.size() > max_repeated_notice_bytes) notice.text.clear();
  notice.text += lines;
  TensorBoardSink::on_text({.name = std::string(notice.tag),
                            .step = *notice.step,
                            .time = seconds_since_1970(),
                            .text = notice.text});
}

/// TensorBoard reads only a run's first hyperparameters, so they gather until its first scalars.
void TensorBoardSink::on_hparams(const HParams& values) {
  const HParams before = hparams_;
  for (const auto& [name, value] : values) hparams_.insert_or_assign(name, value);
  if (hparams_written_ && hparams_ != before) {
    folder_->diagnostics().warn_once(
        "tensorboard hparams",
        "TensorBoard shows only a run's first hyperparameters, so give them all before the first "
        "flush; metrics.jsonl keeps the later ones");
  }
}

void TensorBoardSink::write_hparams() {
  if (hparams_.empty() || std::exchange(hparams_written_, true)) return;
  begin_event(0, seconds_since_1970()).add_hparams(hparams_);
  end_event();
}

/// In an outage, the event file gives the warning and asks for another sync.
void TensorBoardSink::write_own_axes_mark() try {
  if (!own_axes_mark_due_) return;
  if (!has_own_axes_mark(*folder_)) folder_->open(own_axes_mark)->commit();
  own_axes_mark_due_ = false;
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
}

void TensorBoardSink::on_close(const Progress& /*progress*/) {
  write_incidents();
  write_hparams();
  file_.close();
}

void TensorBoardSink::flush() {
  write_own_axes_mark();
  write_incidents();
  file_.flush();
}

void TensorBoardSink::sync() {
  write_own_axes_mark();
  sync_all({&file_});
}

}  // namespace rankmeter::detail
