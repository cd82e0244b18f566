// libtorch's CUDA tensors, on the emulator. torch's kernels do not run there, so values are made on
// the CPU and copied. test_libtorch.py starts it, alone and under torchrun.
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>
#include <gmock/gmock.h>
#include <torch/nn/module.h>

#include <cmath>
#include <cstdlib>

#include "emulator/emulator.hpp"
#include "rankmeter/torch.hpp"
#include "support/recording_sink.hpp"

namespace rankmeter {
namespace {

using c10::cuda::CUDAStream;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The copy is only queued, so whatever reads it on another stream sees other values.
at::Tensor on_gpu(const at::Tensor& values) {
  return values.pin_memory().to(at::kCUDA, values.scalar_type(), /*non_blocking=*/true);
}

at::Tensor on_gpu(float value) { return on_gpu(at::scalar_tensor(value)); }

void set(const at::Tensor& tensor, double value) {
  tensor.copy_(at::full(tensor.sizes(), value, tensor.scalar_type()).pin_memory(), true);
}

class Tensors : public ::testing::Test {
 protected:
  void TearDown() override { log.close(); }

  void expect_equal(const at::Tensor& on_device, const at::Tensor& on_host) {
    log.write("x", on_device);
    const Reading reading = log.flush(1).result()["x"];
    const at::Tensor exact = on_host.to(at::kDouble);
    EXPECT_EQ(reading.count, exact.numel());
    EXPECT_DOUBLE_EQ(reading.value, exact.mean().item<double>());
    EXPECT_EQ(reading.min, exact.min().item<double>());
    EXPECT_EQ(reading.max, exact.max().item<double>());
  }

  const at::Tensor one = on_gpu(1);
  const CUDAStream side = c10::cuda::getStreamFromPool();
  const std::shared_ptr<testing::RecordingSink> sink = std::make_shared<testing::RecordingSink>();
  Logger log{{.every = 0, .sinks = {sink}, .console = false, .gpu_memory = allocator_memory()}};
};

TEST_F(Tensors, OfEveryTypeAreRead) {
  for (const at::ScalarType type :
       {at::kDouble, at::kFloat, at::kHalf, at::kBFloat16, at::kChar, at::kShort, at::kInt,
        at::kLong, at::kByte, at::kUInt16, at::kUInt32, at::kUInt64, at::kBool}) {
    SCOPED_TRACE(type);
    const at::Tensor values = at::arange(-3, 9).to(type);
    expect_equal(on_gpu(values), values);
  }
}

TEST_F(Tensors, ThatAreViewsAreReadInPlace) {
  const at::Tensor values = at::arange(40.0 * 50).reshape({40, 50});
  const at::Tensor whole = on_gpu(values);
  expect_equal(whole.t(), values.t());
  expect_equal(whole[7][9], values[7][9]);
  expect_equal(whole.slice(1, 1, 50, 3), values.slice(1, 1, 50, 3));
  expect_equal(whole[3].expand({4, 50}), values[3].expand({4, 50}));
}

TEST_F(Tensors, AreReadOnTheCurrentStreamAndSoAreWeights) {
  {
    const c10::cuda::CUDAStreamGuard guard(side);
    const at::Tensor loss = on_gpu(0.25);
    const at::Tensor tokens = on_gpu(at::scalar_tensor(12, at::kLong));
    log.write("loss", loss, tokens);
    set(loss, 0.75);
    set(tokens, 4);
    log.write("loss", loss, tokens);
    set(loss, NAN);
  }
  const Report report = log.flush(1, c10::cuda::getCurrentCUDAStream()).result();
  EXPECT_EQ(report["loss"].value, 0.375);
  EXPECT_TRUE(report.alerts.empty());
}

TEST_F(Tensors, MayBeFreedAndReusedRightAfterTheirWrite) {
  const void* address = nullptr;
  for (const float value : {1.0F, 2.0F, 6.0F}) {
    const at::Tensor loss = on_gpu(value);
    EXPECT_TRUE(address == nullptr || address == loss.const_data_ptr());
    address = loss.const_data_ptr();
    log.write("loss", loss);
  }
  EXPECT_EQ(log.flush(1).result()["loss"].value, 3);
}

TEST_F(Tensors, GiveTheSameHistogramAsOnTheHost) {
  const at::Tensor values = at::linspace(-3, 5, 2001);
  log.histogram("device", on_gpu(values), 1);
  log.histogram("host", values, 1);
  log.close();
  ASSERT_EQ(sink->histograms.size(), 2);
  EXPECT_EQ(sink->histograms[0].count, 2001);
  EXPECT_EQ(sink->histograms[0].edges, sink->histograms[1].edges);
  EXPECT_EQ(sink->histograms[0].counts, sink->histograms[1].counts);
}

TEST_F(Tensors, ATimerCountsOnceItsStreamHasDoneTheWork) {
  emulator::Gate busy(side);
  log.timer("forward", side).stop();
  EXPECT_FALSE(log.flush(1, nullptr).result().contains("forward"));
  busy.open();
  side.synchronize();
  EXPECT_EQ(log.flush(2, nullptr).result()["forward"].count, 1);
}

TEST_F(Tensors, ShowInTheAllocatorsFigures) {
  constexpr std::int64_t bytes = 30 << 20;
  (void)at::empty(bytes, at::device(at::kCUDA).dtype(at::kByte));
  const GpuMemory memory = log.flush(1).result().progress.gpu_memory;
  EXPECT_GE(memory.peak_allocated_bytes, bytes);
  EXPECT_LT(memory.peak_allocated_bytes, bytes + (1 << 20));
  EXPECT_GT(memory.reserved_bytes, bytes);
}

TEST_F(Tensors, ThatAGraphCapturedCountAtEachReplay) {
  const Meter meter = log.meter("x");
  const c10::cuda::CUDAStreamGuard guard(side);
  const at::Tensor input = on_gpu(100);
  at::cuda::CUDAGraph graph;
  graph.capture_begin();
  meter.write(input.clone());
  graph.capture_end();
  for (int step = 1; step <= 4; ++step) {
    set(input, step == 3 ? NAN : static_cast<float>(step));
    graph.replay();
    log.step(step, side);
  }
  const Report report = log.flush(4, side).result();
  EXPECT_DOUBLE_EQ(report["x"].value, 7.0 / 3);
  ASSERT_EQ(report.alerts.size(), 1);
  EXPECT_EQ(report.alerts[0].step, 3);
}

TEST_F(Tensors, OfAWatchedModuleAreReadOnTheCurrentStream) {
  const c10::cuda::CUDAStreamGuard guard(side);
  torch::nn::Module module;
  module.register_parameter("a", on_gpu(at::full({4}, 3.0))).mutable_grad() =
      on_gpu(at::full({4}, 1.5));
  module.register_parameter("b", on_gpu(1)).mutable_grad() = on_gpu(4);
  const Watch watcher = watch(log, module);
  watcher.probe("first", on_gpu(at::full({5}, -2.0, at::kBFloat16)));
  watcher.probe("second", on_gpu(NAN));
  watcher.gradients();
  const Report report = log.flush(1, side).result();
  EXPECT_EQ(report["output/first"].value, 2);
  EXPECT_EQ(report["grad/total"].value, 5);
  EXPECT_EQ(report["weight/a"].value, 6);
  EXPECT_EQ(report.alerts.at(0).module, "second");
}

TEST_F(Tensors, CostFiveCallsAWriteWithOrWithoutAWeight) {
  log.write("x", one);
  for (const Value& weight : {Value(1), Value(one)}) {
    const std::int64_t before = emulator::thread_calls();
    log.write("x", one, weight);
    EXPECT_EQ(emulator::thread_calls() - before, 5);
  }
}

TEST_F(Tensors, OnAnotherDeviceOrWithoutMemoryAreMisuse) {
  const at::Tensor elsewhere = at::empty(1, at::device({at::kCUDA, 1}));
  EXPECT_THAT([&] { log.write("x", elsewhere); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("on CUDA device 1")));
  const at::Tensor freed = on_gpu(at::ones(4))[2];
  freed.storage().unsafeGetStorageImpl()->reset();
  EXPECT_THAT([&] { log.write("x", freed); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("freed")));
}

TEST(Launched, FourRanksReduceThroughNccl) {
  const int rank = std::atoi(std::getenv("LOCAL_RANK"));
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(rank));
  const at::Tensor weight = on_gpu(static_cast<float>(rank + 1));
  Logger log({.dir = "run", .every = 1, .console = false}, c10d_from_env());
  EXPECT_EQ(log.health().transport, Transport::nccl);
  for (int step = 1; step <= 8; ++step) {
    log.write("x", on_gpu(static_cast<float>(step * rank)), weight);
    log.write("bad", on_gpu(step == 7 && rank == 2 ? NAN : 1));
    log.step(step);
  }
  log.close();
  EXPECT_EQ(log.health().partial_reports, 0);
}

}  // namespace
}  // namespace rankmeter
