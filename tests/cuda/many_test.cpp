// Writes of many tensors, in host memory, in device memory and in both, against a plain loop.
#include <array>
#include <deque>
#include <map>
#include <random>

#include "cuda/recording_fixture.hpp"
#include "kernels/reference.hpp"

namespace rankmeter::testing {
namespace {

using detail::MeterState;
using detail::Row;
using detail::TensorWrite;
using detail::TensorWrites;
using Names = std::vector<std::string>;
using Rows = std::map<std::string, Row>;

/// The same elements on the host and on the device.
struct Twins {
  View host;
  View device;
};

class Many : public DeviceRecording {
 protected:
  MeterState* meter(const std::string& name, Kind kind = Kind::norm, bool each_step = false) {
    return &meters.get(name, MeterOptions{.kind = kind, .each_step = each_step});
  }
  void write(const std::vector<TensorWrite>& tensors, TensorWrites shared = {}) {
    shared.tensors = tensors;
    recorder.write(shared);
  }

  /// Ends the window, and joins the host's rows and the device's.
  Rows rows() {
    Rows all;
    const auto join = [&](const std::vector<detail::SlotRow>& taken) {
      for (const auto& [slot, row] : taken) {
        merge(all[meters.at(slot).name], row, meters.at(slot).keeps);
      }
    };
    join(meters.take_rows(0, meters.size()));
    join(end_window());
    std::erase_if(all, [](const auto& entry) { return !written(entry.second); });
    return all;
  }

  /// `host` gives the dtype and the shape. Its first element lies `skew` into the bytes.
  Twins twins_of(std::vector<unsigned char> bytes, View host, std::size_t skew) {
    View on_device = host;
    on_device.data = device_memory_.emplace_back(bytes).data() + skew;
    on_device.on_device = true;
    on_device.stream = stream;
    host.data = host_memory_.emplace_back(std::move(bytes)).data() + skew;
    return {host, on_device};
  }
  template <typename T>
  Twins twins_of(const std::vector<T>& values) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
    return twins_of({bytes, bytes + values.size() * sizeof(T)}, host_view(values), 0);
  }

  std::int64_t pick(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool one_in(std::int64_t odds) { return pick(1, odds) == 1; }

  /// Of any floating dtype and alignment: dense in any order, or with gaps, or broadcast.
  Twins any_twins(std::int64_t longest, bool dense, bool spoilt) {
    const auto dtype = static_cast<DType>(pick(0, 3));
    const auto width = static_cast<std::int64_t>(detail::size_of(dtype));
    const std::int64_t rows = pick(1, 3);
    const std::int64_t columns = pick(0, longest);
    const std::int64_t step = dense ? 1 : pick(0, 2);
    const std::int64_t pitch = columns * step + (dense ? 0 : pick(0, 3));
    const std::int64_t skew = !dense && one_in(4) ? pick(0, 15) : width * pick(0, 7);
    const std::int64_t elements = rows * pitch + 1;
    std::vector<unsigned char> bytes(skew + elements * width);
    const std::uint64_t centre = random_();
    for (std::int64_t i = 0; i < elements; ++i) {
      const std::uint64_t bits = any_bits(dtype, centre, spoilt && one_in(1 + elements / 3));
      std::memcpy(&bytes[skew + i * width], &bits, width);
    }
    View view = host_view(nullptr, dtype, 0);
    view = one_in(2) ? view.with_shape({rows, columns}, {pitch, step})
                     : view.with_shape({columns, rows}, {step, pitch});
    return twins_of(std::move(bytes), view, skew);
  }

  void check_random_write(int count, std::int64_t longest, int host_one_in);

 private:
  /// The exponent lies near one that `centre` picks from the whole range of float32.
  std::uint64_t any_bits(DType dtype, std::uint64_t centre, bool bad) {
    const int mantissa_bits = std::array{52, 23, 10, 7}.at(static_cast<std::size_t>(dtype));
    const auto sign = std::uint64_t{1} << (8 * detail::size_of(dtype) - 1);
    const std::uint64_t top = (sign >> mantissa_bits) - 1;
    const std::uint64_t lowest = dtype == DType::float64 ? 896 + centre % 250 : centre % (top - 3);
    const std::uint64_t exponent = bad ? top : lowest + random_() % 4;
    const std::uint64_t mantissa = bad && !one_in(3) ? 0 : random_() >> (64 - mantissa_bits);
    return (random_() & sign) | exponent << mantissa_bits | mantissa;
  }

  std::mt19937_64 random_{1};
  std::deque<std::vector<unsigned char>> host_memory_;
  std::deque<Tensor<unsigned char>> device_memory_;
};

void add_finite(Row& row, double x, double weight) {
  row.values.count += 1;
  row.values.min = std::min(row.values.min, x);
  row.values.max = std::max(row.values.max, x);
  row.weight += weight;
  row.squares += weight * x * x;
}

void add_number(Row& row, double x) {
  add_finite(row, x, 1);
  row.values.sum += x;
  row.squares = 0;
}

/// Adds one tensor by the words of `TensorWrite`, and returns whether it was finite.
bool add_expected(Rows& rows, const TensorWrite& tensor, const View& host, double scale,
                  bool overflows_expected) {
  if (tensor.checksum != nullptr) {
    add_number(rows[tensor.checksum->name], checksum_of(detail::figures_of(host, true)));
  }
  const std::vector<double> elements = test::elements_of(host);
  const auto is_masked = [&](double x) { return tensor.masks && x == -detail::infinity; };
  const bool finite =
      std::ranges::all_of(elements, [&](double x) { return std::isfinite(x) || is_masked(x); });
  if (!finite && overflows_expected) return false;
  Row unheard;
  Row& own = tensor.meter != nullptr ? rows[tensor.meter->name] : unheard;
  Row& masked = tensor.masked != nullptr ? rows[tensor.masked->name] : unheard;
  Row& total = rows["total"];
  for (const double x : elements) {
    if (std::isnan(x)) ++own.values.nan_count;
    if (std::isinf(x)) ++(is_masked(x) ? masked : own).values.inf_count;
    if (!std::isfinite(x)) continue;
    add_finite(total, x / scale, tensor.weight);
    if (tensor.figures) add_finite(own, x / scale, tensor.weight);
  }
  return finite;
}

void expect_rows(const Rows& found, Rows expected) {
  std::erase_if(expected, [](const auto& entry) { return !written(entry.second); });
  const auto exact_parts = [](const Row& row) {
    const detail::Summary& values = row.values;
    return std::tuple(values.count, values.nan_count, values.inf_count, values.min, values.max,
                      values.sum, row.weight);
  };
  EXPECT_EQ(found.size(), expected.size());
  for (const auto& [name, row] : expected) {
    ASSERT_TRUE(found.contains(name)) << name;
    EXPECT_EQ(exact_parts(found.at(name)), exact_parts(row)) << name;
    EXPECT_NEAR(found.at(name).squares, row.squares, 2e-7 * row.squares) << name;
    EXPECT_EQ(has_bad_write(found.at(name)), has_nonfinite(row.values)) << name;
  }
}

/// With `host_one_in` 0, all tensors are on the device.
void Many::check_random_write(int count, std::int64_t longest, int host_one_in) {
  const double scale = one_in(2) ? 1 : 3;
  const Twins scales = twins_of(std::vector{static_cast<float>(scale)});
  const TensorWrites shared{.total = meter("total"),
                            .scale = host_one_in == 0 ? &scales.device : &scales.host,
                            .overflows_expected = one_in(3),
                            .overflows = meter("overflows", Kind::sum),
                            .overflow_share = 0.25};
  const auto any_meter = [&](const std::string& prefix, Kind kind) {
    return one_in(4) ? nullptr : meter(prefix + std::to_string(pick(0, count)), kind);
  };
  const bool dense = one_in(2);
  const bool may_spoil = !one_in(3);
  const std::int64_t weights = one_in(4) ? 40 : 3;
  std::deque<View> views;
  std::vector<TensorWrite> tensors;
  Rows expected;
  bool finite = true;
  for (int i = 0; i < count; ++i) {
    const Twins twins =
        any_twins(one_in(3) ? 9 : longest, dense || one_in(2), may_spoil && one_in(3));
    const bool on_host = host_one_in > 0 && one_in(host_one_in);
    tensors.push_back({.values = &views.emplace_back(on_host ? twins.host : twins.device),
                       .meter = any_meter("rms", Kind::rms),
                       .figures = !one_in(3),
                       .weight = 0.5 * static_cast<double>(pick(1, weights)),
                       .masks = one_in(3),
                       .masked = any_meter("masked", Kind::rms),
                       .checksum = one_in(2) ? any_meter("checksum", Kind::max) : nullptr});
    finite &= add_expected(expected, tensors.back(), twins.host, scale, shared.overflows_expected);
  }
  if (!finite) expected.erase("total");
  if (!finite && !shared.overflows_expected) expected["total"].values.nan_count = 1;
  add_number(expected["overflows"], finite ? 0 : 0.25);
  write(tensors, shared);
  expect_rows(rows(), expected);
}

TEST_F(Many, AFewTensorsGiveWhatAPlainLoopDoes) {
  for (int round = 0; round < 12; ++round) check_random_write(round % 4, 3000, round % 3);
}

TEST_F(Many, LargeNumbersOfTensorsAndLargeOnesDoToo) {
  for (int round = 0; round < 84; ++round) check_random_write(1 + round % 7, 20000, round % 3);
  for (int round = 0; round < 9; ++round) check_random_write(95 + 17 * round, 1500, round % 3);
}

TEST_F(Many, TheSameInputGivesTheSameBitsOnAnyStream) {
  const OwnedStream other = make_stream();
  std::array views{any_twins(9000, true, false).device, any_twins(9000, true, false).device};
  for (const char* name : {"first", "second"}) {
    write({{&views[0]}, {&views[1]}}, {.total = meter(name)});
    views[0].stream = views[1].stream = other.get();
  }
  const Rows found = rows();
  EXPECT_EQ(found.at("first").squares, found.at("second").squares);
}

TEST_F(Many, SightingsAreInTheTensorsOrderAcrossHostDeviceAndLaunches) {
  const Twins bad = twins_of(std::vector<float>{NAN, 1, INFINITY, NAN});
  std::vector<TensorWrite> tensors(110, {.values = &one, .meter = meter("good")});
  for (const int place : {109, 100, 3, 2, 1}) {
    tensors[place] = {.values = place % 2 == 0 ? &bad.host : &bad.device,
                      .meter = meter(std::to_string(place)),
                      .figures = false};
  }
  tensors[50] = tensors[3];
  recorder.end_tick(stream);
  write(tensors, {.total = meter("total")});
  recorder.write(*meter("after"), nan, 1);

  const auto all = seen();
  ASSERT_EQ(names_of(all), (Names{"1", "2", "3", "100", "109", "total", "after"}));
  EXPECT_EQ(std::tuple(all[2].stamp.tick, all[2].nans, all[2].infs), std::tuple(1, 2, 1));
  const Rows found = rows();
  EXPECT_EQ(found.at("3").first_bad_order, all[2].stamp.order);
  EXPECT_EQ(found.at("3").values.nan_count, 4);
  EXPECT_EQ(found.at("total").values.count, 0);
}

TEST_F(Many, AReplayCountsOnceWithItsTickAndOrder) {
  const View large = twins_of(std::vector<float>(5000, 2)).device;
  std::vector<TensorWrite> tensors(102, {.values = &one, .meter = meter("ones")});
  tensors[0] = {&large, meter("large")};
  tensors[101] = {&nan, meter("second")};
  tensors[7] = {&nan, meter("first")};
  MeterState* total = meter("total");
  MeterState* third = meter("third");
  std::vector<TensorWrite> finite(100, {.values = &one});
  finite.push_back({&large});
  const Graph graph(stream, [&] {
    write(tensors);
    write(finite, {.total = total});
    write({{&nan, third}});
  });
  EXPECT_TRUE(rows().empty());
  for (int tick = 1; tick <= 2; ++tick) {
    recorder.end_tick(stream);
    graph.replay(stream);
  }
  const auto all = seen();
  ASSERT_EQ(names_of(all), (Names{"first", "second", "third"}));
  EXPECT_EQ(all[0].stamp.tick, 1);
  EXPECT_LT(all[0].stamp.order, all[1].stamp.order);
  const Rows found = rows();
  EXPECT_EQ(found.at("large").squares, 2 * 20000);
  EXPECT_EQ(found.at("total").squares, 2 * (20000 + 100));
  EXPECT_EQ(found.at("total").ticks.count, 2);
}

TEST_F(Many, AnOverflowsTickCountsForNoNormAndGetsNoPoint) {
  MeterState* own = meter("own", Kind::norm, true);
  const TensorWrites shared{.total = meter("total", Kind::norm, true),
                            .overflows_expected = true,
                            .overflows = meter("overflows", Kind::sum)};
  for (const View* values : {&one, &tensor, &negative}) {
    write({{values, own}, {&one}}, shared);
    recorder.end_tick(stream);
  }
  std::map<std::pair<detail::Track, double>, double> points;
  for (const auto& point : result_of(device.opened().accumulator->take_ticks(2, stream))) {
    points[{point.track, point.tick}] = point.row.squares;
  }
  EXPECT_EQ(points, (decltype(points){{{0, 0}, 1}, {{0, 2}, 1}, {{1, 0}, 2}, {{1, 2}, 2}}));
  EXPECT_EQ(names_of(seen()), Names{});
  const Rows found = rows();
  EXPECT_EQ(found.at("own").ticks.count, 2);
  EXPECT_EQ(found.at("total").ticks.count, 2);
  EXPECT_EQ(found.at("overflows").values.sum, 1);
}

TEST_F(Many, ANormCountsTheTicksOfTheHostAndOfTheDevice) {
  const Twins twins = twins_of(std::vector<float>{3});
  for (const View* values : {&twins.host, &twins.device, &twins.device}) {
    write({{values, meter("own")}}, {.total = meter("total")});
    recorder.end_tick(stream);
  }
  write({{.values = &one, .meter = meter("own"), .figures = false}});
  const Rows found = rows();
  EXPECT_EQ(found.at("own").ticks.count, 3);
  EXPECT_EQ(found.at("total").ticks.count, 3);
}

TEST_F(Many, NoneIsLostWhenTheyFillTheBuffer) {
  const std::vector<TensorWrite> tensors(
      32, {.values = &one, .meter = meter("own"), .checksum = meter("checksum", Kind::max)});
  for (int i = 0; i < 20; ++i) write(tensors);
  const Rows found = rows();
  EXPECT_EQ(found.at("own").values.count, 640);
  EXPECT_EQ(found.at("checksum").values.count, 640);
}

TEST_F(Many, AScaleThatCannotBeUsedLeavesOnlyWhatIsNotFinite) {
  const Twins twins = twins_of(std::vector<float>{3, NAN});
  write({{&twins.device, meter("own")}}, {.total = meter("total"), .scale = &zero});
  write({{&twins.host, meter("own")}}, {.total = meter("total"), .scale = &one});
  Rows expected;
  expected["own"].values.nan_count = expected["total"].values.nan_count = 2;
  expect_rows(rows(), expected);
}

TEST_F(Many, TensorsOnTwoStreamsAreMisuseAndNoneIsWritten) {
  const OwnedStream other = make_stream();
  const View elsewhere = numbers.at(0, other.get());
  const View on_host = twins_of(std::vector<float>{3}).host;
  EXPECT_THROW(write({{&on_host, meter("a")}, {&one, meter("a")}, {&elsewhere, meter("a")}}),
               std::invalid_argument);
  EXPECT_THROW(write({{&one, meter("a")}}, {.scale = &elsewhere}), std::invalid_argument);
  EXPECT_TRUE(rows().empty());
}

TEST_F(Many, ASumOfSquaresIsStoredInStreamOrder) {
  const Tensor<double> out{-1};
  const auto sum_of = [&](const std::vector<View>& tensors) {
    recorder.sum_of_squares("sum", tensors, out.all(stream));
    double sum = 0;
    must(cudaMemcpyAsync(&sum, out.data(), sizeof sum, cudaMemcpyDeviceToHost, stream));
    must(cudaStreamSynchronize(stream));
    return sum;
  };
  const View inf = numbers.at(4, stream);
  const Twins large = twins_of(std::vector<float>(5000, 0x1p100F));
  EXPECT_EQ(sum_of({}), 0);
  EXPECT_EQ(sum_of({large.device, one.with_shape({0})}), 5000 * 0x1p200);
  EXPECT_EQ(sum_of({one, inf}), detail::infinity);
  std::vector<View> tensors(101, negative);
  tensors[5] = one.with_shape({7}, {0});
  EXPECT_EQ(sum_of(tensors), 107);
  tensors.front() = nan;
  tensors.back() = inf;
  EXPECT_TRUE(std::isnan(sum_of(tensors)));
  EXPECT_THROW(sum_of({one, large.host}), std::invalid_argument);
  EXPECT_EQ(names_of(seen()), Names{});
}

}  // namespace
}  // namespace rankmeter::testing
