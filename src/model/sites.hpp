#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/locks.hpp"
#include "model/side.hpp"

namespace rankmeter::detail {

/// Where in a model the values of one private meter come from.
struct Site {
  std::string subject{};  ///< The module or the parameter.
  Side side = Side::output;
  /// The nearest module around it that has a forward of its own. A model has none.
  std::optional<std::string> parent{};
  bool is_link = false;  ///< It stands for all the code since the probe before it.
  /// Grows along a pass. It is equal on ranks that run the same code, as their `stage` is.
  int place = 0;
  std::uint32_t stage = 0;
};

/// The sites of all models that a logger has watched, by their meters' private names. Thread-safe.
class Sites {
 public:
  using Map = std::map<std::string, Site, std::less<>>;

  void set(const std::string& meter, Site site) {
    const Lock lock(mutex_);
    sites_.insert_or_assign(meter, std::move(site));
  }
  [[nodiscard]] std::optional<Site> find(std::string_view meter) const {
    const Lock lock(mutex_);
    const auto found = sites_.find(meter);
    return found != sites_.end() ? std::optional(found->second) : std::nullopt;
  }
  /// The output that comes just before that one in its pass (-1), or just after it (1).
  [[nodiscard]] std::optional<Site> next_output(const Site& output, int direction) const;

 private:
  mutable Mutex mutex_;
  Map sites_ RANKMETER_GUARDED_BY(mutex_);
};

/// The private names of a module's evidence: that its input was not finite, and that its main
/// output held −inf.
std::string input_meter(std::string_view module);
std::string masked_meter(std::string_view module);

}  // namespace rankmeter::detail
