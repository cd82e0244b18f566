#include "reading/lines/record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>

#include "reading/lines/errors.hpp"

namespace rankmeter::detail::reading {
namespace {

using enum Type;

constexpr std::int64_t format_version = 1;

// The members that tell the kinds of line apart, and those that any line may have.
constexpr auto line_fields = std::to_array<Field>({
    {"v", integer},
    {"step", integer},
    {"time", number},
    {"job", text},
    {"after_step", integer},
    {"before_step", integer},
    {"from_partial", flag},
    {"scalars", object},
    {"meters", object},
    {"partial", flag},
    {"progress", object},
    {"meter", text},
    {"ranks_affected", integer},
    {"phase", text},
    {"global_rank", integer},
    {"slow_rank", object},
    {"incident", object},
    {"hparams", object},
    {"resume_step", integer_or_null},
    {"closed", flag},
    {"beside", texts},
    {"alive", flag},
});
using LineMembers = Members<line_fields>;

constexpr auto alert_fields = std::to_array<Field>({
    {"meter", text, required},
    {"rank", integer, required},
    {"host", text, required},
    {"nan_count", integer, required},
    {"inf_count", integer, required},
    {"ranks_affected", integer, required},
    {"world_size", integer},
    {"note", text},
    {"global_rank", integer},
});
// What only the alert of a watched model has.
constexpr auto origin_fields = std::to_array<Field>({
    {"module", text, required},
    {"phase", text, required},
    {"followed", integer, required},
    {"rank_uncertain", flag, required},
});
constexpr auto slow_rank_fields = std::to_array<Field>({
    {"meter", text, required},
    {"rank", integer, required},
    {"host", text, required},
    {"seconds", number_or_null},
    {"ratio", number_or_null},
    {"global_rank", integer},
});
constexpr auto incident_fields = std::to_array<Field>({
    {"kind", text, required},
    {"ranks", integers},
    {"host", text},
    {"name", text},
    {"note", text},
    {"message", text},
    {"nan_count", integer},
    {"inf_count", integer},
    {"ranks_affected", integer},
    {"world_size", integer},
    {"phase", text},
});
constexpr auto progress_fields = std::to_array<Field>({
    {"total_steps", integer_or_null},
    {"first_step", integer_or_null},
    {"epoch", integer_or_null},
    {"steps", integer_or_null},
    {"elapsed_seconds", number_or_null},
    {"step_seconds", number_or_null},
    {"samples_per_second", number_or_null},
    {"eta_seconds", number_or_null},
    {"mfu", number_or_null},
    {"gpu_max", two_integers_or_null},
    {"max_gpu_memory_bytes", integer_or_null},
    {"max_gpu_memory_rank", integer_or_null},
});

/// "resume_step" comes late, since pandas gives every line a null one.
LineKind kind_of(const LineMembers& line) {
  if (line["meters"] || line["partial"]) return LineKind::report;
  if (line["scalars"]) return LineKind::scalars;
  if (line["meter"] || line["ranks_affected"]) return LineKind::alert;
  if (line["slow_rank"]) return LineKind::slow_rank;
  if (line["incident"]) return LineKind::incident;
  if (line["hparams"]) return LineKind::hparams;
  if (line["closed"]) return LineKind::closed;
  if (line["alive"]) return LineKind::other;
  if (line["resume_step"]) return LineKind::resume_step;
  if (line["beside"]) return LineKind::beside;
  return LineKind::other;
}

/// In the order of src/incidents/model/culprit.hpp.
void read_origin(const Members<origin_fields>& origin, Nonfinite& nonfinite) {
  const auto phase = origin.require<std::string_view>("phase");
  const int pass = phase == "backward" ? 1 : phase == "gradient" ? 2 : phase == "weight" ? 3 : 0;
  const bool was_given = phase == "input" ||
                         (phase == "backward" && origin.find<std::string_view>("module") == "loss");
  nonfinite.has_origin = true;
  nonfinite.precedence = static_cast<std::uint8_t>(2 * pass + was_given);
}

Nonfinite read_alert(dom::object line, bool has_origin) {
  const auto alert = Members<alert_fields>::of_line(line);
  alert.check();
  Nonfinite nonfinite{alert.require<std::string_view>("meter"),
                      alert.require<std::int64_t>("rank")};
  if (has_origin) read_origin(Members<origin_fields>(line).check(), nonfinite);
  return nonfinite;
}

std::optional<Nonfinite> read_incident(dom::object members) {
  const Owner owner{" of the incident"};
  const Members<incident_fields> incident(members);
  incident.check(owner);
  Nonfinite nonfinite{incident.find<std::string_view>("name").value_or("")};
  if (incident["phase"]) read_origin(Members<origin_fields>(members).check(owner), nonfinite);
  if (incident.find<std::string_view>("kind") != "nonfinite") return std::nullopt;
  if (const auto ranks = incident.find<dom::array>("ranks"); ranks && ranks->size() > 0) {
    nonfinite.rank = integer_in(*ranks->begin()).value_or(0);
  }
  return nonfinite;
}

void read_progress(const LineMembers& line, Record& record) {
  const auto members = line.find<dom::object>("progress");
  if (!members) return;
  const Members<progress_fields> progress(*members);
  progress.check();
  record.elapsed_seconds = progress.find<double>("elapsed_seconds").value_or(no_number);
  record.trained = progress.find<std::int64_t>("steps").value_or(0) != 0;
}

}  // namespace

std::string_view name_of(LineKind kind) {
  constexpr std::array names{"report",  "scalars",     "alert",  "slow_rank", "incident",
                             "hparams", "resume_step", "closed", "beside",    "other"};
  return names[static_cast<std::size_t>(kind)];
}

std::optional<Type> type_of(std::string_view key) {
  for (const std::span<const Field> table : std::initializer_list<std::span<const Field>>{
           line_fields, alert_fields, origin_fields, incident_fields, progress_fields}) {
    const auto field = std::ranges::find(table, key, &Field::key);
    if (field != table.end()) return field->type;
  }
  return std::nullopt;
}

Sample Steps::at(std::int64_t own_step) const {
  if (after_step || !before_step)
    return {.step = own_step, .logged_step = after_step.value_or(own_step)};
  return {.step = own_step, .logged_step = std::max(*before_step, no_integer + 1) - 1, .early = 1};
}

Record RecordParser::parse(std::string_view padded_line) {
  Record record{.object = json_.parse(padded_line)};
  const auto line = LineMembers::of_line(record.object);
  if (const auto version = line.require<std::int64_t>("v"); version != format_version) {
    throw Malformed(fmt::format("format version {} is not known here; upgrade rankmeter", version));
  }
  record.kind = kind_of(line);
  record.time = line.find<double>("time").value_or(no_number);
  record.job = line.find<std::string_view>("job").value_or("");
  if (record.kind == LineKind::other) return record;
  line.check();

  if (record.kind <= LineKind::incident) {
    record.steps = {line.require<std::int64_t>("step"), line.find<std::int64_t>("after_step"),
                    line.find<std::int64_t>("before_step")};
  }
  if (record.kind != LineKind::hparams) line.require<double>("time");
  if (const auto beside = line.find<dom::array>("beside")) {
    for (const dom::element job : *beside) record.beside.push_back(job.get_string().value());
  }

  switch (record.kind) {
    case LineKind::report:
      values_ = line.require<dom::object>("meters");
      record.partial = line.find<bool>("partial").value_or(false);
      read_progress(line, record);
      break;
    case LineKind::scalars:
      values_ = line.require<dom::object>("scalars");
      record.partial = line.find<bool>("from_partial").value_or(false);
      break;
    case LineKind::alert:
      record.nonfinite = read_alert(record.object, line["phase"] != nullptr);
      break;
    case LineKind::slow_rank:
      Members<slow_rank_fields>(line.require<dom::object>("slow_rank")).check();
      break;
    case LineKind::incident:
      record.nonfinite = read_incident(line.require<dom::object>("incident"));
      break;
    case LineKind::resume_step:
      record.resume_step = line.find<std::int64_t>("resume_step");
      break;
    case LineKind::closed:
      read_progress(line, record);
      break;
    case LineKind::hparams:
    case LineKind::beside:
    case LineKind::other:
      break;
  }
  return record;
}

void RecordParser::read_points(const Record& record, std::uint32_t segment,
                               const TakePoints& take) {
  Point line{record.steps.at(record.steps.step),
             {.time = record.time, .flags = record.partial ? Details::partial : 0U}};
  line.segment = segment;
  if (record.kind == LineKind::report) meters_.read_meters(values_, line, take);
  if (record.kind == LineKind::scalars) meters_.read_scalars(values_, line, take);
}

}  // namespace rankmeter::detail::reading
