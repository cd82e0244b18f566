#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <optional>

#include "base/worker.hpp"
#include "incidents/last_words.hpp"
#include "incidents/open_timers.hpp"
#include "incidents/roll_call.hpp"
#include "meters/recorder.hpp"
#include "runtime/life_cycle.hpp"
#include "runtime/outlets.hpp"

namespace rankmeter::detail {

/// Looks for the trouble that cannot wait for a window's end, ten times a second, and on the
/// primary reads the mail. Its thread waits for no peer, device or disk, and runs nobody else's
/// code, so it goes on when all else hangs.
class Watch {
 public:
  struct Parts {
    const Backends& backends;
    const Peers& peers;
    const Hosts& hosts;
    LifeCycle& life;
    MeterTable& meters;
    Recorder& recorder;
    const Trail& trail;
    const OpenTimers& timers;
    Post& post;
    Reunion& reunion;
    Deposits& deposits;
    LastWords& last_words;
    Outlets& outlets;
    Diagnostics& diagnostics;
    /// Has the background thread see to the way back to the other ranks, if that is due.
    std::function<void()> attend;
  };
  Watch(Parts parts, const Options& options);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { stop(); }

  /// Once the outlets are open.
  void start();
  /// Any thread: whether the trainer has declared a pause.
  void set_paused(bool paused) { paused_.store(paused, std::memory_order_relaxed); }
  /// Before the outlets close: tells what is left, and gives the mail that long to arrive.
  void finish(Seconds time_for_mail);
  /// The process is about to abort. The same for NaNs alone, without a lock on the calling thread.
  void before_abort();

 private:
  void run();
  void stop();
  /// With `last`, nothing is held back for later.
  void look(bool last);
  void read_mail(bool last);
  Position locate(bool with_frames);

  Parts parts_;
  StallWatch stalls_;
  RollCall roll_call_;
  SteadyTime looked_at_ = steady_now();
  std::future<Frames> frames_;

  std::atomic<bool> paused_ = false;
  std::atomic<bool> running_ = false;
  std::atomic<bool> aborting_ = false;
  Worker frame_reader_{"rankmeter-stack"};  // It needs the GIL, which a stuck trainer may hold.
  Worker thread_{"rankmeter-watch"};
};

}  // namespace rankmeter::detail
