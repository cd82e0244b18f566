#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "sinks/files/record_file.hpp"

namespace rankmeter::detail {

/// TensorBoard reads every file with such a name.
inline bool is_event_file(std::string_view name) { return name.find("tfevents") != name.npos; }

/// How TensorBoard's Python reader drops old points. It goes by the file's version.
enum class Purge : std::uint8_t {
  at_start,  ///< At a `SessionLog.START`, those of all tags from its step on.
  by_tag,    ///< At an event whose step goes back, those of its tags, as the default reader does.
};

struct EventFileStyle {
  std::string suffix{};  ///< Ends each file's name.
  Purge purge = Purge::at_start;
  /// Whether to go on in a new file when another writer's has come to sort last. A running Python
  /// reader never returns to an earlier one.
  bool stays_last = true;
};

/// A run's events. TensorBoard's readers lose whatever follows a torn record, so each start and
/// each recovery from a failed write opens a new file, whose name sorts after all the others.
class EventFile final : public RecordFile {
 public:
  /// Throws `std::system_error` if the file cannot be written.
  explicit EventFile(std::shared_ptr<Folder> folder, EventFileStyle style = {});

  [[nodiscard]] Purge purge() const { return style_.purge; }

  /// `event` is encoded.
  void add(std::string_view event, Size size = Size::small);

 private:
  std::string next_file(Ending ending) override;
  void write(File& file, const std::function<void()>& batch) override;

  EventFileStyle style_;
  std::string name_;
  bool begun_ = false;  ///< Whether that file has its first record.
};

}  // namespace rankmeter::detail
