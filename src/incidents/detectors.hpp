#pragma once

#include "incidents/last_words.hpp"
#include "incidents/model/drift.hpp"
#include "incidents/origins.hpp"
#include "incidents/slow_ranks.hpp"
#include "incidents/spikes.hpp"
#include "model/sites.hpp"
#include "window/exchange.hpp"

namespace rankmeter::detail {

/// All that looks for trouble in a window, and adds what it finds to it. For the background thread.
class Detectors final : public Examiner {
 public:
  Detectors(const Job& job, const Sites& sites, LastWords& last_words, const Options& options)
      : job_(job), sites_(sites), last_words_(last_words), slow_ranks_(options.slow_ratio) {}

  void examine(ReducedWindow& reduced, Peers& peers) override;
  [[nodiscard]] bool wants_comparison() const override { return slow_ranks_.suspects(); }
  void forget_windows() override {
    slow_ranks_.forget();
    spikes_.forget();
    drift_.forget();
  }
  [[nodiscard]] std::string note_in(std::int64_t step) const override {
    return job_.trail.note_in(step);
  }

 private:
  Job job_;
  const Sites& sites_;
  LastWords& last_words_;
  SlowRankWatch slow_ranks_;
  SpikeWatch spikes_;
  DriftWatch drift_;
};

}  // namespace rankmeter::detail
