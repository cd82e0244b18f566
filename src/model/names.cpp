#include "model/names.hpp"

#include <fmt/format.h>

namespace rankmeter::detail {

std::string private_name(Use use, std::string_view shown, std::string_view variant) {
  return fmt::format("{0}{1}{2}{0}{3}", private_mark, static_cast<char>(use), shown, variant);
}

std::optional<Use> use_of(std::string_view name) {
  if (!name.starts_with(private_mark) || name.rfind(private_mark) < 2) return std::nullopt;
  return static_cast<Use>(name[1]);
}

std::string_view shown_name(std::string_view private_name) {
  return private_name.substr(2, private_name.rfind(private_mark) - 2);
}

std::string titled(std::string_view title, std::string_view subject) {
  return subject.empty() ? std::string(title) : fmt::format("{}/{}", title, subject);
}

bool is_layer_figure(std::string_view name, const Reading& reading) {
  if (reading.kind == Kind::rms) {
    return name.starts_with("output/") || name.starts_with("output_grad/");
  }
  const bool is_total = name == "grad/total" || name.starts_with("grad/total/");
  return reading.kind == Kind::norm && !is_total &&
         (name.starts_with("grad/") || name.starts_with("weight/"));
}

}  // namespace rankmeter::detail
