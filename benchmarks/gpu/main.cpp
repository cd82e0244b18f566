// Measures the device path, with one GPU for each MPI rank. The primary prints a line for each
// figure. `--quick` only shows that the program works.
//
// Each figure is a median, and device times come from CUDA events. All but the gradients use the
// public interface. The targets: reducing 256 MiB of float32, and GPT-2's 148 gradients, at 85% of
// a device-to-device copy's bandwidth (counting its reads and writes); a histogram at 60%; `rms`
// and `norm` at 85% of a plain sum's; a masked mean twice as fast as a multiplication and two sums;
// 20 meters add under 0.2% to a 10 ms step. CUB's sum and HistogramRange are timed beside them.
#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <string_view>

#include "benchmarks/gpu/gradients.hpp"
#include "benchmarks/gpu/workload.hpp"
#include "kernels/cpu/kernels.hpp"
#include "rankmeter/mpi.hpp"
#include "rankmeter/rankmeter.hpp"

namespace rankmeter::bench {
namespace {

using Work = std::function<void()>;

struct Scale {
  int elements;
  int repeats;
  int steps;
  int kernels_per_step;
};
constexpr Scale full{.elements = 64 << 20, .repeats = 31, .steps = 100, .kernels_per_step = 100};
constexpr Scale quick{.elements = 1 << 12, .repeats = 1, .steps = 2, .kernels_per_step = 2};

constexpr std::uint64_t kernel_nanoseconds = 100'000;
constexpr int meter_count = 20;
constexpr int expert_count = 256;
constexpr int flush_every = 50;

/// The median of several samples, after one that warms up.
double median(int repeats, const std::function<double()>& sample) {
  sample();
  std::vector<double> samples(repeats);
  std::ranges::generate(samples, sample);
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

std::string target(std::string_view goal, bool met) {
  return fmt::format("target {}: {}", goal, met ? "met" : "MISSED");
}

class Benchmarks {
 public:
  explicit Benchmarks(Scale scale)
      : scale_(scale),
        values_(device_array<float>(scale.elements)),
        total_(device_array<float>(1)),
        log_({.every = flush_every, .console = false}, mpi(MPI_COMM_WORLD)) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&end_));
    check(cudaMemsetAsync(total_.get(), 0, sizeof(float), stream_));
    fill(values_.get(), scale.elements, stream_);
    for (int i = 0; i < meter_count; ++i) names_.push_back(fmt::format("meter/{}", i));
    for (int i = 0; i < meter_count; ++i) scalars_.push_back({names_[i], view(i, 1)});
  }

  void run() {
    const bool nccl = log_.health().transport == Transport::nccl;
    print("ranks, transport", fmt::format("{}, {}", log_.world_size(), nccl ? "nccl" : "host"));
    measure_gradients(measure_bandwidth());
    measure_squares();
    measure_masked_mean();
    measure_host_time();
    measure_step_cost();
    measure_write_each();  // Last, since its meters make every later flush longer.
    log_.close();
    const Health health = log_.health();
    if (health.device_errors > 0 || health.partial_reports > 0) {
      throw std::runtime_error("the logger lost values, so the figures are void");
    }
  }

 private:
  [[nodiscard]] View view(int first, int count) const {
    return device_view(values_.get() + first, count, stream_);
  }

  void print(std::string_view name, std::string_view figure, std::string_view note = {}) const {
    if (log_.is_primary()) fmt::print("figure: {:<34} {:<27}  {}\n", name, figure, note);
  }

  /// Ends the window, and leaves the stream and the logger idle.
  void settle() {
    (void)log_.flush(++step_, stream_).result();
    check(cudaStreamSynchronize(stream_));
  }

  double device_seconds(int repeats, const Work& work) {
    return median(repeats, [&] {
      occupy(5 * kernel_nanoseconds, stream_);  // The host gets ahead, as it is in training.
      check(cudaEventRecord(start_, stream_));
      work();
      check(cudaEventRecord(end_, stream_));
      settle();
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start_, end_));
      return milliseconds / 1e3;
    });
  }

  /// Returns that of a copy, in GB/s.
  double measure_bandwidth() {
    const std::size_t bytes = scale_.elements * sizeof(float);
    const auto rate = [&](const Work& work) {
      return static_cast<double>(bytes) / 1e9 / device_seconds(scale_.repeats, work);
    };
    const auto spare = device_array<char>(bytes);
    const double copy = 2 * rate([&] {
                          check(cudaMemcpyAsync(spare.get(), values_.get(), bytes,
                                                cudaMemcpyDeviceToDevice, stream_));
                        });
    print(fmt::format("copy of {} MiB, read + write", bytes >> 20U),
          fmt::format("{:.0f} GB/s", copy));

    const auto compare = [&](std::string_view name, const Work& work, std::optional<int> goal) {
      const double own = rate(work);
      const double percent = 100 * own / copy;
      print(name, fmt::format("{:.0f} GB/s, {:.0f}% of the copy", own, percent),
            goal ? target(fmt::format("{}%", *goal), percent >= *goal) : "");
    };
    const View all = view(0, scale_.elements);
    compare("fused reduction", [&] { log_.write("tensor", all); }, 85);
    compare("histogram", [&] { log_.histogram("bins", all, step_ + 1); }, 60);
    const auto& edges = detail::histogram_edges();
    for (const Contender& cub :
         cub_contenders(values_.get(), scale_.elements, {edges.begin(), edges.end()}, stream_)) {
      compare(cub.name, cub.queue, std::nullopt);
    }
    return copy;
  }

  void measure_gradients(double copy) {
    Gradients gradients(full.elements / scale_.elements, stream_);
    const Work write = [&] { gradients.write(); };
    const double own =
        static_cast<double>(gradients.bytes()) / 1e9 / device_seconds(scale_.repeats, write);
    const double percent = 100 * own / copy;
    print("GPT-2's 148 gradients", fmt::format("{:.0f} GB/s, {:.0f}% of the copy", own, percent),
          target("85%", percent >= 85));
    print_host_time("148 gradients", 1, write);
  }

  void plain_sum(const float* values) const {
    add_up(values, scale_.elements, total_.get(), stream_);
  }

  void measure_squares() {
    const double gigabytes = static_cast<double>(scale_.elements) * sizeof(float) / 1e9;
    const double read = device_seconds(scale_.repeats, [&] { plain_sum(values_.get()); });
    print("read of the same values", fmt::format("{:.0f} GB/s", gigabytes / read));
    for (const auto& [name, kind] :
         {std::pair{"rms", Kind::rms}, {"norm", Kind::norm}, {"std", Kind::std}}) {
      const Meter meter = log_.meter(name, {.kind = kind});
      const double own =
          device_seconds(scale_.repeats, [&] { meter.write(view(0, scale_.elements)); });
      const double percent = 100 * read / own;
      print(name, fmt::format("{:.0f} GB/s, {:.0f}% of the read", gigabytes / own, percent),
            kind != Kind::std ? target("85%", percent >= 85) : "");
    }
  }

  void measure_masked_mean() {
    const auto mask = device_array<float>(scale_.elements);
    const auto products = device_array<float>(scale_.elements);
    fill_mask(values_.get(), mask.get(), scale_.elements, stream_);
    const double unfused = device_seconds(scale_.repeats, [&] {
      multiply(values_.get(), mask.get(), products.get(), scale_.elements, stream_);
      plain_sum(products.get());
      plain_sum(mask.get());
    });
    const double fused = device_seconds(scale_.repeats, [&] {
      log_.write("masked", view(0, scale_.elements),
                 device_view(mask.get(), scale_.elements, stream_));
    });
    print("multiply, and sum twice", fmt::format("{:.0f} us", unfused * 1e6));
    print("masked mean",
          fmt::format("{:.0f} us, {:.1f} times as fast", fused * 1e6, unfused / fused),
          target("2 times", unfused >= 2 * fused));
  }

  void print_host_time(std::string_view name, int calls, const Work& call) {
    const double microseconds = median(scale_.repeats, [&] {
      settle();
      log_.write(scalars_);
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i) call();
      const auto spent = std::chrono::steady_clock::now() - start;
      return std::chrono::duration<double, std::micro>(spent).count() / calls;
    });
    print(fmt::format("host time: {}", name), fmt::format("{:.1f} us", microseconds));
  }

  void measure_host_time() {
    const Meter meter = log_.meter(names_.front());
    print_host_time("write a scalar", scale_.steps, [&] { meter.write(view(0, 1)); });
    print_host_time("write 20 in one call", scale_.steps, [&] { log_.write(scalars_); });
    print_host_time("flush", 1, [&] { log_.flush(++step_, stream_); });
  }

  void measure_write_each() {
    const Work write = [&] { log_.write_each("load", view(0, expert_count)); };
    print_host_time("write_each of 256", scale_.steps, write);
    print("device time: write_each of 256",
          fmt::format("{:.1f} us", device_seconds(scale_.repeats, write) * 1e6));
  }

  /// The time of a step of short kernels and then `logging`, flushes included.
  double step_seconds(const Work& logging) {
    const Work train = [&] {
      for (int step = 0; step < scale_.steps; ++step) {
        for (int i = 0; i < scale_.kernels_per_step; ++i) occupy(kernel_nanoseconds, stream_);
        logging();
      }
    };
    return device_seconds(std::min(scale_.repeats, 3), train) / scale_.steps;
  }

  void measure_step_cost() {
    const double bare = step_seconds([] {});
    print("step without logging", fmt::format("{:.3f} ms", bare * 1e3));
    const auto added = [&](double step) {
      return fmt::format("{:+.1f} us, {:+.2f}%", (step - bare) * 1e6, (step / bare - 1) * 100);
    };
    const double logged = step_seconds([&] {
      log_.write(scalars_);
      log_.step(++step_, stream_);
    });
    print("step with 20 meters", added(logged), target("under 0.2%", logged < bare * 1.002));
    print("step reading 20 values back", added(step_seconds([&] {
            for (int i = 0; i < meter_count; ++i) {
              float value = 0;
              check(cudaMemcpyAsync(&value, values_.get() + i, sizeof value, cudaMemcpyDeviceToHost,
                                    stream_));
              check(cudaStreamSynchronize(stream_));
            }
          })));
  }

  Scale scale_;
  std::shared_ptr<float> values_;
  std::shared_ptr<float> total_;  // Of the plain sums. Nobody reads it.
  Logger log_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
  std::vector<std::string> names_;
  std::vector<NamedValue> scalars_;
  std::int64_t step_ = 0;
};

}  // namespace
}  // namespace rankmeter::bench

int main(int argc, char** argv) {
  using namespace rankmeter::bench;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  try {
    const bool is_quick = argc == 2 && std::string_view(argv[1]) == "--quick";
    if (argc > 1 && !is_quick) throw std::invalid_argument("the only option is --quick");
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check(cudaSetDevice(rank));
    Benchmarks(is_quick ? quick : full).run();
  } catch (const std::exception& error) {
    fmt::print(stderr, "gpu_benchmarks: {}\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
