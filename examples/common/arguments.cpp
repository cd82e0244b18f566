#include "common/arguments.hpp"

#include <CLI/CLI.hpp>
#include <fstream>
#include <limits>
#include <string>
#include <utility>

namespace example {

Arguments parse_arguments(int argc, char** argv, int rank, int world_size) {
  Arguments arguments;
  std::pair<std::int64_t, int> nan_at;
  const auto positive = CLI::Range(1, std::numeric_limits<int>::max()).description("");

  CLI::App app("Trains a small network on Fashion-MNIST, data-parallel, and logs it.");
  app.option_defaults()->always_capture_default();
  app.add_option("--dir", arguments.dir, "The run's folder")->required()->default_str("");
  app.add_option("--data", arguments.data, "Fashion-MNIST's folder")
      ->envname("FASHION_MNIST")
      ->check(CLI::ExistingDirectory);
  app.add_option("--steps", arguments.steps, "How long to train")->check(positive);
  app.add_option("--every", arguments.every, "Steps in a window")->check(positive);
  const CLI::Option* nan_option =
      app.add_option("--nan-at", nan_at, "Log a NaN as that rank's loss at that step")
          ->delimiter(':')
          ->option_text("STEP:RANK");
  app.add_option("--losses", arguments.losses, "A folder to get each rank's own losses, as text")
      ->check(CLI::ExistingDirectory)
      ->default_str("");
  try {
    app.parse(argc, argv);
    if (*nan_option) {
      const auto [bad_step, bad_rank] = nan_at;
      if (bad_step < 1 || bad_step > arguments.steps || bad_rank < 0 || bad_rank >= world_size) {
        throw CLI::ValidationError("--nan-at",
                                   "needs a step from 1 to " + std::to_string(arguments.steps) +
                                       " and a rank from 0 to " + std::to_string(world_size - 1));
      }
      arguments.nan_at = {bad_step, bad_rank};
    }
  } catch (const CLI::ParseError& error) {
    // A launcher ends every rank when one fails, so only the one that prints may.
    arguments.exit_code = rank == 0 ? app.exit(error) : 0;
  }
  return arguments;
}

void record_loss(const Arguments& arguments, int rank, double loss) {
  std::ofstream file(arguments.losses / (std::to_string(rank) + ".txt"), std::ios::app);
  file.precision(std::numeric_limits<double>::max_digits10);
  file << loss << '\n';
}

}  // namespace example
