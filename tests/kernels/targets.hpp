// Chooses the instruction set that the CPU kernels dispatch to.
#pragma once

#include <hwy/targets.h>

#include <cstdint>
#include <vector>

#include "kernels/cpu/simd.hpp"

namespace rankmeter::test {

/// Those that were compiled and that this CPU has, best first. Call it before `use_target`.
inline std::vector<std::int64_t> runnable_targets() {
  std::vector<std::int64_t> targets;
  std::int64_t left = hwy::SupportedTargets() & detail::simd::compiled_targets();
  for (; left != 0; left &= left - 1) targets.push_back(left & -left);
  return targets;
}

inline void use_target(std::int64_t target) { hwy::GetChosenTarget().Update(target); }

}  // namespace rankmeter::test
