// The names of a watched model's meters. They have private ones until their window has been
// reduced, so every rank can tell what a meter is for, even one that holds another part of the
// model.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rankmeter/report.hpp"

namespace rankmeter::detail {

/// What a private meter is for.
enum class Use : char {
  activation = 'a',  ///< `output/<module>` and `output_grad/<module>`.
  parameter = 'p',   ///< `grad/<parameter>` and `weight/<parameter>`.
  total = 't',       ///< One pipeline stage's part of `grad/total`.
  check = 'k',       ///< Nobody sees it, but a NaN in it is an alarm.
  evidence = 'e',    ///< A NaN in it only helps to tell who made a later one.
  checksum = 'c',    ///< Of a parameter, among the ranks that hold copies of it.
};

/// Private names begin with this control character, so they stand together in a sorted map.
inline constexpr char private_mark = '\x1f';

/// Meters that differ only in their `variant` are shown as one.
std::string private_name(Use use, std::string_view shown, std::string_view variant = {});
/// Nothing for an ordinary meter.
std::optional<Use> use_of(std::string_view name);
std::string_view shown_name(std::string_view private_name);

/// Whether a NaN in such a meter needs an alert.
constexpr bool is_alarm(Use use) {
  return use == Use::activation || use == Use::parameter || use == Use::check;
}
constexpr bool is_shown(Use use) {
  return use == Use::activation || use == Use::parameter || use == Use::total;
}

/// `<title>/<subject>`, or the title alone.
std::string titled(std::string_view title, std::string_view subject);

/// Whether a report's meter looks like the figure of one layer. A line for people has no room for
/// hundreds of those.
bool is_layer_figure(std::string_view name, const Reading& reading);

}  // namespace rankmeter::detail
