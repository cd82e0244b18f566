// A model for the tests of `ModelWatch`, which calls it as a framework's hooks would.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "model/access.hpp"
#include "support/memory.hpp"

namespace rankmeter::testing {

using detail::ModelWatch;
using detail::Side;

/// A body that holds some layers, and then a head. Each layer has a parameter of its name.
class WatchedStack {
 public:
  /// From this tensor on, the pass holds that value.
  struct Plant {
    std::string module{};
    Side side = Side::output;
    float value = NAN;
  };

  explicit WatchedStack(Logger& log, std::vector<std::string> layers = {"a", "b", "c"},
                        bool scaled = false)
      : watch(detail::watch_model(log, "", scaled)), layers_(std::move(layers)) {
    numbers_[""] = watch->add_module("", {}, ModelWatch::Role::checked);
    numbers_["body"] = watch->add_module("body", numbers_[""], ModelWatch::Role::checked);
    std::vector<ModelWatch::Parameter> parameters;
    for (const std::string& layer : layers_) {
      numbers_[layer] = watch->add_module(layer, numbers_["body"], ModelWatch::Role::drawn);
      parameters.push_back({.name = layer + ".w", .replica_set = 0});
    }
    numbers_["head"] = watch->add_module("head", numbers_[""], ModelWatch::Role::drawn);
    watch->set_parameters(parameters);
  }

  void probe(const std::string& module, Side side, const std::vector<View>& tensors,
             const View* scale = nullptr) {
    watch->probe(numbers_.at(module), side, tensors, scale);
  }

  void feed(const std::string& module, const std::string& source) {
    watch->feed(numbers_.at(module), numbers_.at(source));
  }

  /// Forward and backward. Every tensor is {2, 2}, but for the plant's second element.
  void pass(const std::optional<Plant>& plant = {}) {
    float second = 2;
    const auto visit = [&](const std::string& module, Side side) {
      if (plant && plant->module == module && plant->side == side) {
        second = plant->value;
      } else if (std::isinf(second) && side == Side::output) {
        second = NAN;  // As a normalisation does.
      }
      probe(module, side, {place(std::vector{2.0F, second})});
    };
    visit("", Side::input), visit("body", Side::input);
    for (const std::string& layer : layers_) visit(layer, Side::input), visit(layer, Side::output);
    visit("body", Side::output), visit("head", Side::input), visit("head", Side::output);
    visit("", Side::output), visit("", Side::output_grad), visit("head", Side::output_grad);
    visit("head", Side::input_grad), visit("body", Side::output_grad);
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
      visit(*layer, Side::output_grad), visit(*layer, Side::input_grad);
    }
  }

  /// Gives each parameter a gradient and a weight of one element.
  void gradients(float gradient = 1, float weight = 1, const View* scale = nullptr) const {
    const View gradient_view = place(gradient);
    const View weight_view = place(weight);
    watch->gradients({}, std::vector(layers_.size(), &gradient_view),
                     std::vector(layers_.size(), &weight_view), scale);
  }

  const std::unique_ptr<ModelWatch> watch;

 private:
  std::vector<std::string> layers_;
  std::map<std::string, int> numbers_;
};

}  // namespace rankmeter::testing
