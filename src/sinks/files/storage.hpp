// The seam between the sinks and the disk, through which tests tear, fill, stall and remove files.
// Every failure is a `std::system_error`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rankmeter::detail {

/// Open for appending. It buffers nothing, so a forked child has nothing to flush into it.
class File {
 public:
  virtual ~File() = default;

  /// Appends some of the bytes, at least one, and returns how many.
  virtual std::size_t write(std::string_view bytes) = 0;
  virtual void sync() = 0;
  /// Whether the path that was opened still leads to this file.
  [[nodiscard]] virtual bool in_place() const = 0;

  [[nodiscard]] virtual std::uint64_t size() const = 0;
  [[nodiscard]] virtual std::string read(std::uint64_t offset, std::size_t count) const = 0;
  virtual void truncate(std::uint64_t size) = 0;

  /// Around each batch and each repair, for a file that has other writers. Neither throws.
  virtual void lock() {}
  virtual void unlock() {}
};

/// Thread-safe.
class Storage {
 public:
  virtual ~Storage() = default;

  /// Creates the file and its folders where they are missing. What the file holds stays.
  virtual std::unique_ptr<File> open(const std::filesystem::path& path) = 0;
  /// The names in a folder; none if it is missing.
  virtual std::vector<std::string> list(const std::filesystem::path& folder) = 0;
};

std::shared_ptr<Storage> disk();
/// For files that several writers hold at once, in any processes. They take turns, if the file
/// system has locks.
std::shared_ptr<Storage> shared_disk();

}  // namespace rankmeter::detail
