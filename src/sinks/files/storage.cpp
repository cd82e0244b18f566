#include "sinks/files/storage.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "sinks/files/descriptor.hpp"

namespace rankmeter::detail {
namespace {

/// Makes a system call again for as long as signals interrupt it.
template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

template <typename Call>
auto checked(Call call) {
  const auto result = uninterrupted(call);
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

/// A new file survives a loss of power only once its folder is synced. Not every file system can.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

int open_to_append(const std::filesystem::path& path) {
  const int descriptor =
      checked([&] { return ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666); });
  if (descriptor > STDERR_FILENO) return descriptor;
  // A standard stream is closed. In its place, the file would get whatever the process prints.
  const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int error = errno;
  ::close(descriptor);
  if (moved < 0) throw std::system_error(error, std::generic_category());
  return moved;
}

class DiskFile final : public File {
 public:
  DiskFile(std::filesystem::path path, bool shared)
      : path_(std::move(path)), descriptor_(open_to_append(path_)), shared_(shared) {}
  DiskFile(const DiskFile&) = delete;
  DiskFile& operator=(const DiskFile&) = delete;
  ~DiskFile() override { ::close(descriptor_); }

  std::size_t write(std::string_view bytes) override { return write_some(descriptor_, bytes); }

  void sync() override {
    const bool failed = uninterrupted([&] { return ::fdatasync(descriptor_); }) < 0;
    // Some FUSE mounts have no sync, which is no failure to write.
    if (failed && errno != EINVAL && errno != ENOSYS && errno != ENOTSUP) {
      throw std::system_error(errno, std::generic_category());
    }
    if (!std::exchange(folder_synced_, true)) sync_folder(path_.parent_path());
  }

  [[nodiscard]] bool in_place() const override {
    struct stat named{};
    if (uninterrupted([&] { return ::stat(path_.c_str(), &named); }) < 0) return false;
    const struct stat held = status();
    return named.st_dev == held.st_dev && named.st_ino == held.st_ino;
  }

  [[nodiscard]] std::uint64_t size() const override {
    return static_cast<std::uint64_t>(status().st_size);
  }

  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t count) const override {
    std::string bytes(count, '\0');
    for (std::size_t done = 0; done < count;) {
      const ssize_t more = checked([&] {
        return ::pread(descriptor_, &bytes[done], count - done, static_cast<off_t>(offset + done));
      });
      if (more == 0) throw std::system_error(std::make_error_code(std::errc::io_error));
      done += static_cast<std::size_t>(more);
    }
    return bytes;
  }

  void truncate(std::uint64_t size) override {
    checked([&] { return ::ftruncate(descriptor_, static_cast<off_t>(size)); });
  }

  /// A holder may have been stopped, so the wait has an end.
  void lock() override {
    if (!shared_) return;
    const SteadyTime deadline = after(Seconds(5));
    while (::flock(descriptor_, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
           steady_now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void unlock() override {
    if (shared_) ::flock(descriptor_, LOCK_UN);
  }

 private:
  [[nodiscard]] struct stat status() const {
    struct stat result{};
    checked([&] { return ::fstat(descriptor_, &result); });
    return result;
  }

  std::filesystem::path path_;
  int descriptor_;
  bool shared_;
  bool folder_synced_ = false;
};

class Disk final : public Storage {
 public:
  explicit Disk(bool shared) : shared_(shared) {}

  std::unique_ptr<File> open(const std::filesystem::path& path) override {
    std::filesystem::create_directories(path.parent_path());
    return std::make_unique<DiskFile>(path, shared_);
  }

  std::vector<std::string> list(const std::filesystem::path& folder) override {
    std::vector<std::string> names;
    if (!std::filesystem::exists(folder)) return names;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      names.push_back(entry.path().filename().string());
    }
    return names;
  }

 private:
  bool shared_;
};

}  // namespace

std::shared_ptr<Storage> disk() { return std::make_shared<Disk>(/*shared=*/false); }

std::shared_ptr<Storage> shared_disk() { return std::make_shared<Disk>(/*shared=*/true); }

}  // namespace rankmeter::detail
