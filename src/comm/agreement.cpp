#include "comm/agreement.hpp"

#include <cstring>
#include <set>

#include "base/text.hpp"
#include "meters/kinds.hpp"

namespace rankmeter::detail {
namespace {

/// What precedes each name. The ranks of a job share a byte order.
struct Head {
  std::int64_t step;
  std::uint32_t name_bytes;
  std::uint16_t kind;
  std::uint8_t histogram;
  std::uint8_t reduce;
};
static_assert(std::has_unique_object_representations_v<Head>);

}  // namespace

std::string encode(std::span<const NameKey> keys) {
  std::string bytes;
  for (const NameKey& key : keys) {
    const Head head{key.step, static_cast<std::uint32_t>(key.name.size()),
                    static_cast<std::uint16_t>(key.kind), key.histogram, key.reduce};
    bytes.append(reinterpret_cast<const char*>(&head), sizeof head).append(key.name);
  }
  return bytes;
}

std::vector<NameKey> decode(std::string_view bytes) {
  const auto require = [](bool holds) {
    if (!holds) throw TransportError("a peer sent a malformed list of names");
  };
  std::vector<NameKey> keys;
  while (!bytes.empty()) {
    Head head{};
    require(bytes.size() >= sizeof head);
    std::memcpy(&head, bytes.data(), sizeof head);
    bytes.remove_prefix(sizeof head);
    require(head.name_bytes > 0 && head.name_bytes <= std::min(bytes.size(), max_name_bytes));
    require(head.kind < kind_count && head.histogram <= 1 && head.reduce <= 1);
    const std::string_view name = bytes.substr(0, head.name_bytes);
    require(is_utf8(name));
    keys.push_back({head.histogram == 1, std::string(name), head.step, head.reduce == 1,
                    static_cast<Kind>(head.kind)});
    bytes.remove_prefix(name.size());
  }
  return keys;
}

std::vector<NameKey> agree(Peers& peers, std::vector<NameKey> mine) {
  std::vector<NameKey> agreed;
  std::set<NameKey> seen;
  const auto adopt = [&](std::string_view bytes) {
    for (NameKey& key : decode(bytes)) {
      if (seen.insert(key).second) agreed.push_back(std::move(key));
    }
  };
  // A few broadcasts settle a job whose ranks are of a few sorts, such as a pipeline's stages.
  constexpr int broadcasts = 4;
  for (int round = 0; round < broadcasts; ++round) {
    const std::string offer = peers.first(encode(mine));
    if (offer.empty()) return agreed;
    adopt(offer);
    std::erase_if(mine, [&](const NameKey& key) { return seen.contains(key); });
  }
  for (const std::string& offer : peers.gather(encode(mine))) adopt(offer);
  return agreed;
}

}  // namespace rankmeter::detail
