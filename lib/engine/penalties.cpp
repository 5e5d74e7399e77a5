#include "engine/penalties.hpp"

#include <algorithm>

namespace gpt2::engine {
namespace {

void penalise_repeats(float penalty, std::span<const Token> seen, std::span<float> logits,
                      std::span<float> scratch) {
  // All are read before any is written, so that a token that was seen twice pays once.
  for (std::size_t i = 0; i < seen.size(); ++i) scratch[i] = logits[seen[i]];
  for (std::size_t i = 0; i < seen.size(); ++i) {
    // GPT-2's logits are mostly negative, and dividing those would raise them.
    logits[seen[i]] = scratch[i] < 0 ? scratch[i] * penalty : scratch[i] / penalty;
  }
}

void forbid_ngrams(std::size_t size, std::span<const Token> seen, std::span<float> logits) {
  for (std::size_t start = 0; start + size <= seen.size(); ++start) {
    if (std::ranges::equal(seen.subspan(start, size - 1), seen.last(size - 1))) {
      logits[seen[start + size - 1]] = never;
    }
  }
}

}  // namespace

void apply_penalties(const Request& request, std::span<const Token> seen, std::span<float> logits,
                     std::span<float> scratch) {
  for (const auto [token, bias] : request.logit_bias) logits[token] += bias;
  if (request.repetition_penalty != 1) {
    penalise_repeats(request.repetition_penalty, seen, logits, scratch);
  }
  if (request.no_repeat_ngram > 0) forbid_ngrams(request.no_repeat_ngram, seen, logits);
}

}  // namespace gpt2::engine
