#pragma once

#include <vector>

#include "rankmeter/sink.hpp"

namespace rankmeter::testing {

/// Keeps what it is given. Read it after the logger has closed.
struct RecordingSink : Sink {
  void on_report(const Report& report) override { reports.push_back(report); }
  void on_alerts(const std::vector<Alert>& more) override {
    alerts.insert(alerts.end(), more.begin(), more.end());
  }
  void on_slow_rank(const SlowRank& slow) override { slow_ranks.push_back(slow); }
  void on_incident(const Incident& incident) override { incidents.push_back(incident); }
  void on_scalar(const Scalar& scalar) override { scalars.push_back(scalar); }
  void on_histogram(const Histogram& histogram) override { histograms.push_back(histogram); }
  void on_image(const Image& image) override { images.push_back(image); }
  void on_text(const Text& text) override { texts.push_back(text); }
  void on_close(const Progress& /*progress*/) override { ++closes; }
  void sync() override { ++syncs; }

  std::vector<Report> reports;
  std::vector<Alert> alerts;
  std::vector<SlowRank> slow_ranks;
  std::vector<Incident> incidents;
  std::vector<Scalar> scalars;
  std::vector<Histogram> histograms;
  std::vector<Image> images;
  std::vector<Text> texts;
  int closes = 0;
  int syncs = 0;
};

}  // namespace rankmeter::testing
