#include "meters/histogram_watch.hpp"

#include <atomic>
#include <stdexcept>
#include <utility>

namespace rankmeter::detail {

struct HistogramWatch::Followed {
  Sighting sighting;
  Names sighted;
  std::unique_ptr<Pending<Bins>> result;
  std::atomic<bool> settled = false;
};

class HistogramWatch::Result final : public Pending<Bins> {
 public:
  Result(HistogramWatch& watch, std::shared_ptr<Followed> followed)
      : watch_(watch), followed_(std::move(followed)) {}

  bool wait(std::chrono::nanoseconds slice) override { return followed_->result->wait(slice); }
  Bins take() override {
    Bins bins = followed_->result->take();
    watch_.look(*followed_, bins.summary);
    return bins;
  }

 private:
  HistogramWatch& watch_;
  std::shared_ptr<Followed> followed_;
};

HistogramWatch::Names HistogramWatch::present_names() {
  const Lock lock(mutex_);
  if (!sighted_) sighted_ = std::make_shared<Names::element_type>();
  return sighted_;
}

void HistogramWatch::look(Sighting sighting, const Summary& values) {
  if (has_nonfinite(values)) look(std::move(sighting), values, present_names());
}

void HistogramWatch::look(Followed& followed, const Summary& values) {
  if (followed.settled.exchange(true) || !has_nonfinite(values)) return;
  look(followed.sighting, values, followed.sighted);
}

void HistogramWatch::look(Sighting sighting, const Summary& values, const Names& sighted) {
  {
    const Lock lock(mutex_);
    if (sighted->size() == max_sightings || !sighted->insert(sighting.name).second) return;
  }
  sighting.nans = values.nan_count;
  sighting.infs = values.inf_count;
  sightings_.add(std::move(sighting));
}

std::unique_ptr<Pending<Bins>> HistogramWatch::follow(Sighting sighting,
                                                      std::unique_ptr<Pending<Bins>> result) {
  auto followed = std::make_shared<Followed>();
  followed->sighting = std::move(sighting);
  followed->sighted = present_names();
  followed->result = std::move(result);
  const Lock lock(mutex_);
  followed_.push_back(followed);
  return std::make_unique<Result>(*this, std::move(followed));
}

void HistogramWatch::end_window() {
  sightings_.end_window();
  const Lock lock(mutex_);
  sighted_.reset();
  std::erase_if(followed_, [](const auto& weak) { return weak.expired(); });
}

std::vector<Sighting> HistogramWatch::take() {
  std::vector<std::weak_ptr<Followed>> all;
  {
    const Lock lock(mutex_);  // Not held over a call to the device.
    all = followed_;
  }
  for (const auto& weak : all) {
    const std::shared_ptr<Followed> followed = weak.lock();
    if (!followed || followed->settled) continue;
    try {
      if (followed->result->wait({})) look(*followed, followed->result->take().summary);
    } catch (const std::runtime_error&) {
      break;  // The device has failed, which the window reports.
    }
  }
  return sightings_.take();
}

}  // namespace rankmeter::detail
