#include "sinks/files/record_file.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "delivery/sink_queue.hpp"

namespace rankmeter::detail {
namespace {

/// Large enough that a network mount sees few writes, and small enough to stay in the cache.
constexpr std::size_t batch_bytes = std::size_t{256} << 10;

}  // namespace

RecordFile::RecordFile(std::shared_ptr<Folder> folder, std::size_t mended_bytes)
    : folder_(std::move(folder)), mended_bytes_(mended_bytes) {}

void RecordFile::append(File& file, std::string_view bytes) {
  while (!bytes.empty()) bytes.remove_prefix(file.write(bytes));
}

void RecordFile::add_record(std::initializer_list<std::string_view> pieces, Size size) {
  if (pending_.size() >= (size == Size::bulky ? max_backlog_bytes / 2 : max_backlog_bytes)) {
    ++folder_->diagnostics().dropped;
    return;
  }
  for (const std::string_view piece : pieces) pending_ += piece;
  ends_.push_back(pending_.size());
  if (file_ && pending_.size() >= batch_bytes) flush();
}

void RecordFile::flush() {
  if (pending_.empty()) return;
  std::size_t written = 0;
  try {
    if (file_ && !file_->in_place()) fail(make_error_code(std::errc::no_such_file_or_directory));
    if (!file_) file_ = reopen();
    const std::scoped_lock turn(*file_);
    while (written < pending_.size()) {
      written += file_->write(std::string_view(pending_).substr(written));
    }
  } catch (const std::system_error& error) {
    fail(error.code());
  }
  if (written > 0) forget_written(written);
}

bool RecordFile::sync() {
  flush();
  if (file_ && unsynced_ > 0) {
    try {
      file_->sync();
      if (std::exchange(failing_, false)) folder_->recovered();
    } catch (const std::system_error& error) {
      // A network mount reports a full disk only now, and does not say which writes it kept.
      folder_->diagnostics().dropped += unsynced_;
      fail(error.code());
    }
    unsynced_ = 0;
  }
  if (closing_) {
    folder_->diagnostics().dropped += std::ssize(ends_);
    pending_.clear();
    ends_.clear();
  }
  return pending_.empty();
}

void RecordFile::fail(const std::error_code& error) {
  file_.reset();
  ++folder_->diagnostics().sink_errors;
  folder_->failed(error, /*again=*/std::exchange(failing_, true));
}

void RecordFile::forget_written(std::size_t bytes) {
  const auto torn = std::ranges::upper_bound(ends_, bytes + (file_ ? 0 : mended_bytes_));
  if (torn == ends_.begin()) return;
  const std::size_t whole = *(torn - 1);
  unsynced_ += torn - ends_.begin();
  ends_.erase(ends_.begin(), torn);
  for (std::size_t& end : ends_) end -= whole;
  pending_.erase(0, whole);
}

void sync_all(std::initializer_list<RecordFile*> files) {
  bool done = true;
  for (RecordFile* file : files) done &= file->sync();
  if (!done) throw RetryLater();
}

}  // namespace rankmeter::detail
