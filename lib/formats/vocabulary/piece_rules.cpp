// The table: a trie's size in 4 bytes, the trie, then the replacements, each ended by a zero.
#include "formats/vocabulary/piece_rules.hpp"

#include <cstring>
#include <vector>

namespace gpt2::formats {
namespace {

/// A double array, in which a node's children lie at its base XOR their bytes.
constexpr std::size_t block_units = 256;
/// The library has room for this many rules that match at one place.
constexpr int max_matches = 32;
constexpr int max_rule_bytes = 256;

struct Unit {
  std::uint32_t bits;

  bool is_value() const { return bits >> 31U != 0; }
  std::uint32_t value() const { return bits & 0x7FFFFFFFU; }
  std::uint32_t byte() const { return bits & 0xFFU; }
  bool ends_rule() const { return (bits & 0x100U) != 0; }
  std::uint32_t offset() const { return bits >> 10U << ((bits & 0x200U) != 0 ? 8U : 0U); }
};

std::uint32_t word_at(std::span<const std::uint8_t> bytes, std::size_t index) {
  std::uint32_t word = 0;
  std::memcpy(&word, &bytes[4 * index], sizeof word);
  return word;
}

/// Counts the rules on the ways down from each base, a step further in each round.
bool has_few_matches(std::span<const std::uint8_t> trie) {
  std::vector<std::uint8_t> below(trie.size() / 4);
  for (int round = 0; round <= max_rule_bytes; ++round) {
    bool grew = false;
    for (std::size_t i = 0; i < below.size(); ++i) {
      const Unit unit{word_at(trie, i)};
      if (unit.is_value()) continue;
      const int matches = below[i ^ unit.offset()] + int{unit.ends_rule()};
      if (matches > max_matches) return false;
      std::uint8_t& known = below[i ^ unit.byte()];
      if (matches <= known) continue;
      known = static_cast<std::uint8_t>(matches);
      grew = true;
    }
    if (!grew) return true;
  }
  return false;
}

}  // namespace

bool are_sound_rules(std::span<const std::uint8_t> table) {
  if (table.empty()) return true;
  if (table.size() <= 4 || table.back() != 0) return false;
  const std::size_t trie_bytes = word_at(table, 0);
  const auto rest = table.subspan(4);
  if (trie_bytes == 0 || trie_bytes % (4 * block_units) != 0 || trie_bytes >= rest.size()) {
    return false;
  }

  const auto trie = rest.first(trie_bytes);
  for (std::size_t i = 0; i < trie_bytes / 4; ++i) {
    const Unit unit{word_at(trie, i)};
    // A search takes the first for its root, whatever it is.
    if (unit.is_value() && i > 0) continue;
    const std::size_t base = i ^ unit.offset();
    if (base >= trie_bytes / 4) return false;
    if (unit.ends_rule() && Unit{word_at(trie, base)}.value() >= rest.size() - trie_bytes) {
      return false;
    }
  }
  return has_few_matches(trie);
}

}  // namespace gpt2::formats
