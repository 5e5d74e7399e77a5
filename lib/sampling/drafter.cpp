#include "sampling/drafter.hpp"

#include <algorithm>
#include <bit>

namespace gpt2::sampling {
namespace {

/// A kind's first chance counts as so many tries, and its record as at most the second number.
constexpr float prior_tries = 8;
constexpr float most_tries = 256;

struct Match {
  int length = 0;
  Token next = 0;
};

/// The latest earlier place in the text that ends as the text does, over up to `longest` tokens.
Match find_repeat(std::span<const Token> text, int longest) {
  Match best;
  const int size = static_cast<int>(text.size());
  for (int end = size - 1; end > 0 && best.length < longest; --end) {
    int length = 0;
    while (length < std::min(end, longest) && text[end - 1 - length] == text[size - 1 - length])
      ++length;
    if (length > best.length) best = {length, text[end]};
  }
  return best;
}

}  // namespace

Drafter::Drafter(int entries, Arena& arena) : table_(arena.make<Successors>(entries, Use::other)) {
  for (int kind = 0; kind + 1 < kinds; ++kind) {
    const int length = kind % longest_ngram + 1;
    const int quarter = kind / longest_ngram % 4;
    const float chance = 0.2F * float(length) * (1 - 0.25F * float(quarter));
    records_[kind] = {chance * prior_tries, prior_tries};
  }
}

std::uint64_t Drafter::key_of(const Request& request, std::span<const Token> ngram) {
  std::uint64_t key = std::bit_cast<std::uint32_t>(request.temperature);
  for (const Token token : ngram) key = random_bits({key, std::uint64_t(token)});
  return key;
}

Drafter::Guess Drafter::guess(Place place, std::span<const Token> text) const {
  const Request& request = place.generation.request;
  const bool greedy = top_k_of(request) == 1;
  // The sampler will draw with this very number, so a like distribution gives the same token.
  const double fraction =
      greedy ? 0 : place.generation.random_number(place.sample, place.generated);
  const auto kind_of = [&](bool from_table, int length, double depth) {
    return ((int(greedy) * 2 + int(from_table)) * 4 + std::min(3, int(4 * depth))) * longest_ngram +
           length - 1;
  };

  const Match repeat = find_repeat(text, longest_ngram);
  for (int length = std::min(longest_ngram, int(text.size())); length >= std::max(repeat.length, 1);
       --length) {
    const std::uint64_t key = key_of(request, text.last(length));
    const Successors& successors = table_[key % table_.size()];
    if (successors.key != key) continue;
    const auto rank =
        std::ranges::upper_bound(successors.cumulative, fraction) - successors.cumulative.begin();
    if (rank == kept_tokens) return {};
    return {successors.tokens[rank], kind_of(true, length, rank == 0 ? 0.75 * fraction : 1)};
  }
  if (repeat.length == 0) return {};
  return {repeat.next, kind_of(false, repeat.length, fraction)};
}

int Drafter::draft(Place place, std::span<Token> text, int length, float least_chance) const {
  float chance = 1;
  int count = 0;
  for (; length + count < std::ssize(text); ++count, ++place.generated) {
    const Guess next = guess(place, text.first(length + count));
    chance *= records_[next.kind].hits / records_[next.kind].tries;
    if (chance <= least_chance) break;
    text[length + count] = next.token;
  }
  return count;
}

void Drafter::learn(Place place, std::span<const Token> text, const Distribution& distribution,
                    Token token) {
  if (table_.empty() || distribution.tokens().empty()) return;
  if (const Guess earlier = guess(place, text); earlier.kind + 1 < kinds) {
    Record& record = records_[earlier.kind];
    const float kept = std::min(1.F, most_tries / record.tries);
    record = {kept * record.hits + float(earlier.token == token), kept * record.tries + 1};
  }

  Successors successors;
  float total = 0;
  for (const float weight : distribution.weights()) total += weight;
  float sum = 0;
  for (std::size_t rank = 0; rank < kept_tokens; ++rank) {
    if (rank < distribution.tokens().size()) {
      sum += distribution.weights()[rank];
      successors.tokens[rank] = distribution.tokens()[rank];
    }
    successors.cumulative[rank] = sum / total;
  }
  for (int length = 1; length <= std::min(longest_ngram, int(text.size())); ++length) {
    successors.key = key_of(place.generation.request, text.last(length));
    table_[successors.key % table_.size()] = successors;
  }
}

}  // namespace gpt2::sampling
