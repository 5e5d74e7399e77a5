#include "text/merges.hpp"

#include <algorithm>
#include <functional>

#include "base/failure.hpp"
#include "text/codec.hpp"

namespace gpt2::text {
namespace {

constexpr std::uint64_t no_merge = ~std::uint64_t{0};
constexpr int position_bits = 64 - token_bits;

constexpr std::uint64_t low_bits(std::uint64_t value, int count) {
  return value & ((std::uint64_t{1} << count) - 1);
}

std::size_t merge_slots(std::size_t capacity) { return 2 * capacity + 1; }

std::uint64_t pair_of(Token left, Token right) {
  return static_cast<std::uint64_t>(left) << token_bits | static_cast<std::uint64_t>(right);
}

}  // namespace

std::uint64_t Merges::memory_bytes(std::size_t capacity) {
  return capacity * sizeof(Token) + merge_slots(capacity) * sizeof(std::uint64_t);
}

Merges::Merges(std::size_t capacity)
    : capacity_(capacity), slots_(merge_slots(capacity), no_merge) {
  results_.reserve(capacity);
}

void Merges::add(Token left, Token right, Token result, std::string_view file) {
  if (results_.size() == capacity_) {
    fail(ErrorCode::bad_model, "{} holds more merges than the limit of {} for a file of its size",
         file, capacity_);
  }
  const std::uint64_t pair = pair_of(left, right);
  slots_[slot_of(pair)] = pair << token_bits | results_.size();
  results_.push_back(result);
}

Merges::Rank Merges::rank(Token left, Token right) const noexcept {
  const std::uint64_t slot = slots_[slot_of(pair_of(left, right))];
  return slot == no_merge ? none : static_cast<Rank>(low_bits(slot, token_bits));
}

std::vector<Merges::Merge> Merges::list() const {
  std::vector<Merge> merges(results_.size(), {-1, -1, -1});
  for (const std::uint64_t slot : slots_) {
    if (slot == no_merge) continue;
    const auto part = [&](int index) { return low_bits(slot >> index * token_bits, token_bits); };
    merges[part(0)] = {Token(part(2)), Token(part(1)), results_[part(0)]};
  }
  std::erase_if(merges, [](const Merge& merge) { return merge.result < 0; });
  return merges;
}

std::size_t Merges::slot_of(std::uint64_t pair) const noexcept {
  // Fibonacci hashing, scaled to the table by a product: a division would cost more than the rest.
  const std::uint64_t hash = pair * 0x9E3779B97F4A7C15 >> 32;
  auto slot = static_cast<std::size_t>(hash * slots_.size() >> 32);
  while (slots_[slot] != no_merge && slots_[slot] >> token_bits != pair) {
    if (++slot == slots_.size()) slot = 0;
  }
  return slot;
}

// A list of tokens is BPE's result if and only if each neighbouring pair is BPE's result for its
// own text. So two windows that agree on the token where they meet give the whole word's tokens.
void Merger::flush(std::size_t end) {
  merge();
  const bool agree = expected_end_ == 0 || links_[0].next == expected_end_;
  std::size_t done = 0;
  for (; done < end && links_[done].next <= end; done = links_[done].next) {
    tokens_.push_back(links_[done].token);
  }
  if (!agree || (done == 0 && end > 0)) {
    fail(ErrorCode::invalid_input,
         "the text has a word in which this vocabulary's merges depend on bytes more than the "
         "limit of {} "
         "apart; break that word with a space",
         overlap);
  }
  expected_end_ = done < word_.size() ? links_[done].next - done : 0;
  word_.erase(word_.begin(), word_.begin() + static_cast<std::ptrdiff_t>(done));
}

void Merger::merge() {
  links_.resize(word_.size());
  queue_.clear();
  for (std::uint32_t i = 0; i < word_.size(); ++i) {
    links_[i] = {.token = word_[i], .previous = i - 1, .next = i + 1, .rank = Merges::none};
    if (i > 0) rank_pair(i - 1);
  }

  while (!queue_.empty()) {
    std::pop_heap(queue_.begin(), queue_.end(), std::greater{});
    const auto rank = static_cast<Merges::Rank>(queue_.back() >> position_bits);
    const auto position = static_cast<std::uint32_t>(low_bits(queue_.back(), position_bits));
    queue_.pop_back();
    Link& left = links_[position];
    if (left.rank != rank) continue;

    Link& right = links_[left.next];
    right.rank = Merges::none;
    left.next = right.next;
    if (left.next < links_.size()) links_[left.next].previous = position;
    left.token = merges_.results()[rank];
    rank_pair(position);
    if (position > 0) rank_pair(left.previous);
  }
}

void Merger::rank_pair(std::size_t position) {
  Link& link = links_[position];
  link.rank =
      link.next < links_.size() ? merges_.rank(link.token, links_[link.next].token) : Merges::none;
  if (link.rank == Merges::none) return;
  queue_.push_back(std::uint64_t{link.rank} << position_bits | position);
  std::push_heap(queue_.begin(), queue_.end(), std::greater{});
}

}  // namespace gpt2::text
