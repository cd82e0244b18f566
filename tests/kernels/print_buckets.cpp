// print_buckets DTYPE < elements: prints the bucket counts, on one line for each instruction set.
#include <iostream>
#include <map>
#include <sstream>
#include <string>

#include "kernels/cpu/kernels.hpp"
#include "targets.hpp"

int main(int argc, char** argv) {
  using namespace rankmeter;
  if (argc != 2) return 2;
  const std::map<std::string, DType> dtypes{{"float64", DType::float64},
                                            {"float32", DType::float32},
                                            {"float16", DType::float16},
                                            {"bfloat16", DType::bfloat16}};
  const DType dtype = dtypes.at(argv[1]);
  std::ios::sync_with_stdio(false);
  const std::string bytes = (std::ostringstream() << std::cin.rdbuf()).str();

  for (const std::int64_t target : test::runnable_targets()) {
    test::use_target(target);
    detail::Bins bins;
    detail::bin(host_view(bytes.data(), dtype, bytes.size() / detail::size_of(dtype)), bins);
    for (const std::uint64_t count : bins.counts) std::cout << count << ' ';
    std::cout << '\n';
  }
}
