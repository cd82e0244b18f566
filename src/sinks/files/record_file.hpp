#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "sinks/files/folder.hpp"

namespace rankmeter::detail {

/// Appends records to a file in batches, and outlasts a failing disk: records that could not be
/// written wait in a bounded backlog, and each reaches the file once. Not thread-safe.
///
/// Its owner forwards a sink's `on_close`, `flush` and `sync`. The destructor writes nothing, since
/// it also runs in forked children.
class RecordFile {
 public:
  static constexpr std::size_t max_backlog_bytes = std::size_t{32} << 20;

  /// During an outage, bulky records may fill only half of the backlog.
  enum class Size : std::uint8_t { small, bulky };

  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;
  virtual ~RecordFile() = default;

  /// Hands the records to the system. A failure is warned of and counted, not thrown.
  void flush();
  /// Makes them durable. Returns false if some still wait for the disk, so that a later call is
  /// due.
  [[nodiscard]] bool sync();
  /// What the next `sync` cannot write is given up, and counted as dropped.
  void close() { closing_ = true; }

 protected:
  /// `reopen` supplies the last `mended_bytes` of a record if only they are missing.
  RecordFile(std::shared_ptr<Folder> folder, std::size_t mended_bytes);

  /// Ends the derived constructor. Throws `std::system_error` if the file cannot be had.
  void start() { file_ = reopen(); }
  /// Takes a record, in pieces.
  void add_record(std::initializer_list<std::string_view> pieces, Size size);
  [[nodiscard]] Folder& folder() const { return *folder_; }

  static void append(File& file, std::string_view bytes);

 private:
  /// A file that takes whole records, although the last write may have been torn.
  virtual std::unique_ptr<File> reopen() = 0;

  void fail(const std::error_code& error);
  void forget_written(std::size_t bytes);

  std::shared_ptr<Folder> folder_;
  std::size_t mended_bytes_;
  std::unique_ptr<File> file_;     ///< Null after a failure.
  std::string pending_;            ///< Whole records.
  std::vector<std::size_t> ends_;  ///< Where each of them ends.
  std::int64_t unsynced_ = 0;      ///< Records written since the last sync.
  bool failing_ = false;           ///< From a failure until a sync succeeds.
  bool closing_ = false;
};

/// For `Sink::sync`: syncs each file, and asks to be called again while any waits for the disk.
void sync_all(std::initializer_list<RecordFile*> files);

}  // namespace rankmeter::detail
