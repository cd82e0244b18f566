// From the private meters of a watched model to what users see. model/names.hpp describes them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// As `reading_of` a kind, but the copies of a parameter count once.
///
/// Each rank has weighted its part by the number of parts. So the mean over the ranks that wrote is
/// the sum over the parts, however many ranks hold each of them.
///
/// That holds for any mix of sharding and copying, with no knowledge of the groups. `grad/total`
/// has one such meter for each list of parameters, which is each pipeline stage.
Reading reading_of(std::string_view name, Kind kind, wire::PackedRow row);

/// Gives the meters their shown names and adds up the parts of totals. The others leave the report,
/// and NaNs and checksums go where src/incidents looks. `own_last` gives this rank's last value.
void show_model_meters(ReducedWindow& reduced,
                       const std::function<std::optional<double>(const std::string&)>& own_last);

}  // namespace rankmeter::detail
