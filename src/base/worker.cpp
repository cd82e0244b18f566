#include "base/worker.hpp"

#include <cassert>
#include <deque>
#include <thread>
#include <utility>

#include "base/locks.hpp"
#include "base/process.hpp"

namespace rankmeter::detail {

struct Worker::State {
  void run() {
    const Lock lock(mutex);
    while (true) {
      while (!stopping && tasks.empty()) pushed.wait(mutex);
      if (tasks.empty()) return;
      {
        std::function<void()> task = std::move(tasks.front());
        const Unlock unlocked(mutex);
        task();
        task = nullptr;
      }
      tasks.pop_front();
      finished.notify_all();
    }
  }

  Mutex mutex;
  Condition pushed;
  Condition finished;
  /// The front one stays until it has run.
  std::deque<std::function<void()>> tasks RANKMETER_GUARDED_BY(mutex);
  bool stopping RANKMETER_GUARDED_BY(mutex) = false;
  std::thread thread RANKMETER_GUARDED_BY(mutex);
};

Worker::Worker(const char* name) : name_(name), state_(std::make_shared<State>()) {}

void Worker::push(std::function<void()> task) {
  State& state = *state_;
  {
    const Lock lock(state.mutex);
    if (state.stopping) return;
    if (!state.thread.joinable()) {
      state.thread = start_thread(name_, [shared = state_] { shared->run(); });
    }
    state.tasks.push_back(std::move(task));
  }
  state.pushed.notify_one();
}

bool Worker::wait_below(std::size_t count, SteadyTime deadline) {
  assert(count > 0);
  State& state = *state_;
  const Lock lock(state.mutex);
  while (state.tasks.size() >= count && state.finished.wait(state.mutex, deadline)) {
  }
  return state.tasks.size() < count;
}

bool Worker::stop(SteadyTime deadline) {
  State& state = *state_;
  std::thread thread;
  {
    const Lock lock(state.mutex);
    state.stopping = true;
    thread.swap(state.thread);
  }
  if (!thread.joinable()) return true;
  state.pushed.notify_one();
  const bool ended = wait_below(1, deadline);
  ended ? thread.join() : thread.detach();
  return ended;
}

}  // namespace rankmeter::detail
