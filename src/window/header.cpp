#include "window/header.hpp"

#include <cmath>

#include "window/points/step_points.hpp"

namespace rankmeter::detail {
namespace {

enum Sum : std::uint8_t { training, extras = extras_word, lost, primary_step };
enum Max : std::uint8_t {
  training_step,
  negated_training_step,
  any_step,
  leaver,
  steps,
  fullest_gpu
};

/// The word `extras` holds two counts of ranks. The second is in this unit.
constexpr double comparison = 2.0 * wire::max_ranks;

std::int64_t whole(double word) { return static_cast<std::int64_t>(word); }

}  // namespace

OwnHeader own_header(const Window& window, int rank, bool has_new_names) {
  const bool trains = window.role == Role::training;
  const auto step = static_cast<double>(window.step);
  OwnHeader own{};
  own.sums[training] = trains ? 1 : 0;
  own.sums[extras] = has_new_names || !window.histograms.empty() ? 1 : 0;
  own.sums[extras] += window.wants_comparison ? comparison : 0;
  own.sums[lost] = lacks_values(window) ? 1 : 0;
  own.sums[primary_step] = trains && rank == 0 ? step + 1 : 0;
  own.maxima[training_step] = trains ? step : -infinity;
  own.maxima[negated_training_step] = trains ? -step : -infinity;
  own.maxima[any_step] = step;
  own.maxima[steps] = static_cast<double>(count_steps(window.tracked));
  own.maxima[fullest_gpu] = window.fullest_gpu;
  own.maxima[leaver] = window.role == Role::leaving ? rank : -1;
  return own;
}

bool has_extras(const OwnHeader& own) { return std::fmod(own.sums[extras], comparison) > 0; }

Header::Header(const Reduction& result)
    : all_closed(result.sums[training] == 0),
      has_extras(std::fmod(result.sums[extras], comparison) > 0),
      compare_timers(result.sums[extras] >= comparison),
      values_lost(result.sums[lost] > 0),
      step(whole(result.sums[primary_step] > 0 ? result.sums[primary_step] - 1
                                               : result.maxima[any_step])),
      lowest_step(all_closed ? step : whole(-result.maxima[negated_training_step])),
      highest_step(all_closed ? step : whole(result.maxima[training_step])),
      most_steps(static_cast<std::size_t>(result.maxima[steps])),
      fullest_gpu_word(result.maxima[fullest_gpu]) {
  if (result.maxima[leaver] >= 0) leaving_rank = static_cast<int>(result.maxima[leaver]);
}

}  // namespace rankmeter::detail
