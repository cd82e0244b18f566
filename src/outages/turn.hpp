// What the ranks must agree on about a window, and what they tell the primary when they cannot.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "comm/bulletin.hpp"

namespace rankmeter::detail {

enum class Role : std::uint8_t {
  training,
  closing,  // In `close`: it answers every flush until all ranks have closed.
  leaving,  // In an automatic close: it does so for a few seconds only.
};

/// One rank's collective window. Two ranks hold the same one if it comes after the same `since`,
/// also where one of them ends it by a flush and the other by its close.
struct Turn {
  WindowId since{};
  std::int64_t step = 0;
  Role role = Role::training;

  [[nodiscard]] WindowId id() const { return since.next(step); }
  static auto members(auto& self) { return std::tie(self.since, self.step, self.role); }
};

/// A rank's letter: it has left that epoch, and has come as far as that step.
struct Absence {
  std::uint64_t epoch = 0;
  std::int64_t step = 0;
  Role role = Role::training;  ///< Any other means that it will not come back.
  bool late = false;           ///< It was not there for most of the time that the others waited.
  bool broke = false;          ///< Its transport failed before any wait had run out.
  std::string reason{};        ///< Empty if it only followed another rank.
  std::string note{};

  static auto members(auto& self) {
    return std::tie(self.epoch, self.step, self.role, self.late, self.broke, self.reason,
                    self.note);
  }
};

}  // namespace rankmeter::detail
