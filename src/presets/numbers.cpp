#include "presets/numbers.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <vector>

namespace rankmeter::detail::presets {
namespace {

double parse(const std::string& digits) {
  double value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

}  // namespace

std::string pyfloat(double value) {
  if (std::isnan(value)) return "nan";
  // fmt takes the shortest digits, and turns to exponents where Python does.
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

double round5(double value) {
  if (!std::isfinite(value)) return value;
  // Through text, because multiplying by 1e5 rounds differently near ties.
  const double rounded = parse(fmt::format("{:.5f}", value));
  return rounded != 0 ? rounded : parse(fmt::format("{:.5g}", value));
}

std::int64_t whole(double value) {
  constexpr double limit = 9e18;
  constexpr double slack = 1e-4;
  return static_cast<std::int64_t>(std::clamp(value + slack, 0.0, limit));
}

std::string clock_time(double seconds) {
  const std::int64_t total = whole(seconds);
  const std::int64_t days = total / 86400;
  const std::string rest =
      fmt::format("{}:{:02}:{:02}", total / 3600 % 24, total / 60 % 60, total % 60);
  return days == 0 ? rest : fmt::format("{} day{}, {}", days, days == 1 ? "" : "s", rest);
}

std::string duration(double seconds) {
  const std::int64_t ms = whole(seconds * 1000);
  if (ms == 0) return seconds > 0 ? "000ms" : "0ms";
  std::vector<std::string> parts;
  if (const auto hours = ms / 3'600'000) parts.push_back(fmt::format("{:02}h", hours));
  if (const auto minutes = ms / 60'000 % 60) parts.push_back(fmt::format("{:02}m", minutes));
  if (const auto rest = ms / 1000 % 60) parts.push_back(fmt::format("{:02}s", rest));
  if (const auto rest = ms % 1000) parts.push_back(fmt::format("{:03}ms", rest));
  return fmt::format("{}", fmt::join(parts, " "));
}

std::string local_time(double time, const std::string& pattern) {
  const auto seconds = static_cast<std::time_t>(time);
  const auto milliseconds = static_cast<int>(1000 * (time - std::floor(time)));
  std::tm local{};
  localtime_r(&seconds, &local);
  return fmt::format(fmt::runtime(pattern), local, milliseconds);
}

std::optional<double> peak_mebibytes(const GpuMemory& memory) {
  const auto bytes = memory.peak_allocated_bytes ? memory.peak_allocated_bytes : memory.used_bytes;
  if (!bytes) return std::nullopt;
  return static_cast<double>(*bytes) / mebibyte;
}

}  // namespace rankmeter::detail::presets
