// What the native benchmarks share.
#pragma once

#include <chrono>
#include <cmath>
#include <ctime>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

using Path = std::filesystem::path;
using Samples = std::map<std::string, std::vector<double>>;

template <typename Work>
double seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The CPU time of all threads, in the program and in the kernel.
inline double process_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

inline void require_equal(double got, double wanted) {
  if (std::abs(got - wanted) <= 1e-12 * std::abs(wanted)) return;
  throw std::runtime_error("got " + std::to_string(got) + ", not " + std::to_string(wanted));
}

}  // namespace bench
