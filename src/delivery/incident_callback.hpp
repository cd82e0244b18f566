#pragma once

#include <functional>
#include <utility>

#include "rankmeter/sink.hpp"

namespace rankmeter::detail {

/// The sink behind `Options::on_incident`.
class IncidentCallback final : public Sink {
 public:
  explicit IncidentCallback(std::function<void(const Incident&)> notify)
      : notify_(std::move(notify)) {}

  void on_incident(const Incident& incident) override { notify_(incident); }

 private:
  std::function<void(const Incident&)> notify_;
};

}  // namespace rankmeter::detail
