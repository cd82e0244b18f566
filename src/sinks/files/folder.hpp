#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "base/diagnostics.hpp"
#include "sinks/files/job.hpp"
#include "sinks/files/storage.hpp"

namespace rankmeter::detail {

/// A run's folder. All of its files share it, so that one outage gives one warning. Thread-safe.
///
/// The same error warns again only 10 minutes after a recovery.
class Folder {
 public:
  /// Touches nothing yet. A relative path is fixed now, in case the trainer changes directory.
  Folder(const std::filesystem::path& path, std::shared_ptr<Diagnostics> diagnostics,
         std::shared_ptr<Storage> storage = disk());

  /// As `Storage`'s, with names inside the folder.
  [[nodiscard]] std::unique_ptr<File> open(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> list(std::string_view subfolder = {}) const;
  [[nodiscard]] SteadyTime now() const { return storage_->now(); }

  /// A folder below this one, which shares its outages and its job.
  [[nodiscard]] std::shared_ptr<Folder> inside(std::string_view name) const;

  /// A file has failed, anew or `again`. The outage lasts until every such file has `recovered`.
  void failed(const std::error_code& error, bool again);
  void recovered();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] Diagnostics& diagnostics() const { return *diagnostics_; }
  [[nodiscard]] Job& job() const { return *job_; }

 private:
  struct Outage;

  std::filesystem::path path_;
  std::shared_ptr<Diagnostics> diagnostics_;
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Outage> outage_;
  std::shared_ptr<Job> job_;
};

}  // namespace rankmeter::detail
