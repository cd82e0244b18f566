// What writes of many tensors cost, as the emulator counts it, and what a failing device does.
#include "cuda/recording_fixture.hpp"
#include "emulator/emulator.hpp"

namespace rankmeter::testing {
namespace {

using detail::TensorWrite;
using emulator::Counters;

class ManyCosts : public DeviceRecording {
 protected:
  void TearDown() override {
    emulator::set_launch_error(cudaSuccess);
    emulator::set_out_of_memory(false);
  }

  static Counters cost_of(const std::function<void()>& calls) {
    const Counters before = emulator::thread_counters();
    calls();
    return emulator::thread_counters() - before;
  }
  Counters cost_of(const std::vector<View>& views) {
    std::vector<TensorWrite> tensors;
    tensors.reserve(views.size());
    for (const View& view : views) tensors.push_back({&view, &own, true, 2, true, &own, &other});
    return cost_of([&] {
      recorder.write({.tensors = tensors, .total = &total, .scale = &one, .overflows = &other});
    });
  }

  detail::MeterState& own = meters.get("own", MeterOptions{.kind = Kind::rms});
  detail::MeterState& total = meters.get("total", MeterOptions{.kind = Kind::norm});
  detail::MeterState& other = meters.get("other", MeterOptions{.kind = Kind::sum});
  const Tensor<double> large{std::vector<double>(3000)};
};

TEST_F(ManyCosts, EachHundredTensorsAreOneLaunchWithNoCopyMemoryWaitOrLoad) {
  const View flipped = device_view(large.data() + 2999, 1, stream).with_shape({3, 1000}, {-1, -3});
  emulator::Gate busy(stream);
  for (const int count : {1, 3, 100, 148}) {
    std::vector<View> views{flipped};
    for (int i = 1; i < count; ++i) {
      views.push_back(device_view(large.data() + i, static_cast<DType>(i % 4), i, stream));
    }
    const Counters launches{.launches = (count + 99) / 100};
    EXPECT_EQ(cost_of(views), launches);
    const View out = large.at(0, stream);
    EXPECT_EQ(cost_of([&] { recorder.sum_of_squares("sum", views, out); }), launches);
  }
  busy.open();
  EXPECT_EQ(end_window().size(), 3);
}

TEST_F(ManyCosts, EachStridedTensorButTheFirstAddsALaunch) {
  const View strided = large.all(stream).with_shape({10}, {2});
  const View broadcast = one.with_shape({1 << 30}, {0});
  EXPECT_EQ(cost_of({one, strided, one}), Counters{.launches = 1});
  EXPECT_EQ(cost_of({strided, one, broadcast, one}), Counters{.launches = 2});
  EXPECT_EQ(cost_of({one.with_shape({0})}), Counters{});
  EXPECT_EQ(end_window().front().row.values.count, (1 << 30) + 24);
}

TEST_F(ManyCosts, AFailedDeviceThrowsNothingAndTheHostGoesOn) {
  const float two = 2;
  emulator::set_launch_error(cudaErrorLaunchFailure);
  cost_of({one});
  EXPECT_TRUE(device.failed());
  recorder.sum_of_squares("sum", {&one, 1}, large.at(0, stream));
  const View on_host = host_view(&two, 1);
  recorder.write({.tensors = std::vector<TensorWrite>{{&one, &own}, {&on_host, &own}}});
  EXPECT_EQ(meters.take_rows(0, 1).at(0).row.squares, 4);
}

TEST_F(ManyCosts, AMeterWithoutRoomLosesOnlyItsOwnValues) {
  emulator::set_out_of_memory(true);
  detail::MeterState& late = meters.get("late", MeterOptions{.kind = Kind::rms, .each_step = true});
  recorder.write({.tensors = std::vector<TensorWrite>{{&one, &late}, {&one, &own}}});
  EXPECT_EQ(diagnostics.dropped, 1);
  EXPECT_TRUE(device.take_losses(late.slot, late.slot + 1));
  const auto rows = end_window();
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows.front().slot, own.slot);
}

}  // namespace
}  // namespace rankmeter::testing
