// Handlers for `std::terminate`, in every C++ runtime of the process.
//
// A wheel has a private libstdc++, while torch and the trainer's other libraries use the shared
// one. Each of the two keeps a handler of its own.
#pragma once

#include <atomic>
#include <cstdlib>
#include <exception>

namespace rankmeter::detail {

/// `std::set_terminate` of the shared libstdc++. Does nothing if that is not loaded.
std::terminate_handler set_shared_terminate(std::terminate_handler handler);

/// Puts `Action` before the present handlers, once. It runs twice where the runtimes are one.
template <void (*Action)()>
void before_terminate() {
  static std::atomic_flag done;
  static std::atomic<std::terminate_handler> own_earlier;
  static std::atomic<std::terminate_handler> shared_earlier;
  static constexpr auto handle = [](std::terminate_handler earlier) {
    Action();
    if (earlier != nullptr) earlier();
    std::abort();
  };
  if (done.test_and_set()) return;
  own_earlier = std::set_terminate([] { handle(own_earlier); });
  shared_earlier = set_shared_terminate([] { handle(shared_earlier); });
}

}  // namespace rankmeter::detail
