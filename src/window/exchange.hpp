#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "outages/contact.hpp"
#include "outages/deposits.hpp"
#include "outages/due_alerts.hpp"
#include "window/alone.hpp"
#include "window/header.hpp"
#include "window/reduced_window.hpp"
#include "window/reducer.hpp"

namespace rankmeter::detail {

/// What looks for trouble in each window.
class Examiner {
 public:
  virtual ~Examiner() = default;

  /// The last part of a window. It may run collectives over the peers that it is given. If it
  /// throws they are given up, and it is called again with this rank's values alone.
  virtual void examine(ReducedWindow& reduced, Peers& peers) = 0;
  /// Any thread: whether this rank wants the ranks to compare their timers in the next window.
  [[nodiscard]] virtual bool wants_comparison() const = 0;
  /// The ranks may have seen different windows.
  virtual void forget_windows() = 0;
  /// This rank's note of a recent step, if it has one.
  [[nodiscard]] virtual std::string note_in(std::int64_t step) const = 0;
};

/// Turns each rank's part of a window into the job's result. While the peers are lost it goes on
/// with this rank's values alone. For the background thread, but for the getters and the two calls
/// of the start.
///
/// Values that missed their report never enter another window. If the others have trained on during
/// an outage, their next report waits until the late rank has caught up. `close` gives a rank that
/// is on its way back 2 s; under `raise`, `timeout` and at least 10 s. A NaN in values that were
/// left out for their different options is still alerted.
class Exchange {
 public:
  struct Parts {
    Peers& peers;
    WaitLimit& peer_limit;
    const WaitLimit& device_limit;
    Hosts& hosts;
    Post& post;
    Reunion& reunion;
    Deposits& deposits;
    AgreedNames& names;
    MeterTable& meters;
    DeviceLink& device;
    Diagnostics& diagnostics;
    Examiner& examiner;
    bool threaded;
    bool raises;
  };
  explicit Exchange(const Parts& parts);

  /// Collective: the ranks meet now. Without this call they meet at the first collective window,
  /// and need not end together either.
  void start_together();
  /// Replaces the reducer, which is at first the host's.
  void use(std::unique_ptr<Reducer> reducer) { reducer_ = std::move(reducer); }

  /// For the thread that flushes: queues the window's work on the device, if it has any.
  void launch(Window& window, const FlushRequest& request);
  /// Collective if the window has a number. Every wait in it has a deadline.
  ReducedWindow run(Window& window);
  /// Follows `run` under `OnNonfinite::raise`; see `DueAlerts::after_window`.
  std::vector<Alert> due_alerts(const Window& window, const std::vector<Alert>& alerts,
                                const std::function<void()>& store);
  /// The last collective: a barrier whose failure loses nothing, and is not worth a warning.
  void disconnect() noexcept;

  [[nodiscard]] Reducer::Parts reducer_parts() const;
  [[nodiscard]] Reducer& reducer() const { return *reducer_; }
  /// Reports that are shared through this give their memory to later ones.
  [[nodiscard]] RecycledReadings& recycled() const { return *recycled_; }
  [[nodiscard]] Contact& contact() { return contact_; }
  [[nodiscard]] bool started_together() const { return started_together_; }
  [[nodiscard]] bool connected() const { return contact_.connected(); }

 private:
  [[nodiscard]] bool is_shared(const Window& window) const {
    return window.number && parts_.peers.size() > 1;
  }
  ReducedWindow run_together(Window& window, const LocalValues& local);
  /// What was reduced beside a window's roster.
  struct Extras {
    Roster names{};
    Reduction rows{};  // They begin with one for each of `names`.
    std::map<NameKey, Bins> histograms{};
  };
  Extras reduce_extras(const LocalValues& local, const Roster& carried);
  void warn_of_conflict(const NameKey& key);
  void add_meter(KnownName& name, wire::PackedRow row, const LocalValues& local,
                 ReducedWindow& reduced, ReadingsWriter& readings,
                 std::vector<WrittenCurve>& curves);
  /// Warns of ranks that flush at different steps, and notes one that is leaving.
  void check_header(const Header& header);
  /// The last part of a window, together or alone.
  void conclude(ReducedWindow& reduced, const LocalValues& local, Peers& peers);
  /// Warns of histograms that were left out, and of steps that were merged.
  void warn_of_losses(const ReducedWindow& reduced);

  ReducedWindow run_alone(const Window& window, const LocalValues& local, Deposit others);
  /// In an outage: what the other ranks have left with the primary, and their side of that.
  Deposit collect_deposit(const Turn& turn);
  void leave_deposit(const Window& window, const LocalValues& local);

  Parts parts_;
  std::unique_ptr<Reducer> reducer_;
  Contact contact_;
  DueAlerts due_alerts_;
  const std::shared_ptr<RecycledReadings> recycled_ = std::make_shared<RecycledReadings>();
  NameOrder name_order_;
  std::set<NameKey> conflicts_;  // Each is counted once, though names are agreed on anew.
  bool started_together_ = false;
  bool ran_alone_ = false;  // The last window that all should have shared.
};

}  // namespace rankmeter::detail
