#include "engine/scheduler.hpp"

#include <algorithm>
#include <utility>

namespace gpt2::engine {
namespace {

using model::page_positions;
using model::Want;

/// Prompt rows in a batch while others are generating. More would make their text stutter.
constexpr int rows_beside_generation = 48;

}  // namespace

PageTokens Scheduler::Sequence::page_tokens(int index) const {
  return tokens.subspan(std::size_t(index) * page_positions).first<page_positions>();
}

Scheduler::Scheduler(const model::Capacity& capacity, Arena& arena)
    : context_(capacity.context),
      logit_rows_(capacity.logit_rows),
      pool_(capacity.pages, arena),
      firm_holders_(arena.make<int>(capacity.pages, Use::other)),
      sequences_(arena.make<Sequence>(capacity.sequences, Use::other)),
      order_(arena.make<Slot>(capacity.sequences, Use::other)),
      rows_(arena.make<model::Row>(capacity.rows, Use::other)),
      owners_(arena.make<Slot>(capacity.rows, Use::other)) {
  for (Slot slot = 0; slot < capacity.sequences; ++slot) {
    const auto tokens = arena.make<Token>(context_, Use::other);
    const auto pages = arena.make<Page>(divide_up(context_, page_positions), Use::other);
    if (!sequences_.empty()) sequences_[slot] = {.tokens = tokens, .pages = pages, .window = {}};
  }
}

Slot Scheduler::add(const Text& text) {
  const auto free = std::ranges::find(sequences_, State::free, &Sequence::state);
  const Window window{context_, text.keep};
  const auto dropped = static_cast<std::size_t>(window.dropped(std::ssize(text.tokens)));
  const std::size_t kept = dropped > 0 ? text.keep : 0;
  std::ranges::copy(text.tokens.first(kept), free->tokens.begin());
  std::ranges::copy(text.tokens.subspan(kept + dropped), free->tokens.subspan(kept).begin());

  const int length = static_cast<int>(text.tokens.size() - dropped);
  *free = {.state = State::waiting,
           .tokens = free->tokens,
           .pages = free->pages,
           .window = window,
           .targets = text.targets,
           .length = length,
           .first_wanted = length - text.wanted_rows,
           .growth = text.growth,
           .top = text.top};
  return order_[count_++] = static_cast<Slot>(free - sequences_.begin());
}

void Scheduler::append(Slot slot, Token token) {
  Sequence& sequence = sequences_[slot];
  const bool moves = sequence.length == context_;
  if (moves) {
    const auto movable = sequence.tokens.subspan(sequence.window.keep);
    std::ranges::copy(movable.subspan(sequence.window.stride()), movable.begin());
    sequence.length -= sequence.window.stride();
  }
  sequence.first_wanted = sequence.length;
  sequence.tokens[sequence.length++] = token;
  --sequence.growth;
  if (moves) {
    release_pages(sequence);
    place(sequence);  // Within the reservation that it has just given up.
  }
}

void Scheduler::remove(Slot slot) {
  Sequence& sequence = sequences_[slot];
  sequence.state = sequence.planned > 0 ? State::leaving : State::free;
  if (sequence.state == State::leaving) return;
  release_pages(sequence);
  const auto order = order_.first(count_--);
  std::shift_left(std::ranges::find(order, slot), order.end(), 1);
}

std::span<const Token> Scheduler::tokens_in_view(Slot slot) const {
  return sequences_[slot].tokens.first(sequences_[slot].length);
}

std::span<const model::Row> Scheduler::plan() {
  place_waiting();
  row_count_ = 0;
  logit_row_count_ = 0;
  int row_limit = static_cast<int>(rows_.size());
  for (const Slot slot : by_arrival()) {
    if (sequences_[slot].pending() == 1) add_rows(slot, row_limit);
  }
  if (row_count_ > 0) row_limit = std::min(row_limit, row_count_ + rows_beside_generation);

  // Short prompts need not wait for a long one, but they leave it half of the room.
  const int short_limit = (row_count_ + row_limit) / 2;
  for (const Slot slot : by_arrival()) {
    if (row_count_ + sequences_[slot].pending() <= short_limit) add_rows(slot, short_limit);
  }
  for (const Slot slot : by_arrival()) add_rows(slot, row_limit);
  return rows_.first(row_count_);
}

void Scheduler::add_rows(Slot slot, int row_limit) {
  Sequence& sequence = sequences_[slot];
  while (sequence.state == State::running && sequence.pending() > 0 && row_count_ < row_limit) {
    const int position = sequence.computed + sequence.planned;
    const int wanted = position - sequence.first_wanted;
    Want want = sequence.targets.empty() ? Want::logits : Want::score;
    if (wanted < 0) want = Want::nothing;
    if (want == Want::logits && logit_row_count_++ >= logit_rows_) return;
    owners_[row_count_] = slot;
    rows_[row_count_++] = {.token = sequence.tokens[position],
                           .position = position,
                           .pages = sequence.pages.data(),
                           .want = want,
                           .target = want == Want::score ? sequence.targets[wanted] : 0,
                           .top = sequence.top};
    ++sequence.planned;
  }
}

bool Scheduler::is_wasted(const Text& next) const {
  const auto dropped = Window{context_, next.keep}.dropped(std::ssize(next.tokens));
  const auto starts_like = [&](const Sequence& sequence) {
    const int next_full = (sequence.computed / page_positions + 1) * page_positions;
    if (next_full > sequence.length || next_full + dropped > std::ssize(next.tokens)) return false;
    for (int i = 0; i < next_full; ++i) {
      if (sequence.tokens[i] != next.tokens[i < next.keep ? i : i + dropped]) return false;
    }
    return true;
  };
  return std::ranges::none_of(by_arrival(), [&](Slot slot) {
    const Sequence& sequence = sequences_[slot];
    return sequence.planned > 0 && (sequence.state != State::leaving || starts_like(sequence));
  });
}

void Scheduler::abandon() {
  for (Sequence& sequence : sequences_) sequence.planned = 0;
}

void Scheduler::complete() {
  for (Slot slot = 0; slot < std::ssize(sequences_); ++slot) {
    Sequence& sequence = sequences_[slot];
    int index = sequence.computed / page_positions;
    sequence.computed += std::exchange(sequence.planned, 0);
    for (; index < sequence.computed / page_positions; ++index) {
      count_reservation(sequence, -1);
      sequence.pages[index] = pool_.publish(sequence.pages[index], sequence.page_before(index),
                                            sequence.page_tokens(index));
      count_reservation(sequence, +1);
    }
    if (sequence.state == State::leaving) remove(slot);
  }
}

void Scheduler::place_waiting() {
  for (const Slot slot : by_arrival()) {
    Sequence& sequence = sequences_[slot];
    if (sequence.state != State::waiting || start_is_being_computed(sequence)) continue;
    // If later texts took the pages as they came free, a large one might never start.
    if (!place(sequence)) return;
    sequence.reused = sequence.computed;
  }
}

/// Samples of one prompt let the first compute it, and then share its pages.
bool Scheduler::start_is_being_computed(const Sequence& sequence) const {
  return std::ranges::any_of(by_arrival(), [&](Slot slot) {
    const Sequence& other = sequences_[slot];
    const int next_full = (other.computed / page_positions + 1) * page_positions;
    return other.state == State::running &&
           next_full <= std::min(other.first_wanted, sequence.first_wanted) &&
           std::ranges::equal(other.tokens.first(next_full), sequence.tokens.first(next_full));
  });
}

bool Scheduler::place(Sequence& sequence) {
  int& held = sequence.held_pages;
  while (held < sequence.first_wanted / page_positions) {
    const Page page = pool_.share(sequence.page_before(held), sequence.page_tokens(held));
    if (page == PagePool::none) break;
    sequence.pages[held++] = page;
  }
  const int room = context_ - sequence.length;
  const int needed = divide_up(sequence.length + std::min(sequence.growth, room), page_positions);
  sequence.firm_pages = sequence.growth > room ? sequence.window.keep / page_positions : needed;
  count_reservation(sequence, +1);
  if (reserved_ + needed - held > std::ssize(firm_holders_)) {
    release_pages(sequence);
    return false;
  }

  count_reservation(sequence, -1);
  sequence.computed = held * page_positions;
  while (held < needed) sequence.pages[held++] = pool_.take();
  count_reservation(sequence, +1);
  sequence.state = State::running;
  return true;
}

void Scheduler::release_pages(Sequence& sequence) {
  count_reservation(sequence, -1);
  pool_.release(sequence.pages.first(std::exchange(sequence.held_pages, 0)));
  sequence.computed = 0;
}

void Scheduler::count_reservation(const Sequence& sequence, int change) {
  const int firm = std::min(sequence.firm_pages, sequence.held_pages);
  reserved_ += change * (sequence.held_pages - firm);
  for (const Page page : sequence.pages.first(firm)) {
    int& holders = firm_holders_[page];
    reserved_ += int(holders + change > 0) - int(holders > 0);
    holders += change;
  }
}

}  // namespace gpt2::engine
