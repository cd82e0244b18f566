// The part of NCCL's binary interface that we call, loaded at run time. It is declared here so that
// a build needs no nccl.h; the tests compare it with that header.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>

struct ncclComm;

namespace rankmeter::detail::cuda {

struct NcclLibrary {
  enum class Result : int { success = 0, in_progress = 7 };
  enum class Type : int { uint8 = 1, float64 = 8 };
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
  /// See https://github.com/NVIDIA/nccl/issues/1605.
  static constexpr int oldest_version = 22600;

  /// Where there is no other transport, versions from this one on serve with a blocking
  /// communicator.
  static constexpr int oldest_blocking_version = 21700;

  enum class Use : std::uint8_t {
    beside_host,  ///< Takes the copy that the process has, such as torch's, or else the loader's.
    alone,        ///< Takes only the trainer's copy, since it is given the trainer's communicator.
  };
  /// It stays loaded. Throws `std::runtime_error` if there is none, or it is too old.
  explicit NcclLibrary(Use use = Use::beside_host);

  Config config;  ///< For a communicator of ours.

  Result (*get_version)(int*) = nullptr;
  const char* (*error_string)(Result) = nullptr;
  Result (*get_unique_id)(Id*) = nullptr;
  Result (*init_rank)(ncclComm**, int size, Id, int rank, Config*) = nullptr;
  Result (*async_error)(ncclComm*, Result*) = nullptr;
  Result (*abort)(ncclComm*) = nullptr;
  Result (*count)(ncclComm*, int*) = nullptr;
  Result (*user_rank)(ncclComm*, int*) = nullptr;
  Result (*device)(ncclComm*, int*) = nullptr;
  Result (*group_start)() = nullptr;
  Result (*group_end)() = nullptr;
  Result (*all_reduce)(const void*, void*, std::size_t, Type, Operator, ncclComm*,
                       cudaStream_t) = nullptr;
};

}  // namespace rankmeter::detail::cuda
