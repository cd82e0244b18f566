#include "meters/histograms.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "base/text.hpp"
#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail {

void HistogramQueue::add(std::string_view name, const Value& values, std::int64_t step,
                         bool reduce) {
  check_name(name);
  if (step < -max_step || step > max_step) {
    throw std::invalid_argument(
        fmt::format("histogram {} has a step beyond 2^53", printable(name)));
  }
  if (values.number() == nullptr && values.view() == nullptr) return;
  const View view = values.view() != nullptr ? *values.view() : host_view(values.number(), 1);
  device_.check(name, view);
  if (view.on_device) device_.refuse_capture("take histogram " + printable(name), view.stream);
  if (view.size() == 0 || !(reduce || is_primary_)) return;
  queue({.histogram = true, .name = std::string(name), .step = step, .reduce = reduce}, view);
}

void HistogramQueue::queue(const NameKey& key, const View& values) {
  const auto drop = [&](std::string_view reason) {
    ++diagnostics_.dropped;
    diagnostics_.warn_once("histogram dropped", fmt::format("histogram {} was dropped: {}",
                                                            printable(key.name), reason));
  };
  const std::size_t waiting = [&] {
    const Lock lock(mutex_);
    return waiting_.size();
  }();
  if (waiting >= max_waiting_histograms) {
    return drop(fmt::format("{} already wait for a flush; flush more often", waiting));
  }
  WaitingHistogram histogram{.key = key, .stamp = recorder_.next_stamp()};
  const Sighting sighting{.name = key.name, .stamp = histogram.stamp, .step = key.step};
  if (values.on_device) {
    try {
      histogram.on_device =
          watch_.follow(sighting, device_.opened().accumulator->histogram(values));
    } catch (const std::runtime_error& error) {
      return drop(error.what());
    }
  } else {
    histogram.on_host = std::make_unique<Bins>();
    bin(values, *histogram.on_host);
    watch_.look(sighting, histogram.on_host->summary);
  }
  const Lock lock(mutex_);
  waiting_.push_back(std::move(histogram));
}

std::vector<WaitingHistogram> HistogramQueue::take(bool reduced_too) {
  watch_.end_window();
  std::vector<WaitingHistogram> taken;
  std::vector<WaitingHistogram> kept;
  const Lock lock(mutex_);
  for (WaitingHistogram& histogram : waiting_) {
    (reduced_too || !histogram.key.reduce ? taken : kept).push_back(std::move(histogram));
  }
  waiting_ = std::move(kept);
  return taken;
}

}  // namespace rankmeter::detail
