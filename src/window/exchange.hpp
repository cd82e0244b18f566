#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "window/header.hpp"
#include "window/reduced_window.hpp"
#include "window/reducer.hpp"

namespace rankmeter::detail {

/// Turns each rank's part of a window into the job's result. When the peers fail it gives them up,
/// and goes on with this rank's values alone. For the background thread, but for the getters and
/// the two calls of the start.
class Exchange {
 public:
  struct Parts {
    Peers& peers;
    WaitLimit& peer_limit;
    const WaitLimit& device_limit;
    AgreedNames& names;
    MeterTable& meters;
    DeviceLink& device;
    Diagnostics& diagnostics;
    /// The last part of `run`. It may run collectives over the peers that it is given. If it
    /// throws they are given up, and it is called again with this rank's values alone.
    std::function<void(ReducedWindow&, Peers&, const Job&)> examine;
  };
  explicit Exchange(Parts parts);

  /// Collective: the ranks meet now. Without this call they meet at the first collective window,
  /// and need not end together either.
  void start_together();
  /// Replaces the reducer, which is at first the host's.
  void use(std::unique_ptr<Reducer> reducer) { reducer_ = std::move(reducer); }

  /// Collective if the window has a number. Every wait in it has a deadline.
  ReducedWindow run(Window& window);
  /// Collective; gives the peers up if it fails.
  void barrier();
  /// The last collective: a barrier whose failure loses nothing, and is not worth a warning.
  void disconnect() noexcept;

  [[nodiscard]] Reducer::Parts reducer_parts() const;
  [[nodiscard]] Reducer& reducer() const { return *reducer_; }
  [[nodiscard]] bool started_together() const { return started_together_; }
  [[nodiscard]] bool connected() const { return connected_; }

 private:
  void meet();
  ReducedWindow run_together(Window& window, const LocalValues& local);
  ReducedWindow run_alone(const Window& window, const LocalValues& local);
  std::map<NameKey, Bins> reduce_extras(const LocalValues& local, Reduction& rows);
  /// Warns of ranks that flush at different steps, and notes one that is leaving.
  void check_header(const Header& header);
  void give_up(std::string_view reason);

  Parts parts_;
  std::unique_ptr<Reducer> reducer_;
  Job job_;
  bool started_together_ = false;
  bool met_ = false;
  Role role_ = Role::training;
  std::optional<int> leaving_rank_;
  std::atomic<bool> connected_ = true;
};

}  // namespace rankmeter::detail
