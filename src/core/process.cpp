#include "core/process.hpp"

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <stdexcept>
#include <vector>

namespace rankmeter::detail {
namespace {

struct ExitAction {
  std::weak_ptr<void> owner;
  std::function<void()> action;
  unsigned forks = 0;
};

struct Registry {
  std::mutex mutex;
  std::vector<ExitAction> actions;
  std::map<std::filesystem::path, std::weak_ptr<void>> folders;
};

Registry& registry() {
  static auto& all = *new Registry;  // Never destroyed, since it is used while the process exits.
  return all;
}

void run_exit_actions() {
  std::vector<ExitAction> actions;
  {
    const std::scoped_lock lock(registry().mutex);
    actions.swap(registry().actions);
  }
  for (const ExitAction& entry : actions) {
    if (entry.forks != forks) continue;
    if (const auto alive = entry.owner.lock()) entry.action();
  }
}

}  // namespace

unsigned watch_forks() {
  static const int registered =
      pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                     [] {
                       ++forks;
                       registry().mutex.unlock();
                     });
  static_cast<void>(registered);
  return forks;
}

void at_exit(const std::shared_ptr<void>& owner, std::function<void()> action) {
  const unsigned current = watch_forks();
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().actions, [](const ExitAction& old) { return old.owner.expired(); });
  registry().actions.push_back({owner, std::move(action), current});
  renew_exit_actions();
}

void renew_exit_actions() { std::atexit(run_exit_actions); }  // Handlers run last to first.

std::shared_ptr<void> claim_folder(const std::filesystem::path& folder) {
  std::error_code unreadable;  // Opening the folder will say more.
  const auto path = weakly_canonical(absolute(folder, unreadable) / "file", unreadable);
  auto claim = std::make_shared<char>();
  if (unreadable) return claim;
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().folders, [](const auto& old) { return old.second.expired(); });
  if (!registry().folders.emplace(path, claim).second) {
    throw std::runtime_error("another logger of this process is still writing to " +
                             folder.string() + "; close it first");
  }
  return claim;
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
