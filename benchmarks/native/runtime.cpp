// mpiexec bench_runtime PART ROUNDS DIR: measures the C++ interface, and writes rank 0's samples to
// DIR/samples.json. It fails if a result is wrong. One round is a quick check, at small sizes.
#include <malloc.h>

#include <fstream>
#include <iostream>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <numeric>
#include <string>
#include <vector>

#include "counting.hpp"
#include "measuring.hpp"
#include "rankmeter/mpi.hpp"
#include "runtime/access.hpp"
#include "whole_runs.hpp"

namespace bench {
namespace {

constexpr std::array meter_counts{100, 1'000, 10'000};

double heap_bytes() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

/// A logger whose every meter gets its rank's number, plus one, in each window.
class Job {
 public:
  /// Beside each of the `meters` there are `idle` others, which nobody writes.
  Job(int meters, const Path& dir, int idle = 0)
      : communicator_(std::make_shared<CountingCommunicator>(rankmeter::mpi(MPI_COMM_WORLD))),
        log_({.dir = dir, .every = 0, .jsonl = false, .console = false}, communicator_) {
    for (int i = 0; i < meters; ++i) {
      meters_.push_back(log_.meter("train/meter_" + std::to_string(i)));
      for (int j = 0; j < idle; ++j) log_.meter("idle/" + std::to_string(i * idle + j));
    }
  }

  [[nodiscard]] double value() const { return log_.rank() + 1; }
  [[nodiscard]] double mean() const { return (log_.world_size() + 1) / 2.0; }

  void write() {
    const double own = value();
    for (const rankmeter::Meter& meter : meters_) meter.write(own);
  }

  rankmeter::Flush flush() { return log_.flush(++step_); }

  void check(const rankmeter::Flush& flush) const {
    const rankmeter::Report report = flush.result();
    require_equal(report[meters_.front().name()].value, mean());
    require_equal(report[meters_.back().name()].value, mean());
  }

  /// Runs one window to its end.
  Traffic window() {
    communicator_->take();
    write();
    check(flush());
    return communicator_->take();
  }

  /// Runs windows until the ranks' agreement on the names has taken effect.
  Traffic steady_window() {
    for (int i = 0; i < 16; ++i) window();
    return window();
  }

  /// Waits for the windows in flight without `result`, which would copy each report.
  void drain() { rankmeter::detail::Access::drain(log_, rankmeter::Seconds(300)); }

  void close() {
    log_.close();
    require_equal(static_cast<double>(log_.health().dropped), 0);
  }

 private:
  std::shared_ptr<CountingCommunicator> communicator_;
  rankmeter::Logger log_;
  std::vector<rankmeter::Meter> meters_;
  std::int64_t step_ = 0;
};

/// The least that a thread-safe meter could do. It keeps its capacity, so it never allocates.
struct AppendingMeter {
  // Not inlined, like any call into a library.
  [[gnu::noinline]] void write(double value) {
    const std::lock_guard lock(mutex);
    values.push_back(value);
  }

  std::mutex mutex;
  std::vector<double> values;
};

Samples time_write(int rounds, const Path& /*dir*/) {
  constexpr int writes = 50'000;
  const auto each_write = [](auto& meter) {
    return seconds([&] {
             for (int i = 0; i < writes; ++i) meter.write(0.5 * i);
           }) /
           writes;
  };
  rankmeter::Logger log({.every = 0, .console = false});
  const rankmeter::Meter meter = log.meter("loss");
  AppendingMeter peer;
  Samples samples;
  for (int round = 1; round <= rounds; ++round) {
    samples["rankmeter"].push_back(each_write(meter));
    samples["append"].push_back(each_write(peer));
    require_equal(log.flush(round).result()["loss"].value,
                  std::reduce(peer.values.begin(), peer.values.end()) / writes);
    peer.values.clear();
  }
  log.close();
  return samples;
}

Samples time_flush(int rounds, const Path& dir) {
  Job job(100, dir);
  std::vector<double> operands(static_cast<std::size_t>(job.steady_window().bytes) /
                               sizeof(double));
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Samples samples;
  for (int round = 0; round < rounds; ++round) {
    job.write();
    std::optional<rankmeter::Flush> flush;
    MPI_Barrier(MPI_COMM_WORLD);
    samples["rankmeter"].push_back(seconds([&] { flush = job.flush(); }));
    job.check(*flush);

    std::ranges::fill(operands, job.value());
    MPI_Barrier(MPI_COMM_WORLD);
    samples["allreduce"].push_back(seconds([&] {
      MPI_Allreduce(MPI_IN_PLACE, operands.data(), static_cast<int>(operands.size()), MPI_DOUBLE,
                    MPI_SUM, MPI_COMM_WORLD);
    }));
    require_equal(operands.back() / ranks, job.mean());
  }
  job.close();
  return samples;
}

Samples count_traffic(int /*rounds*/, const Path& /*dir*/) {
  Samples samples;
  const auto record = [&](const std::string& window, Traffic traffic) {
    samples[window + " collectives"].push_back(static_cast<double>(traffic.collectives));
    samples[window + " bytes"].push_back(static_cast<double>(traffic.bytes));
  };
  for (const int meters : meter_counts) {
    Job job(meters, "");
    record(std::to_string(meters) + " first", job.window());
    record(std::to_string(meters) + " steady", job.steady_window());
    job.close();
  }
  return samples;
}

Samples measure_growth(int rounds, const Path& dir) {
  constexpr int windows = 20;
  Samples samples;
  for (int round = 0; round < rounds; ++round) {
    for (const int meters : meter_counts) {
      const std::string size = std::to_string(meters);
      const double heap_before = heap_bytes();
      Job job(meters, dir / size / std::to_string(round));
      job.steady_window();
      samples[size + " heap"].push_back(heap_bytes() - heap_before);

      const double cpu_before = process_seconds();
      for (int window = 0; window < windows; ++window) {
        samples[size + " thread"].push_back(seconds([&] {
          job.write();
          job.flush();
        }));
        job.drain();
      }
      samples[size + " cpu"].push_back((process_seconds() - cpu_before) / windows);
      job.window();
      job.close();
    }
  }
  return samples;
}

/// Windows in which 100 meters are written, out of 100 and out of 100,000.
Samples measure_sparse(int rounds, const Path& dir) {
  std::array jobs{Job(100, dir / "all"), Job(100, dir / "few", rounds > 1 ? 999 : 9)};
  for (Job& job : jobs) job.steady_window();
  Samples samples;
  for (int round = 0; round < rounds; ++round) {
    for (Job& job : jobs) {
      const std::string name = &job == jobs.data() ? "all" : "few";
      const double cpu_before = process_seconds();
      samples[name + " thread"].push_back(seconds([&] {
        job.write();
        job.flush();
      }));
      job.drain();
      samples[name + " cpu"].push_back(process_seconds() - cpu_before);
    }
  }
  for (Job& job : jobs) {
    job.window();
    job.close();
  }
  return samples;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const std::map<std::string, bench::Samples (*)(int, const bench::Path&)> parts{
      {"write", bench::time_write},      {"flush", bench::time_flush},
      {"traffic", bench::count_traffic}, {"growth", bench::measure_growth},
      {"sparse", bench::measure_sparse}, {"scalars", bench::time_scalars},
      {"names", bench::time_new_names}};
  if (argc != 4 || !parts.contains(argv[1])) {
    std::cerr << "usage: bench_runtime PART ROUNDS DIR\n";
    return 2;
  }
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const bench::Path dir = argv[3];
  const bench::Samples samples = parts.at(argv[1])(std::stoi(argv[2]), dir);
  if (rank == 0) std::ofstream(dir / "samples.json") << nlohmann::json(samples);
  MPI_Finalize();
}
