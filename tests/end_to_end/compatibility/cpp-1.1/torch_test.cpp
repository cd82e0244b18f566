// What release 1.1 adds to <rankmeter/torch.hpp>.
#include "rankmeter/torch.hpp"

#include <gtest/gtest.h>

#include "../cpp-1.0/pins.hpp"

namespace pins::release_1_1 {

using namespace rankmeter;

static_assert(std::copyable<Watch>);

// This never runs: it has to compile and link.
void watch_a_model(Logger& log, const torch::nn::Module& module, const Watch& watcher,
                   std::string_view name, const at::Tensor& tensor) {
  gives<Watch>(watch(log, module));
  gives<Watch>(watch(log, module, {.name = "gen", .replicated = false}));
  gives<at::Tensor>(watcher.probe(name, tensor));
  watcher.gradients();
  watcher.gradients(std::int64_t{1});
  watcher.gradients(std::optional<std::int64_t>());
  watcher.remove();
}

TEST(Release11, WatchOptionsKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&WatchOptions::name),
                 member<bool>(&WatchOptions::replicated, true));
}

}  // namespace pins::release_1_1
