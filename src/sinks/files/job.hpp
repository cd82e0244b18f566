#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/locks.hpp"
#include "sinks/files/storage.hpp"

namespace rankmeter::detail {

/// One logger's stay in a run's folder, and what it knows of other processes that write there.
/// Each holds a locked file while it lives, so a job that was killed is told from one that is idle.
/// Thread-safe after `enter`.
///
/// The second job finds the first by its lock, and the first finds the second by its lines or its
/// event file. Where locks do not reach, a second job that ends before the first's next line is not
/// told. A job that resumes a hung trainer is warned too. A logger whose event file was overtaken
/// goes on in a new one, since TensorBoard's --load_fast=false follows only the last.
class Job {
 public:
  /// Ranks that each open a `SummaryWriter` in one folder expect each other.
  enum class Company : std::uint8_t { warned_of, expected };

  Job(std::filesystem::path folder, std::shared_ptr<Storage> storage,
      std::shared_ptr<Diagnostics> diagnostics);

  /// Looks for live jobs, and lets later ones find this. Throws `std::system_error`.
  void enter(Company company = Company::warned_of);
  /// Tells the user of a live job that has entered since, as one that started at the same moment.
  void look_around();
  /// Another job is seen to write now. The user is told of the first.
  void meet(std::string_view other);

  /// `<host>.<pid>.<token>`, fit for a file's name.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Company company() const { return company_; }
  /// The jobs that were live at `enter`, and those that are now, by their locks or recent lines.
  [[nodiscard]] const std::vector<std::string>& found() const { return found_; }
  [[nodiscard]] std::vector<std::string> others() const;
  /// Whether one was live at `enter`, or may be where locks do not reach.
  [[nodiscard]] bool may_have_company() const;
  /// Whether one may live whose appends no lock keeps apart from ours.
  [[nodiscard]] bool may_collide() const;
  /// Whether that job has not left, but shows no lock: it was killed, or locks do not reach it.
  [[nodiscard]] bool seems_dead(std::string_view other) const;
  /// Known from `enter` on.
  [[nodiscard]] bool is_on_fuse() const { return reach_ == LockReach::mount; }

 private:
  /// Of the jobs of other processes that have entered and not left.
  [[nodiscard]] std::vector<std::string> entered() const;
  [[nodiscard]] bool may_be_out_of_reach(std::string_view job) const;
  [[nodiscard]] bool any_may_be_out_of_reach() const;
  [[nodiscard]] bool was_met_lately(std::string_view job) const;
  [[nodiscard]] std::filesystem::path mark_of(std::string_view job) const;

  std::filesystem::path folder_;
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Diagnostics> diagnostics_;
  std::string host_;
  std::string process_;  ///< How the names of this process's jobs begin.
  std::string name_;
  Company company_ = Company::warned_of;
  std::vector<std::string> found_;
  std::shared_ptr<void> mark_;
  LockReach reach_ = LockReach::usual;

  mutable Mutex mutex_;
  /// When each job that showed no lock was last seen to write.
  std::map<std::string, SteadyTime, std::less<>> met_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
