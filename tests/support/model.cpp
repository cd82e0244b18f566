#include "support/model.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "meters/kinds.hpp"
#include "support/memory.hpp"

namespace rankmeter::testing {
namespace {

struct Write {
  int rank = 0;
  std::int64_t step = 0;
  std::vector<double> values;
  double weight = 1;
  bool forgotten = false;  // By a later reset.
};

struct Expected {
  std::int64_t step = 0;
  std::map<std::string, Reading> meters;
  std::map<std::string, Alert> alerts;
};

std::vector<double> finite_in(const Write& write) {
  std::vector<double> finite;
  if (write.forgotten) return finite;
  std::ranges::copy_if(write.values, std::back_inserter(finite),
                       [](double value) { return std::isfinite(value); });
  return finite;
}

/// The meter over the writes of one rank, or of all with -1. For `last`, over one rank only.
Reading reading_of(Kind kind, const std::vector<Write>& writes, int rank) {
  Reading reading{.kind = kind};
  double total = 0;
  double last = 0;
  for (const Write& write : writes) {
    if (rank >= 0 && write.rank != rank) continue;
    for (const double value : write.values) {
      reading.nan_count += std::isnan(value) ? 1 : 0;
      reading.inf_count += std::isinf(value) ? 1 : 0;
    }
    const std::vector<double> finite = finite_in(write);
    double sum = 0;
    for (const double value : finite) {
      sum += value;
      reading.min = std::fmin(reading.min, value);
      reading.max = std::fmax(reading.max, value);
    }
    total += write.weight * sum;
    reading.weight += write.weight * static_cast<double>(finite.size());
    reading.count += std::ssize(finite);
    if (!finite.empty()) last = sum / static_cast<double>(finite.size());
  }
  if (reading.count == 0) return reading;
  // clang-format off
  switch (kind) {
    case Kind::mean: reading.value = total / reading.weight; break;
    case Kind::sum:  reading.value = total;                  break;
    case Kind::min:  reading.value = reading.min;            break;
    case Kind::max:  reading.value = reading.max;            break;
    case Kind::last: reading.value = last;                   break;
  }
  // clang-format on
  return reading;
}

Reading reading_of_job(Kind kind, const std::vector<Write>& writes, int ranks) {
  Reading reading = reading_of(kind, writes, -1);
  double sum = 0;
  int writers = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const double own = reading_of(kind, writes, rank).value;
    if (std::isnan(own)) continue;
    sum += own;
    const double rounded = static_cast<float>(own);
    if (++writers == 1 || rounded < reading.min_rank_value) {
      std::tie(reading.min_rank, reading.min_rank_value) = std::pair(rank, rounded);
    }
    if (writers == 1 || rounded > reading.max_rank_value) {
      std::tie(reading.max_rank, reading.max_rank_value) = std::pair(rank, rounded);
    }
  }
  if (kind == Kind::last && writers > 0) reading.value = sum / writers;
  return reading;
}

Alert alert_of(const std::vector<Write>& writes) {
  std::set<std::pair<std::int64_t, int>> bad;
  std::set<int> ranks;
  for (const Write& write : writes) {
    if (std::ranges::all_of(write.values, [](double x) { return std::isfinite(x); })) continue;
    bad.emplace(write.step, write.rank);
    ranks.insert(write.rank);
  }
  return {.step = bad.begin()->first,
          .rank = bad.begin()->second,
          .ranks_affected = static_cast<int>(ranks.size())};
}

template <typename T>
View place_as(const std::vector<double>& values) {
  return place(std::vector<T>(values.begin(), values.end()));
}

View place_bfloat16(const std::vector<double>& values) {
  std::vector<std::uint16_t> bits;
  bits.reserve(values.size());
  for (const double value : values) {
    bits.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16U);
  }
  return place(bits.data(), DType::bfloat16, bits.size());
}

class Workload {
 public:
  Workload(Logger& log, std::uint32_t seed) : log_(log), random_(seed) {}

  void run() {
    std::int64_t step = 0;
    for (int i = 0; i < 14; ++i) {
      step += 1 + (below(4) == 0 ? below(1000) : 0);
      for (int writes = below(4 * log_.world_size()); writes > 0; --writes) write(step, 2 + i);
      log_.step(step);
      if (below(3) != 0 || i == 13) flush(step);
    }
    // Only now, so that several windows are in flight while new names appear.
    for (const auto& [handle, expected] : flushes_) compare(handle.result(), expected);
  }

 private:
  int below(int end) { return static_cast<int>(random_() % static_cast<unsigned>(end)); }

  static MeterOptions options_of(int meter) {
    return {.kind = static_cast<Kind>(static_cast<std::size_t>(meter) % detail::kind_count),
            .reduce = meter % 7 != 6};
  }

  void write(std::int64_t step, int meters) {
    const int meter = below(meters);
    const MeterOptions options = options_of(meter);
    const int form = below(6);
    Write write{.rank = below(log_.world_size()), .step = step, .values = {}};
    // Small whole numbers are exact in every dtype and in every order of summing.
    write.values.resize(
        form == 0 ? 1 : static_cast<std::size_t>(below(8) == 0 ? below(700) : below(3)));
    for (double& value : write.values) value = below(201) - 100;
    if (form <= 3 && !write.values.empty() && below(8) == 0) {
      write.values.back() = std::array{std::nan(""), HUGE_VAL, -HUGE_VAL}.at(random_() % 3);
    }
    const bool weighted = detail::traits_of(options.kind).weighted && below(2) == 0;
    if (weighted) write.weight = below(5) * 0.5;
    const bool weight_is_placed = weighted && below(2) == 0;
    const bool resets = below(20) == 0;

    if (write.rank == log_.rank()) {
      const Meter handle = log_.meter("m" + std::to_string(meter), options);
      const Value weight = weight_is_placed ? Value(place_as<float>({write.weight})) : write.weight;
      const std::array<View (*)(const std::vector<double>&), 5> placers = {
          place_as<double>, place_as<float>, place_bfloat16, place_as<std::int8_t>,
          place_as<std::int64_t>};
      if (resets) handle.reset();
      handle.write(form == 0 ? Value(write.values[0]) : placers.at(form - 1)(write.values), weight);
    }
    if (write.rank != 0 && !options.reduce) return;
    for (Write& earlier : window_[meter]) earlier.forgotten |= resets && earlier.rank == write.rank;
    if (write.weight > 0) window_[meter].push_back(write);
  }

  void flush(std::int64_t step) {
    Expected expected{.step = step, .meters = {}, .alerts = {}};
    for (const auto& [meter, writes] : std::exchange(window_, {})) {
      const std::string name = "m" + std::to_string(meter);
      const Reading reading = reading_of_job(options_of(meter).kind, writes, log_.world_size());
      const bool bad = reading.nan_count + reading.inf_count > 0;
      if (bad) expected.alerts[name] = alert_of(writes);
      if ((bad || reading.count > 0) && (options_of(meter).reduce || log_.is_primary())) {
        expected.meters[name] = reading;
      }
    }
    flushes_.emplace_back(log_.flush(step), expected);
  }

  static void compare(const Report& report, const Expected& expected) {
    EXPECT_EQ(report.step, expected.step);
    EXPECT_FALSE(report.partial);
    EXPECT_EQ(report.meters.size(), expected.meters.size());
    for (const auto& [name, want] : expected.meters) {
      SCOPED_TRACE(name + " at step " + std::to_string(report.step));
      ASSERT_TRUE(report.contains(name));
      const Reading& got = report[name];
      const auto exact = [](const Reading& r) {
        return std::tuple(r.kind, r.count, r.nan_count, r.inf_count, r.min_rank, r.max_rank);
      };
      EXPECT_EQ(exact(got), exact(want));
      if (want.count == 0) {
        EXPECT_TRUE(std::isnan(got.value));
        continue;
      }
      EXPECT_NEAR(got.value, want.value, 1e-12);
      EXPECT_EQ(
          std::tie(got.min, got.max, got.weight, got.min_rank_value, got.max_rank_value),
          std::tie(want.min, want.max, want.weight, want.min_rank_value, want.max_rank_value));
    }
    ASSERT_EQ(report.alerts.size(), expected.alerts.size());
    EXPECT_TRUE(std::ranges::is_sorted(report.alerts, {}, &Alert::step));
    for (const Alert& got : report.alerts) {
      const Alert& want = expected.alerts.at(got.meter);
      EXPECT_EQ(std::tie(got.step, got.rank, got.ranks_affected),
                std::tie(want.step, want.rank, want.ranks_affected))
          << got.meter;
    }
  }

  Logger& log_;
  std::mt19937 random_;
  std::map<int, std::vector<Write>> window_;
  std::vector<std::pair<Flush, Expected>> flushes_;
};

}  // namespace

void check_against_model(Logger& log, std::uint32_t seed) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  Workload(log, seed).run();
}

}  // namespace rankmeter::testing
