// Devices that come after the logger, or that this build cannot use. One process, without MPI.
#include <cuda.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "cuda/gpu.hpp"
#include "emulator/emulator.hpp"
#include "runtime/access.hpp"
#include "support/recording_sink.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Attach : public ::testing::Test {
 protected:
  Attach() { leave_the_context(); }

  void TearDown() override {
    emulator::set_device_error(cudaSuccess);
    emulator::set_launch_error(cudaSuccess);
    emulator::set_out_of_memory(false);
  }

  /// Device 0 never gets a context here, so the thread then has no device.
  static void leave_the_context() { cuCtxSetCurrent(nullptr); }

  static Tensor<float> five_on(int device) {
    must(cudaSetDevice(device));
    Tensor<float> tensor{5};
    leave_the_context();
    return tensor;
  }

  Logger open(Options options = {}) {
    detail::Backends backends = detail::default_backends();
    backends.print_warning = [this](auto, std::string_view text) { warnings.emplace_back(text); };
    options.console = false;
    return detail::Access::open(std::move(options), nullptr, std::move(backends));
  }

  /// The warning of a logger that starts, takes host values, and refuses device values with it.
  std::string cause_of_refusal(const View& view, std::optional<int> device) {
    warnings.clear();
    Logger log = open({.device = device});
    const auto write = [&] { log.write("loss", view); };
    const std::string first = message_of<std::invalid_argument>(write);
    EXPECT_EQ(message_of<std::invalid_argument>(write), first);
    log.write("loss", 2);
    const Report report = log.flush(1).result();
    EXPECT_EQ(report["loss"].value, 2);
    EXPECT_FALSE(report.partial);
    EXPECT_EQ(warnings.size(), 1);
    EXPECT_EQ(first, "loss is on a GPU, but " + warnings.at(0));
    return warnings.at(0);
  }

  std::vector<std::string> warnings;
};

TEST_F(Attach, TheFirstDeviceValueBringsItsDeviceAndEarlierMetersGetRoom) {
  Logger log = open();
  for (int i = 0; i < 300; ++i) log.write(std::to_string(i), 1);
  const Tensor<float> ours = five_on(2);
  const Tensor<float> theirs = five_on(3);
  const float on_host = 1;
  EXPECT_THAT(
      message_of<std::invalid_argument>([&] { log.write("x", device_view(&on_host, 1, nullptr)); }),
      HasSubstr("host_view"));
  const View pair = theirs.all(nullptr).with_shape({2}, {0});
  EXPECT_THROW(log.write("x", 1, pair), std::invalid_argument);
  EXPECT_THROW(log.write("x", pair, -1), std::invalid_argument);
  EXPECT_THROW(log.scalar("x", pair, 1), std::invalid_argument);
  EXPECT_THROW(log.image("x", pair, 1), std::invalid_argument);
  EXPECT_EQ(detail::Access::device(log), std::nullopt);

  log.write("299", ours.all(nullptr));
  EXPECT_THAT(message_of<std::invalid_argument>([&] { log.write("x", theirs.all(nullptr)); }),
              HasSubstr("the logger is on device 2"));
  const Report report = log.flush(1).result();
  EXPECT_EQ(report["299"].value, 3);
  EXPECT_FALSE(report.partial);
  EXPECT_TRUE(report.progress.gpu_memory.used_bytes);
  EXPECT_FALSE(emulator::has_context(0));
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(Attach, ACardThatIsFullThenCostsOnlyTheValuesOfWindowsInWhichItIs) {
  Logger log = open();
  const Tensor<float> five = five_on(1);
  emulator::set_out_of_memory(true);
  log.write({{"device", five.all(nullptr)}, {"host", 1}});
  log.timer("time", nullptr).stop();
  const Report full = log.flush(1).result();
  EXPECT_TRUE(full.partial);
  EXPECT_EQ(full.meters.size(), 1);
  EXPECT_EQ(log.health().dropped, 2);

  const std::int64_t calls = emulator::thread_calls();
  log.flush(2);
  EXPECT_EQ(emulator::thread_calls(), calls);
  emulator::set_out_of_memory(false);
  log.write("device", five.all(nullptr));
  EXPECT_EQ(log.flush(3).result()["device"].value, 5);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("could not be opened")));
}

TEST_F(Attach, AGraphThatWasCapturedWhileTheCardWasFullMarksEveryLaterReport) {
  Logger log = open();
  const Meter meter = log.meter("captured");
  const Tensor<float> five = five_on(1);
  must(cudaSetDevice(1));
  const OwnedStream stream = make_stream();
  emulator::set_out_of_memory(true);
  const Graph graph(stream.get(), [&] { meter.write(five.all(stream.get())); });
  emulator::set_out_of_memory(false);
  EXPECT_TRUE(log.flush(1).result().partial);

  log.write("eager", five.all(stream.get()));
  const Report report = log.flush(2).result();
  EXPECT_EQ(report["eager"].value, 5);
  EXPECT_TRUE(report.partial);
  log.close();
}

TEST_F(Attach, ATimerOnAnotherDevicesStreamCostsOnlyItsOwnTime) {
  Logger log = open({.device = 1});
  const Tensor<float> five = five_on(1);
  must(cudaSetDevice(2));
  const OwnedStream theirs = make_stream();
  for (const int step : {1, 2}) {
    log.timer("time", theirs.get()).stop();
    log.write("x", five.all(nullptr));
    EXPECT_EQ(log.flush(step).result()["x"].value, 5);
  }
  EXPECT_EQ(log.health().dropped, 2);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("not one of the logger's CUDA device 1")));
}

TEST_F(Attach, ACardThatFailsThenIsNotTriedAgain) {
  Logger log = open();
  const Tensor<float> five = five_on(1);
  emulator::set_launch_error(cudaErrorLaunchFailure);
  log.write("device", five.all(nullptr));
  const std::int64_t calls = emulator::thread_calls();
  for (const int step : {1, 2}) {
    log.write({{"device", five.all(nullptr)}, {"host", step}});
    log.timer("time", nullptr).stop();
    const Report report = log.flush(step).result();
    EXPECT_TRUE(report.partial);
    EXPECT_EQ(report["host"].value, step);
  }
  EXPECT_EQ(emulator::thread_calls(), calls);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("the GPU failed")));
}

TEST_F(Attach, ALoggerThatIsLeftOpenClosesBeforeARuntimeThatStartedAfterItUnloads) {
  struct Printer : Sink {
    void on_report(const Report& report) override {
      std::fprintf(stderr, "x=%g", report["x"].value);
    }
  };
  const auto job = [] {
    static auto& log = *new Logger({.sinks = {std::make_shared<Printer>()}, .console = false});
    static const auto& five = *new Tensor<float>(five_on(1));
    std::atexit([] { emulator::set_device_error(cudaErrorCudartUnloading); });
    log.write("x", five.all(nullptr));
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(job(), ::testing::ExitedWithCode(0), "x=5");
}

TEST_F(Attach, AnOldDriverIsNamedHoweverTheDeviceWasChosen) {
  const Tensor<float> five = five_on(1);
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 1);
  emulator::set_compute_capability(80);
  emulator::set_driver_version(11080);
  emulator::set_device_error(cudaErrorInsufficientDriver);

  const std::string cause = cause_of_refusal(five.all(nullptr), 1);
  EXPECT_THAT(cause, AllOf(HasSubstr("the driver is too old"), HasSubstr("Emulated GPU (sm_80)"),
                           HasSubstr("for CUDA 11.8"), HasSubstr("Update the driver"),
                           HasSubstr("runtime is CUDA " + std::to_string(CUDART_VERSION / 1000))));
  EXPECT_EQ(cause_of_refusal(five.all(nullptr), std::nullopt), cause);
  cuCtxSetCurrent(context);
  EXPECT_EQ(cause_of_refusal(five.all(nullptr), std::nullopt), cause);
}

TEST_F(Attach, ACardWithoutCodeGetsTheRemedyThatFitsIt) {
  const Tensor<float> five = five_on(1);
  const emulator::Resources before = emulator::resources();
  const auto cause_for = [&](int capability, cudaError_t error) {
    emulator::set_compute_capability(capability);
    emulator::set_launch_error(error);
    return cause_of_refusal(five.all(nullptr), 1);
  };
  EXPECT_THAT(cause_for(75, cudaErrorNoKernelImageForDevice), HasSubstr("CUDAARCHS=75"));
  EXPECT_THAT(cause_for(120, cudaErrorUnsupportedPtxVersion), HasSubstr("CUDAARCHS=120"));
  EXPECT_THAT(cause_for(61, cudaErrorNoKernelImageForDevice), HasSubstr("need sm_70 or later"));
  EXPECT_THAT(cause_for(70, cudaErrorNoKernelImageForDevice),
              HasSubstr(CUDART_VERSION >= 13000 ? "nvcc of CUDA 12.8" : "CUDAARCHS=70"));
  EXPECT_EQ(emulator::resources(), before);
}

}  // namespace
}  // namespace rankmeter::testing
