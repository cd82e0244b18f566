#pragma once

#include <algorithm>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "rankmeter/sink.hpp"

namespace rankmeter::testing {

/// Returns once it holds. The deadline only turns a hang into a failure.
inline void until(const std::function<bool()>& holds) {
  const auto deadline = detail::after(std::chrono::minutes(3));
  while (!holds()) {
    if (detail::steady_now() > deadline) throw std::runtime_error("it never came to hold");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

/// Keeps what it is given, and may be read while the logger runs.
class LiveSink : public Sink {
 public:
  void on_report(const Report& report) override { add(reports_, report); }
  void on_alerts(const std::vector<Alert>& alerts) override {
    for (const Alert& alert : alerts) add(alerts_, alert);
  }
  void on_incident(const Incident& incident) override { add(incidents_, incident); }

  std::vector<Report> reports() const { return copy(reports_); }
  std::vector<Alert> alerts() const { return copy(alerts_); }
  std::vector<Incident> incidents() const { return copy(incidents_); }
  std::vector<Incident> incidents(std::string_view kind) const {
    std::vector<Incident> some = incidents();
    std::erase_if(some, [&](const Incident& incident) { return incident.kind != kind; });
    return some;
  }
  /// Waits for the incident of that kind that has so many before it.
  Incident await(std::string_view kind, std::size_t earlier = 0) const {
    until([&] { return incidents(kind).size() > earlier; });
    return incidents(kind)[earlier];
  }

 private:
  template <typename T>
  void add(std::vector<T>& all, const T& one) {
    const std::scoped_lock lock(mutex_);
    all.push_back(one);
  }
  template <typename T>
  std::vector<T> copy(const std::vector<T>& all) const {
    const std::scoped_lock lock(mutex_);
    return all;
  }

  mutable std::mutex mutex_;
  std::vector<Report> reports_;
  std::vector<Alert> alerts_;
  std::vector<Incident> incidents_;
};

}  // namespace rankmeter::testing
