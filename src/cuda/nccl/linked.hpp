#pragma once

#include <string_view>

namespace rankmeter::detail::cuda {

/// The function of that name in the NCCL that the trainer links, even statically; or null.
void* linked_nccl_function(std::string_view name);

}  // namespace rankmeter::detail::cuda
