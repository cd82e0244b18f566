// Runs the libtorch block of docs/guides/watching.md, on a model that doubles a batch of ones.
#include <torch/nn/module.h>

#include "rankmeter/torch.hpp"

namespace {

struct Encoder : torch::nn::Module {
  at::Tensor factor = register_parameter("factor", at::full({1}, 2.0));

  [[nodiscard]] at::Tensor forward(const at::Tensor& x) const { return x * factor; }
};

}  // namespace

int main() {
  rankmeter::Logger log({.dir = "runs/a", .every = 1});
  const auto model = std::make_shared<torch::nn::Module>();
  const auto encoder = model->register_module("encoder", std::make_shared<Encoder>());
  const at::Tensor batch = at::ones({4});
#include "watching.inc"
  log.step(1);
  log.close();
}
