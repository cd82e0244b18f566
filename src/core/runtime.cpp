// A logger's start and end. Its steps and flushes are in flushing.cpp.
#include "core/runtime.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "core/startup.hpp"

namespace rankmeter::detail {

Runtime::Runtime(const Options& options, std::shared_ptr<Communicator> communicator,
                 Backends backends)
    : backends_(std::move(backends)),
      schedule_(options),
      raises_(options.on_nonfinite == OnNonfinite::raise),
      threaded_(!communicator || communicator->size() == 1 || communicator->allows_threads()),
      diagnostics_(std::make_shared<Diagnostics>(
          std::bind_front(backends_.print_warning, communicator ? communicator->rank() : 0))),
      peer_patience_(options.timeout),
      device_patience_(options.timeout),
      peers_(std::move(communicator), peer_patience_),
      device_(backends_, peers_.rank() == 0, *diagnostics_),
      meters_(peers_.rank() == 0, names_, device_),
      recorder_(meters_, device_),
      histograms_(device_, *diagnostics_),
      sinks_(diagnostics_),
      summaries_({peers_.rank(), peers_.size(), backends_.clock, device_patience_, sinks_, device_,
                  *diagnostics_}),
      exchange_({peers_, peer_patience_, device_patience_, names_, meters_, device_, *diagnostics_,
                 backends_.on_demand}),
      publisher_(sinks_, device_, diagnostics_),
      watchdog_(device_patience_, peer_patience_),
      progress_(options, backends_.clock.steady()),
      last_named_(options.resume_step),
      last_stepped_(options.resume_step) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller hands its references over.
std::shared_ptr<Runtime> Runtime::open(Options options, std::shared_ptr<Communicator> communicator,
                                       Backends backends) {
  check_options(options, communicator.get());
  if (communicator && !communicator->claim()) {
    throw std::invalid_argument("this communicator serves another logger; make one for each");
  }
  // A forked child has none of the threads, and must not touch the parent's files or device.
  std::shared_ptr<Runtime> runtime(new Runtime(options, communicator, std::move(backends)),
                                   [](Runtime* doomed) {
                                     if (!doomed->forked()) delete doomed;
                                   });
  try {
    runtime->start(options);
  } catch (const TransportError& error) {
    throw std::runtime_error(fmt::format(
        "cannot start the logger: {}. Every rank must make it, at the same point", error.what()));
  }
  const auto leave = [weak = std::weak_ptr(runtime)] {
    if (const auto alive = weak.lock()) alive->leave(false);
  };
  if (communicator) communicator->on_shutdown(leave);
  at_exit(runtime, leave);
  return runtime;
}

void Runtime::start(const Options& options) {
  const bool primary = peers_.rank() == 0;
  std::vector<std::shared_ptr<Sink>> built_in;
  const auto open_files = [&] {
    if (!primary) return;
    if (!options.dir.empty()) folder_claim_ = claim_folder(options.dir);
    built_in = backends_.open_sinks(options, diagnostics_);
  };
  if (backends_.on_demand) {
    open_files();
  } else {
    compare_options(peers_, options, schedule_.every());
    exchange_.meet();
    if (open_devices(peers_, device_, options, *diagnostics_)) exchange_.use_nccl();
    together(peers_, open_files);
  }
  if (!primary) return;
  sinks_.open_built_in(built_in, options.timeout);
  sinks_.open_users(options, backends_.clock);
  publisher_.open(options, backends_);
  if (!threaded_) {
    diagnostics_->warn(
        "MPI was initialised below MPI_THREAD_MULTIPLE, so each flush waits for the other ranks. "
        "To avoid that, ask MPI_Init_thread for MPI_THREAD_MULTIPLE");
  }
}

bool Runtime::refuse() {
  if (!forked()) {
    if (!left_) throw std::logic_error("this logger is closed; make a new one to log more");
    ++diagnostics_->dropped;
    diagnostics_->warn_once("left", "the logger has ended, so what is still logged is dropped");
  } else if (!warned_of_fork_.exchange(true)) {
    // Another thread may have held any lock at the fork, so this takes none.
    constexpr std::string_view message =
        "rankmeter: a logger does nothing in a forked child; return the values to the parent and "
        "write them there\n";
    [[maybe_unused]] const auto ignored = ::write(STDERR_FILENO, message.data(), message.size());
  }
  return false;
}

Seconds Runtime::sink_timeout() const {
  // Other ranks wait for the primary meanwhile, and must not run out of patience first.
  const bool awaited = peers_.size() > 1 && exchange_.connected();
  return std::max(grace, peer_patience_.timeout() / (awaited ? 2 : 1));
}

Health Runtime::health() const {
  return {.transport = exchange_.uses_nccl() ? Transport::nccl : Transport::host,
          .connected = exchange_.connected(),
          .partial_reports = diagnostics_->partial_reports,
          .dropped = diagnostics_->dropped,
          .sink_errors = diagnostics_->sink_errors,
          .device_errors = diagnostics_->device_errors,
          .conflicts = diagnostics_->conflicts,
          .overflows = diagnostics_->overflows};
}

void Runtime::reopen_sinks(const Options& options) {
  if (!accepts() || peers_.rank() != 0) return;
  const Seconds timeout = peer_patience_.timeout();
  drain(timeout);
  sinks_.open_built_in(backends_.open_sinks(options, diagnostics_), timeout);
}

void Runtime::drain(Seconds timeout) {
  if (forked()) return;
  const SteadyTime deadline = after(timeout);
  background_.wait_below(1, deadline);
  summaries_.drain(deadline);
  sinks_.drain(deadline - std::chrono::steady_clock::now());
}

void Runtime::in_background(std::function<void()> task) {
  if (threaded_) {
    background_.push(std::move(task));
  } else {
    task();
  }
}

void Runtime::close(std::optional<Stream> stream) {
  if (forked() || closed_) return;
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  device_.attempt([](Device& device) { device.forget_streams(); });
  device_.refuse_capture("close the logger", std::nullopt);
  if (stream) device_.refuse_capture("close the logger", stream);
  std::vector<Alert> alerts = shut_down(Role::closing, false);
  if (!alerts.empty()) throw NonFiniteError(std::move(alerts));
}

void Runtime::leave(bool failed) noexcept {
  if (forked() || closed_) return;
  // `NonFiniteError` was thrown on every rank, so all are on their way here.
  const Role role = just_raised_ ? Role::closing : Role::leaving;
  if (role == Role::leaving) {
    peer_patience_.end_at(after(grace));
    device_patience_.end_at(after(grace + Seconds(1)));  // An aborted NCCL needs a moment.
  }
  try {
    // The process may be exiting from a signal handler that interrupted a flush on this thread.
    std::unique_lock lock(mutex_, std::defer_lock);
    const bool locked = Patience(2 * grace).wait([&](auto slice) {
      if (!lock.try_lock()) std::this_thread::sleep_for(slice);
      return lock.owns_lock();
    });
    if (!locked || closed_) return;
    left_ = true;
    device_.attempt([](Device& device) { device.forget_streams(); });
    shut_down(role, failed && role == Role::leaving);
  } catch (const std::exception& error) {
    diagnostics_->warn(fmt::format("the logger could not be closed: {}", error.what()));
  }
}

void Runtime::await_timers(const Patience& patience) {
  device_.attempt([&](Device& device) {
    patience.wait([&](auto slice) {
      recorder_.collect_timers(device);
      if (device.unfinished_timers() > 0) std::this_thread::sleep_for(slice);
      return device.unfinished_timers() == 0;
    });
    diagnostics_->dropped += static_cast<std::int64_t>(device.unfinished_timers());
  });
}

// A flush follows the trainer's collectives because it is on their stream. By the close that stream
// may be gone, so this waits for the whole device. Returns whether it has waited.
bool Runtime::await_collectives(Role role) {
  if (!exchange_.uses_nccl()) return false;
  // Our own all-reduces come first, each with a timeout of its own.
  while (!background_.wait_below(1, after(Seconds(0.01))) && !peer_patience_.ended()) {
  }
  if (!exchange_.connected() || peer_patience_.ended()) return false;
  // Ranks that had nothing to wait for must still be there when this is over.
  const Patience share(role == Role::leaving ? grace / 5 : peer_patience_.timeout() / 2);
  device_.attempt([&](Device& device) {
    const std::future<void> idle = device.synchronize();  // If it fails, so does the flush.
    const bool ended = share.wait([&](auto slice) {
      return idle.wait_for(slice) == std::future_status::ready || peer_patience_.ended();
    });
    if (ended || role == Role::leaving) return;
    diagnostics_->warn(
        "the logger closes while earlier work on the GPU has not ended, most likely a collective "
        "that waits for another rank");
  });
  return true;
}

// Returns the alerts for which an explicit close must raise.
std::vector<Alert> Runtime::shut_down(Role role, bool failed) {
  closed_ = true;
  if (failed && last_named_ && *last_named_ < max_step) {
    // The latest writes are of the step that failed. Alone in their window, they must not take the
    // place of the last step's report.
    const std::int64_t failing = *last_named_ + 1;
    if (steps_.empty()) last_named_ = failing;
    steps_.record(recorder_.end_tick(std::nullopt), failing);
  }
  std::vector<Alert> alerts;
  const auto check = [&](const Flush& flush) {
    const Report& report = *flush.report_.get();
    if (raises_ && alerts.empty()) alerts = report.alerts;
    return report.progress;
  };
  if (unchecked_) check(*unchecked_);
  time_window(role);
  // A timer that has outlasted a wait for the whole device is stuck, and the other ranks are
  // waiting.
  const Patience none(Seconds::zero());
  await_timers(await_collectives(role) ? none : device_patience_);
  // Ranks that still train need an answer to each of their flushes.
  std::optional<Progress> progress;
  do {
    end_step(last_named_.value_or(0), std::nullopt);
    const Progress latest = check(flush_all(role, std::nullopt));
    if (!progress) progress = latest;
  } while (!all_closed_);

  summaries_.close();
  publisher_.close();
  sinks_.close(*progress, sink_timeout(), role == Role::leaving);
  folder_claim_.reset();
  // No rank exits, and so has the launcher end the job, before the files are whole.
  // It is not for this thread, where a Python communicator would run the trainer's signal handlers.
  in_background([this] { exchange_.part(); });
  background_.stop();
  watchdog_.stop();
  return alerts;
}

}  // namespace rankmeter::detail
