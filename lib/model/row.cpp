#include "model/row.hpp"

#include <algorithm>
#include <cmath>

namespace gpt2::model {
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

void apply_mask(std::span<const std::uint32_t> mask, std::span<float> logits) {
  for (std::size_t first = 0; first < logits.size(); first += 32) {
    const std::uint32_t word = first / 32 < mask.size() ? mask[first / 32] : 0;
    const auto part = logits.subspan(first, std::min<std::size_t>(32, logits.size() - first));
    if (word == 0) {
      std::ranges::fill(part, never);
    } else if (word != ~0U) {
      for (std::size_t bit = 0; bit < part.size(); ++bit) {
        if ((word >> bit & 1U) == 0) part[bit] = never;
      }
    }
  }
}

}  // namespace

void apply_controls(const Controls& controls, std::span<float> logits, std::span<float> scratch) {
  for (const auto [token, bias] : controls.bias) logits[token] += bias;
  if (controls.repetition_penalty != 1) {
    penalise_repeats(controls.repetition_penalty, controls.seen, logits, scratch);
  }
  if (controls.no_repeat_ngram > 0) forbid_ngrams(controls.no_repeat_ngram, controls.seen, logits);
  for (const Token token : controls.excluded) logits[token] = never;
  if (!controls.mask.empty()) apply_mask(controls.mask, logits);
}

std::span<Candidate> highest_logits(const kernels::Kernels& kernels, std::span<const float> logits,
                                    std::span<Candidate> into) {
  const auto better = [](const Candidate& a, const Candidate& b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
  };
  // `into` is a heap with the worst on top. It starts with placeholders that any token beats.
  std::ranges::fill(into, Candidate{never, 0});
  const int size = static_cast<int>(logits.size());
  for (Token token = 0;
       (token = kernels.find_above(logits.data(), token, size, into.front().logit)) < size;
       ++token) {
    std::ranges::pop_heap(into, better);
    into.back() = {logits[token], token};
    std::ranges::push_heap(into, better);
  }
  std::ranges::sort_heap(into, better);
  return {into.begin(), std::ranges::find(into, never, &Candidate::logit)};
}

Candidates select_candidates(const kernels::Kernels& kernels, const Row& row,
                             std::span<float> logits, std::span<float> scratch,
                             std::span<Candidate> into) {
  const int size = static_cast<int>(logits.size());
  if (!std::isfinite(kernels.largest_magnitude(logits.data(), size))) return {.overflowed = true};
  const double log_sum_exp =
      row.wants_log_sum_exp ? kernels.score(logits.data(), size, 0).log_sum_exp : 0;
  apply_controls(row.controls, logits, scratch);
  return {highest_logits(kernels, logits.first(row.tokens), into.first(row.top)), log_sum_exp};
}

int layers_needed(std::span<const Row> rows, int layers) {
  int needed = 0;
  for (const Row& row : rows) needed = std::max(needed, row.layers);
  return std::min(needed, layers);
}

bool wants_hidden(std::span<const Row> rows, int layer) {
  return std::ranges::any_of(rows, [&](const Row& row) {
    return row.hidden != nullptr && std::ranges::count(row.hidden->layers, layer) > 0;
  });
}

void store_hidden(const Row& row, int layer, std::span<const float> state,
                  const kernels::Norm& norm) {
  for (std::size_t i = 0; row.hidden != nullptr && i < row.hidden->layers.size(); ++i) {
    if (row.hidden->layers[i] != layer) continue;
    float* to = row.hidden->values[i].data() + row.hidden_index * state.size();
    std::ranges::copy(state, to);
    if (norm.gain == nullptr) continue;
    double mean = 0;
    for (const double value : state) mean += value;
    mean /= double(state.size());
    double squares = 0;
    for (const double value : state) squares += (value - mean) * (value - mean);
    const double scale = 1 / std::sqrt(squares / double(state.size()) + norm.epsilon);
    for (std::size_t j = 0; j < state.size(); ++j) {
      to[j] = float((state[j] - mean) * scale * norm.gain[j] + norm.bias[j]);
    }
  }
}

}  // namespace gpt2::model
