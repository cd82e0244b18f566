#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "sinks/files/record_file.hpp"

namespace rankmeter::detail {

/// A text file that grows by lines, over all the jobs of a run. They take turns under a lock, and
/// each mends the tail that it finds: a JSON object that was cut short is removed, and any other
/// last line is ended.
///
/// Where the file cannot be continued, or a job that did not create it cannot lock others out, the
/// lines go on in numbered parts in `<name>.parts/`. A part has one writer, who leaves it for a new
/// one when another has come after it. So the order of the names is that of the lines.
///
/// Parts are named `<number>.<job>`, and may be empty or end in a torn line. Once there are parts,
/// every later job writes them. Release 1.0 does not read them. Where locks are local to a machine
/// (nolock, local_lock, localflock), a start writes a part if a job elsewhere has not closed.
class LineFile final : public RecordFile {
 public:
  /// Throws `std::system_error` if the file cannot be opened.
  LineFile(std::shared_ptr<Folder> folder, std::string name);

  /// `line` holds no line break.
  void add(std::string_view line) { add_record({line, "\n"}, Size::small); }
  /// Whether it held nothing at the start.
  [[nodiscard]] bool was_empty() const { return was_empty_; }

 private:
  std::string next_file(Ending last) override;
  void write(File& file, const std::function<void()>& batch) override;
  /// That job has written since our last batch.
  void notice(const std::string& job);

  std::string name_;
  std::string part_;       ///< Empty while the lines go to the file itself.
  std::uint64_t end_ = 0;  ///< Of our last batch.
  std::string seemed_dead_;
  bool started_ = false;
  bool created_ = false;
  bool was_empty_ = false;
};

}  // namespace rankmeter::detail
