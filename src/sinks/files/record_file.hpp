#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "sinks/files/folder.hpp"

namespace rankmeter::detail {

/// Appends records to a file in batches, so that each arrives once whatever the storage does. Not
/// thread-safe.
///
/// - A file is open only from a write to its commit, since object stores publish at the close.
/// - Where a file refuses to be continued, the records go on in a new one.
/// - Records that a failing disk did not take wait in a bounded backlog.
///
/// Its owner forwards a sink's `on_close`, `flush` and `sync`. The destructor writes nothing, since
/// it also runs in forked children.
///
/// The backlog holds 32 MiB, and is tried again every few seconds. What does not fit is counted as
/// dropped. A folder that was removed is created again.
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
  /// Makes them durable and visible. Returns false if a later call is due, because the disk is
  /// failing or because commits cost too much to make one yet.
  ///
  /// Slow storage gets a tenth of the time: after a commit of 2 s the next comes 20 s later. Where
  /// each commit costs a new file, the wait is a twentieth of the job's age, so after 20 minutes
  /// one file a minute. Neither wait exceeds a minute. Tried on gcsfuse 40 with streaming writes
  /// against gcp-storage-emulator (where lines go to a part if another machine has replaced the
  /// object), and on rclone 1.73.
  [[nodiscard]] bool sync();
  /// What the next `sync` cannot write is given up, and counted as dropped.
  void close() { closing_ = true; }

 protected:
  /// How the last use of a file ended.
  enum class Ending : std::uint8_t { whole, failed, refused };

  /// `write` supplies the last `mended_bytes` of a record if only they are missing.
  RecordFile(std::shared_ptr<Folder> folder, std::size_t mended_bytes);

  /// Ends the derived constructor. Throws `std::system_error` if no file can be had.
  void start();
  /// Takes a record, in pieces.
  void add_record(std::initializer_list<std::string_view> pieces, Size size);
  [[nodiscard]] Folder& folder() const { return *folder_; }

  static void append(File& file, std::string_view bytes);
  /// For `write`: this file must not be continued.
  [[noreturn]] static void refuse();

 private:
  /// The name of the file to open now. After `refused`, it is a new one.
  virtual std::string next_file(Ending last) = 0;
  /// Makes the file fit for whole records, and calls `batch`, which appends them.
  virtual void write(File& file, const std::function<void()>& batch) = 0;

  /// Writes all that waits, in a new file if need be. Throws `std::system_error`.
  void write_waiting();
  void open();
  void append_waiting();
  /// Closes the file. If it refuses that, its records wait again.
  void commit();
  void fail(const std::error_code& error);
  void forget_written();
  [[nodiscard]] std::size_t written_bytes() const { return written_ > 0 ? ends_[written_ - 1] : 0; }

  std::shared_ptr<Folder> folder_;
  std::size_t mended_bytes_;
  std::string name_;
  std::unique_ptr<File> file_;
  Ending ending_ = Ending::whole;
  bool replaces_refused_ = false;  ///< If `file_` refuses too, the storage is failing.

  std::string records_;            ///< Those that are not committed yet.
  std::vector<std::size_t> ends_;  ///< Where each of them ends.
  std::size_t written_ = 0;        ///< How many of them `file_` has.
  std::int64_t released_ = 0;      ///< Records before them that `file_` has, and that are not kept.

  SteadyTime began_;
  Seconds busy_{};  ///< In the storage's calls, since the last commit.
  SteadyTime commit_at_{};
  bool failing_ = false;  ///< From a failure until a commit succeeds.
  bool closing_ = false;
};

/// For `Sink::sync`: syncs each file, and asks to be called again while any has not finished.
void sync_all(std::initializer_list<RecordFile*> files);

}  // namespace rankmeter::detail
