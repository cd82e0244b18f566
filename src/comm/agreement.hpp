// How ranks come to hold the same list of names.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "comm/peers.hpp"
#include "meters/name_key.hpp"

namespace rankmeter::detail {

std::string encode(std::span<const NameKey> keys);
/// Throws `TransportError` for anything that `encode` did not make.
std::vector<NameKey> decode(std::string_view bytes);

/// Collective. The union of the ranks' keys, in the same order everywhere, lower ranks' first. If
/// all hold the same, one copy of them crosses the network.
std::vector<NameKey> agree(Peers& peers, std::vector<NameKey> mine);

}  // namespace rankmeter::detail
