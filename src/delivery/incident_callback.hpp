#pragma once

#include <functional>
#include <utility>

#include "delivery/built_in_sink.hpp"

namespace rankmeter::detail {

/// The sink behind `Options::on_incident`.
class IncidentCallback final : public BuiltInSink {
 public:
  explicit IncidentCallback(std::function<void(const Incident&)> notify)
      : notify_(std::move(notify)) {}

  void on_incident(const Incident& incident) override { notify_(incident); }
  [[nodiscard]] bool tells_people() const override { return true; }

 private:
  std::function<void(const Incident&)> notify_;
};

}  // namespace rankmeter::detail
