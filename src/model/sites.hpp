#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/locks.hpp"
#include "model/side.hpp"

namespace rankmeter::detail {

/// Where in a model the values of one private meter come from.
struct Site {
  std::string subject{};  ///< The module or the parameter.
  Side side = Side::output;
  bool is_link = false;  ///< It stands for all the code since the probe before it.
  /// Grows along a pass. It is equal on ranks that run the same code, as their `stage` is.
  int place = 0;
  std::uint32_t stage = 0;
};

/// The modules around one module.
struct Kin {
  /// The nearest that holds it and has a forward of its own. A model has none.
  std::optional<std::string> parent{};
  /// The one whose main output is its main input, which is then not read again.
  std::optional<std::string> source{};
  /// The program calls it, and not its parent's forward. So what it gets comes from outside.
  bool called_directly = false;

  [[nodiscard]] std::optional<std::string> caller() const {
    return called_directly ? std::nullopt : parent;
  }
};

/// What a logger knows of all the models that it has watched. Thread-safe.
class Sites {
 public:
  /// These two go by a meter's private name.
  void set(const std::string& meter, Site site);
  [[nodiscard]] std::optional<Site> find(std::string_view meter) const;
  /// The output that comes just before that one in its pass (-1), or just after it (1).
  [[nodiscard]] std::optional<Site> next_output(const Site& output, int direction) const;

  void set_kin(const std::string& module, Kin kin);
  [[nodiscard]] Kin kin_of(std::string_view module) const;

  /// The weights are about to change. These take a `Stamp`'s members.
  void end_update(double tick, double order);
  /// How many updates had ended in a write's tick before it. GANs and PPO have several in a step.
  [[nodiscard]] int updates_before(double tick, double order) const;

 private:
  static constexpr std::size_t remembered_updates = 4096;

  mutable Mutex mutex_;
  std::map<std::string, Site, std::less<>> sites_ RANKMETER_GUARDED_BY(mutex_);
  std::map<std::string, Kin, std::less<>> kin_ RANKMETER_GUARDED_BY(mutex_);
  std::deque<std::pair<double, double>> updates_ RANKMETER_GUARDED_BY(mutex_);
};

/// What may be known of a module, beside its alarms.
enum class Clue : std::uint8_t {
  bad_input,      ///< An input held a NaN or +inf.
  masked_input,   ///< The main input held −inf.
  masked_output,  ///< The main output did.
};

/// The name of the evidence meter that records it.
std::string name_of(Clue clue, std::string_view module);

}  // namespace rankmeter::detail
