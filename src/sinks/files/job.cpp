#include "sinks/files/job.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <system_error>
#include <utility>

#include "base/process.hpp"
#include "base/text.hpp"

namespace rankmeter::detail {
namespace {

constexpr std::string_view mark_prefix = ".job.";
/// A live job shows a line at least this often.
constexpr Seconds longest_silence{300};

std::string plain_host_name() {
  std::string host = host_name();
  std::ranges::replace_if(host, [](char c) { return c == '/' || c == '"' || c == '\\'; }, '_');
  return host;
}

/// A container that starts again has the same host and pid, so some random digits follow them.
std::string process_name(std::string_view host) {
  static const unsigned token = std::random_device()() & 0xffffffU;
  return fmt::format("{}.{}.{:06x}", host, ::getpid(), token);
}

std::string describe(std::string_view job) {
  const std::string_view process = job.substr(0, job.rfind('.'));
  const std::size_t dot = process.rfind('.');
  return printable(
      fmt::format("process {} on {}", process.substr(dot + 1), process.substr(0, dot)));
}

}  // namespace

Job::Job(std::filesystem::path folder, std::shared_ptr<Storage> storage,
         std::shared_ptr<Diagnostics> diagnostics)
    : folder_(std::move(folder)),
      storage_(std::move(storage)),
      diagnostics_(std::move(diagnostics)),
      host_(plain_host_name()),
      process_(process_name(host_)) {
  static std::atomic<unsigned> made = 0;
  name_ = fmt::format("{}{:x}", process_, made++);
}

// Looking comes first. Of jobs that start together, one must find none and carry out the resume.
void Job::enter(Company company) {
  company_ = company;
  found_ = others();
  mark_ = storage_->hold(mark_of(name_));
  reach_ = storage_->lock_reach(folder_);
  for (const std::string& other : found_) meet(other);
  look_around();
}

void Job::look_around() {
  if (company_ == Company::expected) return;
  for (const std::string& other : entered()) {
    if (storage_->is_held(mark_of(other))) meet(other);
  }
}

void Job::meet(std::string_view other) {
  if (other.starts_with(process_)) return;
  if (may_be_out_of_reach(other) && !storage_->is_held(mark_of(other))) {
    const SteadyTime now = storage_->now();
    const Lock lock(mutex_);
    met_.insert_or_assign(std::string(other), now);
  }
  if (company_ == Company::expected) return;
  diagnostics_->warn_once(
      "another job",
      fmt::format("another job, {}, also writes to {}. The lines of both are kept, but values of "
                  "the same name share a curve. Unless one job evaluates the other, give each a "
                  "folder of its own, as also each stage of a pipeline",
                  describe(other), printable(folder_.string())));
}

std::vector<std::string> Job::others() const {
  std::vector<std::string> jobs = entered();
  std::erase_if(jobs, [&](const std::string& job) {
    return !storage_->is_held(mark_of(job)) && !was_met_lately(job);
  });
  std::ranges::sort(jobs);
  return jobs;
}

bool Job::may_have_company() const { return !found_.empty() || any_may_be_out_of_reach(); }

bool Job::may_collide() const { return reach_ == LockReach::machine && any_may_be_out_of_reach(); }

bool Job::seems_dead(std::string_view other) const {
  return !storage_->is_held(mark_of(other)) && std::ranges::count(entered(), other) > 0;
}

bool Job::may_be_out_of_reach(std::string_view job) const {
  return reach_ == LockReach::mount || !job.starts_with(host_ + '.');
}

bool Job::any_may_be_out_of_reach() const {
  return std::ranges::any_of(entered(), std::bind_front(&Job::may_be_out_of_reach, this));
}

bool Job::was_met_lately(std::string_view job) const {
  const SteadyTime now = storage_->now();
  const Lock lock(mutex_);
  const auto met = met_.find(job);
  return met != met_.end() && now - met->second < longest_silence;
}

std::vector<std::string> Job::entered() const try {
  std::vector<std::string> jobs;
  for (const std::string& file : storage_->list(folder_)) {
    if (!file.starts_with(mark_prefix)) continue;
    std::string job = file.substr(mark_prefix.size());
    if (!job.starts_with(process_) && is_utf8(job)) jobs.push_back(std::move(job));
  }
  return jobs;
} catch (const std::system_error&) {
  return {};  // The next write will tell what is wrong with the folder.
}

std::filesystem::path Job::mark_of(std::string_view job) const {
  return folder_ / fmt::format("{}{}", mark_prefix, job);
}

}  // namespace rankmeter::detail
