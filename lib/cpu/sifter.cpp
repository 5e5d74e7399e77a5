#include "cpu/sifter.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/processor.hpp"
#include "base/units.hpp"
#include "cpu/backend.hpp"

namespace gpt2::cpu {
namespace {

using kernels::block_outputs;
using kernels::quarter_lanes;

constexpr int word_tokens = 32;
// A tile is done in pieces of so many blocks, and the floors rise after each.
constexpr int least_blocks = 4;
constexpr int most_blocks = 16;
constexpr int longest_pause = 256;

void insert(std::span<std::uint32_t> set, Token token) {
  set[token / word_tokens] |= 1U << token % word_tokens;
}

int first_word(const kernels::Product& piece) {
  return piece.first_block * block_outputs / word_tokens;
}
int end_word(const kernels::Product& piece) {
  return (piece.first_block + piece.blocks) * block_outputs / word_tokens;
}
float* logits_of(const kernels::Product& piece, int row, int word) {
  return piece.to + row * piece.to_stride + word * word_tokens;
}

}  // namespace

bool Sifter::suits(const kernels::Kernels& kernels, const kernels::Matrix& head) {
  return kernels.int8_rate >= 4 * bytes_per_microsecond && head.groups <= kernels::max_split_groups;
}

bool Sifter::serves(std::span<const model::Row> rows) {
  return rows.size() <= max_rows && std::ranges::all_of(rows, [](const model::Row& row) {
           return row.want == model::Want::candidates && !row.wants_log_sum_exp;
         });
}

Sifter::Sifter(const kernels::Kernels& kernels, int vocabulary, int logit_rows, Arena& arena)
    : kernels_(kernels) {
  const int words = round_up(vocabulary, block_outputs) / word_tokens;
  for (Sieve& sieve : std::span(sieves_).first(std::min(logit_rows, max_rows))) {
    for (auto* set : {&sieve.allowed, &sieve.raised, &sieve.changed}) {
      *set = arena.take<std::uint32_t>(words, Use::scratch);
    }
    sieve.room = arena.take<float>(model::max_top, Use::scratch);
  }
}

void Sifter::Sieve::begin(const model::Row& row) {
  const model::Controls& controls = row.controls;
  for (const auto set : {allowed, raised, changed}) std::ranges::fill(set, 0);
  std::ranges::fill(allowed.first(row.tokens / word_tokens), ~0U);
  for (Token token = row.tokens - row.tokens % word_tokens; token < row.tokens; ++token)
    insert(allowed, token);
  for (std::size_t i = 0; !controls.mask.empty() && i < allowed.size(); ++i) {
    allowed[i] &= i < controls.mask.size() ? controls.mask[i] : 0;
  }

  const auto change = [&](Token token, bool may_rise) {
    insert(changed, token);
    if (may_rise) insert(raised, token);
  };
  for (const auto [token, bias] : controls.bias) change(token, bias > 0);
  for (const Token token : controls.excluded) change(token, false);
  if (controls.repetition_penalty != 1 || controls.no_repeat_ngram > 0) {
    for (const Token token : controls.seen) change(token, controls.repetition_penalty < 1);
  }
  best = room.first(row.top);
  std::ranges::fill(best, model::never);
  floor = model::never;
}

void Sifter::begin(std::span<const model::Row> rows) {
  next_column_ = 0;
  for (std::size_t row = 0; row < rows.size(); ++row) sieves_[row].begin(rows[row]);
}

void Sifter::run(const kernels::Matrix& head, const kernels::Inputs& inputs,
                 kernels::Product tile) {
  const int end = tile.first_block + tile.blocks;
  for (kernels::Product& piece = tile; piece.first_block < end; piece.first_block += piece.blocks) {
    // The floors rise fast at first, so the first pieces are short.
    const bool has_floor = sieves_[0].floor.load() > model::never;
    piece.blocks = std::min(end - piece.first_block, std::clamp(has_floor ? piece.first_block : 0,
                                                                least_blocks, most_blocks));
    if (!allows_any(piece)) {
      // These logits are never drawn, but they must pass the check for overflow.
      for (int row = 0; row < piece.rows; ++row) {
        std::fill_n(logits_of(piece, row, first_word(piece)), piece.blocks * block_outputs, 0.F);
      }
      continue;
    }
    if (const int left = whole_blocks_left_.load(); left > 0) {
      whole_blocks_left_ = left - piece.blocks;
      kernels_.multiply(head, inputs, piece);
    } else {
      sift(head, inputs, piece);
    }
    raise_floors(piece);
  }
}

bool Sifter::allows_any(const kernels::Product& piece) const {
  for (int row = 0; row < piece.rows; ++row) {
    for (int word = first_word(piece); word < end_word(piece); ++word) {
      if (sieves_[row].allowed[word] != 0) return true;
    }
  }
  return false;
}

void Sifter::sift(const kernels::Matrix& head, const kernels::Inputs& inputs,
                  const kernels::Product& piece) {
  kernels_.bound(head, inputs, piece);
  std::array<int, most_blocks * block_outputs / quarter_lanes> survivors{};
  int count = 0;
  for (int word = first_word(piece); word < end_word(piece); ++word) {
    std::uint32_t tokens = 0;
    for (int row = 0; row < piece.rows; ++row) {
      const Sieve& sieve = sieves_[row];
      tokens |= (kernels_.reaching(logits_of(piece, row, word), sieve.floor.load()) |
                 sieve.raised[word]) &
                sieve.allowed[word];
    }
    for (int first = 0; first < word_tokens; first += quarter_lanes) {
      survivors[count] = word * word_tokens + first;
      count += int((tokens >> first) % (1U << quarter_lanes) != 0);
    }
  }

  // Picking the survivors out costs more than it saves when they are most of the tokens.
  const bool gains = 4 * count * quarter_lanes <= 3 * piece.blocks * block_outputs;
  if (gains) {
    kernels_.multiply_quarters(head, inputs, piece, survivors.data(), count);
  } else {
    kernels_.multiply(head, inputs, piece);
  }
  const int pause = gains ? 0 : std::clamp(2 * pause_.load(), least_blocks, longest_pause);
  pause_ = pause;
  whole_blocks_left_ = pause;
}

/// For those of 32 logits that have a bit in `tokens`.
void Sifter::Sieve::raise_floor(const float* logits, std::uint32_t tokens) {
  for (; tokens != 0; tokens &= tokens - 1) {
    const float logit = logits[std::countr_zero(tokens)];
    if (!(logit > best.front())) continue;
    std::ranges::pop_heap(best, std::greater{});
    best.back() = logit;
    std::ranges::push_heap(best, std::greater{});
  }
}

void Sifter::raise_floors(const kernels::Product& piece) {
  // The system may have paused the thread that holds the heaps, so the wait is short. Giving up is
  // safe: a lower floor only lets more tokens survive.
  for (int tries = 0; heaps_in_use_.exchange(true); ++tries) {
    if (tries == 200) return;
    spin_once();
  }
  for (int row = 0; row < piece.rows; ++row) {
    Sieve& sieve = sieves_[row];
    for (int word = first_word(piece); word < end_word(piece); ++word) {
      const float* logits = logits_of(piece, row, word);
      sieve.raise_floor(logits, kernels_.reaching(logits, sieve.best.front()) &
                                    sieve.allowed[word] & ~sieve.changed[word]);
    }
    sieve.floor = sieve.best.front();
  }
  heaps_in_use_ = false;
}

}  // namespace gpt2::cpu
