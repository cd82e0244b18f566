#include "whole_runs.hpp"

#include <functional>
#include <random>
#include <utility>

#include "plain_writer.hpp"
#include "rankmeter/mpi.hpp"
#include "rankmeter/rankmeter.hpp"

namespace bench {
namespace {

using Runs = std::map<std::string, std::function<void(const Path&)>>;

Samples take_turns(const Runs& runs, int rounds, const Path& dir) {
  Samples samples;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [name, run] : runs) {
      const Path folder = dir / (round == 0 ? name : "again");
      MPI_Barrier(MPI_COMM_WORLD);
      const double before = process_seconds();
      run(folder);
      samples[name].push_back(process_seconds() - before);
      std::error_code gone;  // Another rank may be quicker.
      if (round > 0) std::filesystem::remove_all(folder, gone);
    }
  }
  return samples;
}

void close_whole(rankmeter::Logger& log) {
  log.close();
  require_equal(static_cast<double>(log.health().dropped + log.health().partial_reports), 0);
}

}  // namespace

Samples time_scalars(int rounds, const Path& dir) {
  const int steps = rounds > 1 ? 2'000 : 3;
  std::vector<std::string> names(100);
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = "train/meter_" + std::to_string(i);
  // They have all 17 digits, as measured values do.
  std::vector<double> values(names.size() * static_cast<std::size_t>(steps));
  std::mt19937_64 random(1);  // NOLINT(cert-*): every run is to have the same ones.
  for (double& value : values) value = std::uniform_real_distribution(0.0, 10.0)(random);

  const auto ours = [&](bool jsonl, const Path& folder) {
    rankmeter::Logger log({.dir = folder, .every = 1, .jsonl = jsonl, .console = false},
                          rankmeter::self());
    const double* value = values.data();
    for (int step = 1; step <= steps; ++step) {
      for (const std::string& name : names) log.write(name, *value++);
      log.step(step);
    }
    close_whole(log);
  };
  const auto plain = [&](const Path& folder) {
    PlainWriter writer(folder);
    const double* value = values.data();
    for (int step = 1; step <= steps; ++step) {
      for (const std::string& name : names) writer.add_scalar(name, step, *value++);
    }
  };
  return take_turns({{"events", std::bind_front(ours, false)},
                     {"jsonl", std::bind_front(ours, true)},
                     {"plain", plain}},
                    rounds, dir);
}

Samples time_new_names(int rounds, const Path& dir) {
  const auto run = [](int steps, const Path& folder) {
    rankmeter::Logger log({.dir = folder, .every = 1, .console = false},
                          rankmeter::mpi(MPI_COMM_WORLD));
    for (int step = 1; step <= steps; ++step) {
      log.write("train/meter_" + std::to_string(step), step);
      log.step(step);
    }
    close_whole(log);
  };
  const int steps = rounds > 1 ? 3'000 : 30;
  return take_turns(
      {{"short", std::bind_front(run, steps)}, {"long", std::bind_front(run, 10 * steps)}}, rounds,
      dir);
}

}  // namespace bench
