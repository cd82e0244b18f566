// What a logger must know of the process around it: forks, its exit, its signals and its loggers.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <thread>

namespace rankmeter::detail {

/// Grows by one in the child of each fork, once `watch_forks` has been called.
inline std::atomic<unsigned> forks = 0;

/// Returns the present value of `forks`.
unsigned watch_forks();

/// Calls `action` when the process exits, unless `owner` is gone by then or this is a forked child.
void at_exit(const std::shared_ptr<void>& owner, std::function<void()> action);
/// Puts those actions before the teardown of all that has started so far, such as the CUDA runtime.
void renew_exit_actions();

/// The same for `std::terminate`, as after an exception that nobody catches. Nothing is unwound
/// then, so the calling thread may hold any lock. The handler that was set before runs afterwards.
void at_terminate(const std::shared_ptr<void>& owner, std::function<void()> action);

/// Keeps this process's other loggers out of a folder while the result lives. Otherwise an old one
/// would close into the files of the run that has resumed it. Throws `std::runtime_error`.
std::shared_ptr<void> claim_folder(const std::filesystem::path& folder);

/// Fit for a terminal.
std::string host_name();

/// A named thread that takes no asynchronous signal: the handlers are the trainer's, and a closed
/// pipe or a file size limit is then an error that we can count, not the end of the process.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace rankmeter::detail
