#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "rankmeter/sink.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// A report on its way to the sinks, with what is stored and drawn for it. They share it.
struct StoredReport {
  /// The flush's, which covers its own window.
  std::shared_ptr<const Report> own{};
  /// The same meters, each joined with what earlier reports at this step held of it. Most often it
  /// is `own` itself.
  std::shared_ptr<const Report> joined{};
  /// These are drawn in place of those meters' readings. No name's steps ever go back.
  StepPoints points{};
  int ranks = 1;
  bool has_vectors = false;  ///< The primary has called `write_each`.
  bool has_layers = false;   ///< Some report has had figures of a watched model.
};

/// A report that repeats no step and has no points. It is copied.
StoredReport stored_alone(const Report& report);

/// About what it keeps alive.
std::size_t bytes_of(const Report& report);
std::size_t bytes_of(const StoredReport& stored);

struct NamedPoint {
  std::string_view name;
  const StepPoint* point;
};

/// The points of the meters that have `each_step`, by step and then by name.
std::vector<NamedPoint> in_order_of_steps(const StepPoints& points);

/// The argument of `Sink::on_points`.
std::vector<Scalar> scalars_of(const StoredReport& stored);

}  // namespace rankmeter::detail
