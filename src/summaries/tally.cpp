#include "summaries/tally.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "comm/packing.hpp"

namespace rankmeter::detail {
namespace {

/// Collective. An empty tally for each key of any rank's.
Tallies agree_on_keys(Peers& peers, const Tallies& own) {
  Tallies all;
  const auto news = [&] {
    std::vector<PointKey> keys;
    for (const auto& [key, tally] : own) {
      if (!all.contains(key)) keys.push_back(key);
    }
    return keys.empty() ? std::string() : to_bytes(keys);
  };
  const auto adopt = [&](std::string_view bytes) {
    if (bytes.empty()) return false;
    for (PointKey& key : from_bytes<std::vector<PointKey>>(bytes)) all[std::move(key)];
    return true;
  };
  // Most ranks differ only in how far they have come, which a few broadcasts settle.
  constexpr int broadcasts = 4;
  for (int round = 0; round < broadcasts; ++round) {
    if (!adopt(peers.first(news()))) return all;
  }
  for (const std::string& offer : peers.gather(news())) adopt(offer);
  return all;
}

}  // namespace

Tally::Tally(const ScalarPoint& point, int rank, std::int64_t flushes) : Tally() {
  if (std::isfinite(point.value)) {
    sums_[total] = point.value;
    sums_[finite] = 1;
  } else {
    sums_[std::isnan(point.value) ? nans : infs] = 1;
    sums_[signs_of_infs] = std::copysign(sums_[infs], point.value);
    maxima_[negated_bad_rank] = -rank;
  }
  if (!std::isnan(point.time)) maxima_[time] = point.time;
  maxima_[style] = static_cast<double>(point.style);
  maxima_[negated_flushes] = -static_cast<double>(flushes);
}

void Tally::merge(const Tally& other) {
  for (std::size_t i = 0; i < sum_count; ++i) sums_[i] += other.sums_[i];
  for (std::size_t i = 0; i < maximum_count; ++i)
    maxima_[i] = std::max(maxima_[i], other.maxima_[i]);
}

void Tally::pack(Reduction& into) const {
  into.sums.insert(into.sums.end(), sums_.begin(), sums_.end());
  into.maxima.insert(into.maxima.end(), maxima_.begin(), maxima_.end());
}

Tally Tally::unpack(const Reduction& from, std::size_t place) {
  Tally tally;
  std::copy_n(&from.sums[place * sum_count], sum_count, tally.sums_.begin());
  std::copy_n(&from.maxima[place * maximum_count], maximum_count, tally.maxima_.begin());
  return tally;
}

ScalarPoint Tally::point(const PointKey& key) const {
  double value = std::numeric_limits<double>::quiet_NaN();
  if (sums_[finite] > 0) {
    value = sums_[total] / sums_[finite];
  } else if (std::abs(sums_[signs_of_infs]) == ranks()) {
    value = std::copysign(std::numeric_limits<double>::infinity(), sums_[signs_of_infs]);
  }
  return {.tag = key.tag,
          .sub_run = key.sub_run,
          .step = key.step,
          .time = maxima_[time],
          .value = value,
          .style = static_cast<ScalarStyle>(maxima_[style])};
}

Alert Tally::alert(const PointKey& key) const {
  return {.meter = curve_name(key.tag, key.sub_run),
          .step = key.step,
          .rank = static_cast<int>(-maxima_[negated_bad_rank]),
          .nan_count = static_cast<std::int64_t>(sums_[nans]),
          .inf_count = static_cast<std::int64_t>(sums_[infs]),
          .ranks_affected = bad_ranks()};
}

Tallies merge_over_ranks(Peers& peers, const Tallies& own) {
  Tallies all = agree_on_keys(peers, own);
  Reduction operands;
  for (const auto& [key, empty] : all) {
    const auto mine = own.find(key);
    (mine != own.end() ? mine->second : empty).pack(operands);
  }
  const Reduction merged = peers.all_reduce(std::move(operands));
  std::size_t place = 0;
  for (auto& [key, tally] : all) tally = Tally::unpack(merged, place++);
  return all;
}

PointKey Repeats::key_of(const ScalarPoint& point) {
  constexpr std::size_t remembered = 1 << 17;
  if (recent_.size() == remembered) older_ = std::exchange(recent_, {});
  PointKey key{point.tag, point.sub_run, point.step};
  const std::size_t hash = std::hash<std::string>()(to_bytes(key));
  const auto old = older_.find(hash);
  key.repeat = recent_.try_emplace(hash, old != older_.end() ? old->second : 0).first->second++;
  return key;
}

}  // namespace rankmeter::detail
