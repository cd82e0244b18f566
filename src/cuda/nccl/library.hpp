// The part of NCCL's binary interface that we call, loaded at run time. It is declared here so that
// a build needs no nccl.h; the tests compare it with that header.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <climits>
#include <cstddef>

struct ncclComm;

namespace rankmeter::detail::cuda {

struct NcclLibrary {
  enum class Result : int { success = 0, in_progress = 7 };
  enum class Type : int { float64 = 8 };
  enum class Operator : int { sum = 0, max = 2 };
  using Id = std::array<char, 128>;

  /// `ncclConfig_t` as of 2.17. Later versions go by `size`, and give the rest their defaults.
  struct Config {
    std::size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = 21700;
    int blocking = 0;  // Only a non-blocking communicator can be aborted safely.
    int cga_cluster_size = INT_MIN;
    int min_ctas = 1;  // A communicator's memory grows with its channels, and we send kilobytes.
    int max_ctas = 1;
    const char* net_name = nullptr;
  };

  /// Older ones are reported to crash in the group calls of non-blocking communicators.
  static constexpr int oldest_version = 22600;

  /// Takes the copy that the process already has, such as torch's, or else the loader's. It stays
  /// loaded. Throws `std::runtime_error` if there is none, or it is too old.
  NcclLibrary();

  Result (*get_version)(int*) = nullptr;
  const char* (*error_string)(Result) = nullptr;
  Result (*get_unique_id)(Id*) = nullptr;
  Result (*init_rank)(ncclComm**, int size, Id, int rank, Config*) = nullptr;
  Result (*async_error)(ncclComm*, Result*) = nullptr;
  Result (*abort)(ncclComm*) = nullptr;
  Result (*group_start)() = nullptr;
  Result (*group_end)() = nullptr;
  Result (*all_reduce)(const void*, void*, std::size_t, Type, Operator, ncclComm*,
                       cudaStream_t) = nullptr;
};

}  // namespace rankmeter::detail::cuda
