#include "base/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <vector>

#include "base/locks.hpp"
#include "base/terminate.hpp"
#include "base/text.hpp"

namespace rankmeter::detail {
namespace {

struct ExitAction {
  std::weak_ptr<void> owner;
  std::function<void()> action;
  unsigned forks = 0;
};

struct Registry {
  Mutex mutex{LockOrder::process};
  std::vector<ExitAction> at_exit RANKMETER_GUARDED_BY(mutex);
  std::vector<ExitAction> at_terminate RANKMETER_GUARDED_BY(mutex);
  std::map<std::filesystem::path, std::weak_ptr<void>> folders RANKMETER_GUARDED_BY(mutex);
};

Registry& registry() {
  static auto& all = *new Registry;  // Never destroyed, since it is used while the process exits.
  return all;
}

// The registry is locked across a fork, so that the child finds it whole and free.
void before_fork() RANKMETER_LOCKING(acquire_capability(registry().mutex)) {
  registry().mutex.lock();
}
void after_fork() RANKMETER_LOCKING(release_capability(registry().mutex)) {
  registry().mutex.unlock();
}
void after_fork_in_child() RANKMETER_LOCKING(release_capability(registry().mutex)) {
  ++forks;
  after_fork();
}

using Actions = std::vector<ExitAction> Registry::*;

void add_action(Actions list, const std::shared_ptr<void>& owner, std::function<void()> action) {
  const unsigned current = watch_forks();
  const Lock lock(registry().mutex);
  std::erase_if(registry().*list, [](const ExitAction& old) { return old.owner.expired(); });
  (registry().*list).push_back({owner, std::move(action), current});
}

void run_actions(Actions list) {
  std::vector<ExitAction> actions;
  {
    const Lock lock(registry().mutex);
    actions.swap(registry().*list);
  }
  for (const ExitAction& entry : actions) {
    if (entry.forks != forks) continue;
    if (const auto alive = entry.owner.lock()) entry.action();
  }
}

void run_terminate_actions() { run_actions(&Registry::at_terminate); }

}  // namespace

unsigned watch_forks() {
  static const int registered = pthread_atfork(before_fork, after_fork, after_fork_in_child);
  static_cast<void>(registered);
  return forks;
}

void at_exit(const std::shared_ptr<void>& owner, std::function<void()> action) {
  add_action(&Registry::at_exit, owner, std::move(action));
  renew_exit_actions();
}

void renew_exit_actions() {
  std::atexit([] { run_actions(&Registry::at_exit); });  // Handlers run last to first.
}

void at_terminate(const std::shared_ptr<void>& owner, std::function<void()> action) {
  add_action(&Registry::at_terminate, owner, std::move(action));
  before_terminate<run_terminate_actions>();
}

std::shared_ptr<void> claim_folder(const std::filesystem::path& folder) {
  std::error_code unreadable;  // Opening the folder will say more.
  const auto path = weakly_canonical(absolute(folder, unreadable) / "file", unreadable);
  auto claim = std::make_shared<char>();
  if (unreadable) return claim;
  const Lock lock(registry().mutex);
  std::erase_if(registry().folders, [](const auto& old) { return old.second.expired(); });
  if (!registry().folders.emplace(path, claim).second) {
    throw std::runtime_error("another logger of this process is still writing to " +
                             folder.string() + "; close it first");
  }
  return claim;
}

std::string host_name() {
  std::array<char, 256> name{};
  if (gethostname(name.data(), name.size() - 1) != 0) return "unknown";
  return printable(name.data());
}

std::thread start_thread(const char* name, std::function<void()> body) {
  return std::thread([name, body = std::move(body)] {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGPROF}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    pthread_setname_np(pthread_self(), name);
    // A batch thread gets its fair share, but never takes the core from the trainer that wakes it.
    const sched_param no_priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
    body();
  });
}

}  // namespace rankmeter::detail
