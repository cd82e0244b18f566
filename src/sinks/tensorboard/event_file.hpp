#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "sinks/files/record_file.hpp"

namespace rankmeter::proto {
class Event;
}

namespace rankmeter::detail {

/// TensorBoard reads every file with such a name.
inline bool is_event_file(std::string_view name) { return name.find("tfevents") != name.npos; }

/// A run's events. TensorBoard's readers lose whatever follows a torn record, so each start and
/// each recovery from a failed write opens a new file, whose name sorts after all the others.
class EventFile final : public RecordFile {
 public:
  /// `suffix` ends each file's name. Throws `std::system_error` if the file cannot be written.
  explicit EventFile(std::shared_ptr<Folder> folder, std::string suffix = {});

  void add(const proto::Event& event, Size size = Size::small);
  /// The same for one that has been serialised.
  void add_encoded(std::string_view event, Size size);

 private:
  std::unique_ptr<File> reopen() override;
  [[nodiscard]] std::string next_name() const;

  std::string suffix_;
  std::string name_;
  bool name_used_ = false;  ///< An empty file is tried again, so that a full disk gathers no more.
  int files_ = 0;
  std::string payload_;  ///< Kept for its capacity.
};

}  // namespace rankmeter::detail
