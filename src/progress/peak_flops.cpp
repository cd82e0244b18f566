#include "progress/peak_flops.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace rankmeter::detail {
namespace {

struct Card {
  std::string_view model;
  double teraflops;
};

// From NVIDIA's data sheets and white papers: bfloat16 on the tensor cores, with float32 sums.
// Where a sheet gives only the figure with sparsity, this is half of it.
constexpr std::array<Card, 25> cards{{
    {"A10", 125},         {"A30", 165},
    {"A40", 149.7},       {"A100", 312},
    {"A100 PCIE", 312},   {"A800", 312},
    {"A800 PCIE", 312},   {"L4", 121},
    {"L40", 181},         {"L40S", 362},
    {"H100", 989},        {"H100 PCIE", 756},
    {"H100 NVL", 835},    {"H800", 989},
    {"H800 PCIE", 756},   {"H200", 989},
    {"H200 NVL", 835},    {"GH200", 989},
    {"B200", 2250},       {"GB200", 2500},
    {"RTX A6000", 154.8}, {"RTX 6000 ADA GENERATION", 364.2},
    {"RTX 3090", 71},     {"RTX 4090", 165.2},
    {"RTX 5090", 209.5},
}};

/// Whether the word names the maker, the socket or the memory, as "SXM4" and "80GB" do.
bool is_beside_the_model(std::string_view word) {
  const std::size_t digits = std::min(word.find_first_not_of("0123456789"), word.size());
  const std::string_view unit = word.substr(digits);
  return word.empty() || word == "NVIDIA" || word == "GEFORCE" || word.starts_with("SXM") ||
         word.starts_with("HBM") || (digits > 0 && (unit == "GB" || unit == "G"));
}

/// Any other word stays, so that "MIG", "Laptop" and the suffix of a virtual GPU match no card.
std::string model_of(std::string name) {
  for (char& letter : name) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  std::string model;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of(" -"));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    if (!is_beside_the_model(word)) model.append(model.empty() ? "" : " ").append(word);
  }
  return model;
}

}  // namespace

std::optional<double> peak_flops_of(std::string_view device_name) {
  const std::string model = model_of(std::string(device_name));
  const auto* const card = std::ranges::find(cards, model, &Card::model);
  return card == cards.end() ? std::nullopt : std::optional(card->teraflops * 1e12);
}

ProgressTracker::PeakFlops job_peak_flops(const Options& options, int ranks,
                                          const DeviceBackend& backend, const DeviceLink& device) {
  return [one = options.peak_flops, ranks, &backend, &device]() mutable {
    // The device may be opened only by a later write.
    if (const auto index = device.index(); index && !one)
      one = peak_flops_of(backend.name_of(*index));
    return one ? std::optional(*one * ranks) : std::nullopt;
  };
}

}  // namespace rankmeter::detail
