#include <cstddef>

#include "kernels/common/summary.hpp"
#include "support/memory.hpp"

namespace rankmeter::testing {

void set_up_memory(int /*rank*/) {}

View place(const void* data, DType dtype, std::size_t count) {
  const auto* bytes = static_cast<const std::byte*>(data);
  auto copy =
      std::make_shared<std::vector<std::byte>>(bytes, bytes + count * detail::size_of(dtype));
  View view = host_view(copy->data(), dtype, count);
  view.owner = std::move(copy);
  return view;
}

}  // namespace rankmeter::testing
