#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "sinks/files/record_file.hpp"

namespace rankmeter::detail {

/// A text file that grows by lines, over all the starts of a run. Opening it mends its tail: a JSON
/// object that was cut short is removed, and any other last line is ended.
class LineFile final : public RecordFile {
 public:
  /// Throws `std::system_error` if the file cannot be opened.
  LineFile(std::shared_ptr<Folder> folder, std::string name);

  /// `line` holds no line break.
  void add(std::string_view line) { add_record({line, "\n"}, Size::small); }
  /// Whether it held nothing when it was last opened.
  [[nodiscard]] bool was_empty() const { return was_empty_; }

 private:
  std::unique_ptr<File> reopen() override;

  std::string name_;
  bool was_empty_ = true;
};

}  // namespace rankmeter::detail
