// <rankmeter/torch.hpp> of release 1.0.
#include "rankmeter/torch.hpp"

#include <gtest/gtest.h>

#include "pins.hpp"

namespace pins {

using namespace rankmeter;

static_assert(std::convertible_to<at::Tensor, Value> &&
              std::convertible_to<std::optional<at::Tensor>, Value>);

// These two never run: they have to compile and link.

void find_ranks(const ::c10d::ProcessGroup& group, const c10::intrusive_ptr<::c10d::Store>& store,
                Seconds timeout) {
  using Ranks = std::shared_ptr<Communicator>;
  gives<Ranks>(rankmeter::c10d(group));
  gives<Ranks>(rankmeter::c10d(group, timeout));
  gives<Ranks>(rankmeter::c10d(store, Exactly<int>(), Exactly<int>()));
  gives<Ranks>(rankmeter::c10d(store, Exactly<int>(), Exactly<int>(), timeout));
  gives<Ranks>(c10d_from_env());
  gives<Ranks>(c10d_from_env(timeout));
}

void log_tensors(Logger& log, const torch::nn::Module& module, const at::Tensor& tensor) {
  log.write("loss", tensor, tensor);
  log_module(log, module, Exactly<std::int64_t>());
  log_module(log, module, Exactly<std::int64_t>(), {.name = "gen"});
  gives<WeightStats>(weight_stats(tensor, tensor, tensor));
  gives<WeightStats>(weight_stats(module));
  gives<std::function<GpuMemory()>>(allocator_memory());
  gives<std::function<GpuMemory()>>(allocator_memory(0));
  gives<std::function<GpuMemory()>>(allocator_memory(std::nullopt));
}

TEST(Release10, ModuleOptionsKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&ModuleOptions::name),
                 empty<std::optional<bool>>(&ModuleOptions::histograms),
                 member<bool>(&ModuleOptions::replicated, true));
}

TEST(Release10, WeightStatsUnpacksIntoItsThreeMembers) {
  const WeightStats stats{};
  const auto& [grad_norm, weight_norm, sigma] = stats;
  gives<at::Tensor>(sigma);
  EXPECT_EQ(&grad_norm, &stats.grad_norm);
  EXPECT_EQ(&weight_norm, &stats.weight_norm);
  EXPECT_EQ(&sigma, &stats.sigma);
}

}  // namespace pins
