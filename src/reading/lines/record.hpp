// Turns a line into a checked record. docs/reference/file-formats.md describes the lines.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "reading/lines/fields.hpp"
#include "reading/lines/meters.hpp"

namespace rankmeter::detail::reading {

/// Those up to `incident` have a step.
enum class LineKind {
  report,
  scalars,
  alert,
  slow_rank,
  incident,
  hparams,
  resume_step,
  closed,
  beside,
  other,  ///< One that a later version has added. Only its job and time are read, if it has them.
};

std::string_view name_of(LineKind kind);
/// Of a known member of a line, or of its progress, incident or slow rank.
std::optional<Type> type_of(std::string_view key);

/// A line's step, and when it was logged if that step lies on an x-axis of its own.
struct Steps {
  std::int64_t step = 0;
  std::optional<std::int64_t> after_step = {};
  std::optional<std::int64_t> before_step = {};

  /// What a resume needs to know of the line's point at `own_step`.
  Sample at(std::int64_t own_step) const;
};

/// What an alert or a `nonfinite` incident says of where a NaN was.
struct Nonfinite {
  std::string_view meter;
  std::int64_t rank = 0;
  bool has_origin = false;      ///< Whether it names a module of a watched model.
  std::uint8_t precedence = 0;  ///< Within a step, a cause has a lower one than its effects.
};

/// What the reader needs of every line. Its views live until the parser's next line.
struct Record {
  LineKind kind = LineKind::other;
  dom::object object = {};  ///< Its known members have the right types.
  Steps steps = {};
  double time = no_number;    ///< Lines of the kinds `hparams` and `other` may lack it.
  std::string_view job = {};  ///< Empty in the lines of 1.0.
  std::vector<std::string_view> beside = {};
  std::optional<std::int64_t> resume_step = {};
  bool partial = false;
  double elapsed_seconds = no_number;
  bool trained = false;  ///< Whether a step ended in its window.
  std::optional<Nonfinite> nonfinite = {};

  bool is_start() const { return kind == LineKind::resume_step || kind == LineKind::beside; }
};

/// For one thread at a time.
class RecordParser {
 public:
  /// Checks all but a line's points. Throws `Malformed`.
  Record parse(std::string_view padded_line);

  /// Checks the points of the last record, if it has any, and hands them over. Throws `Malformed`.
  void read_points(const Record& record, std::uint32_t segment, const TakePoints& take);

  /// Gives back the memory that the longest line has needed.
  void shrink() { json_ = JsonParser(); }

  const Dictionary& kinds() const { return meters_.kinds(); }

 private:
  JsonParser json_;
  MeterReader meters_;
  dom::object values_;  // The last record's "meters" or "scalars".
};

}  // namespace rankmeter::detail::reading
