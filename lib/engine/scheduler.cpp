#include "engine/scheduler.hpp"

#include <utility>

namespace gpt2::engine {
namespace {

using model::page_positions;
using model::Want;

/// More prefill rows in a batch would make the text of those who are decoding stutter.
constexpr int most_prefill_rows_beside_decode = 48;
/// A run of forced tokens up to this long goes through in one pass, as a single token would.
constexpr int most_decode_rows = 32;

}  // namespace

bool Scheduler::Sequence::is_decoding() const {
  return pending() > 0 && pending() <= (has_grown ? most_decode_rows : 1);
}

PageTokens Scheduler::Sequence::page_tokens(int index) const {
  return tokens.subspan(std::size_t(index) * page_positions).first<page_positions>();
}

Scheduler::Scheduler(const model::Capacity& capacity, const model::Tuning& tuning, Arena& arena)
    : context_(capacity.context),
      logit_rows_(capacity.logit_rows),
      most_rows_with_drafts_(std::min(capacity.logit_rows, tuning.most_rows_with_drafts)),
      prefill_rows_beside_decode_(tuning.prefill_rows_beside_decode),
      pool_(capacity.pages, arena),
      firm_holders_(arena.make<int>(capacity.pages, Use::other)),
      sequences_(arena.make<Sequence>(capacity.sequences, Use::other)),
      arrivals_(arena.make<Arrival>(capacity.sequences, Use::other)),
      order_(arena.make<SequenceId>(capacity.sequences, Use::other)),
      rows_(arena.make<model::Row>(capacity.rows, Use::other)),
      owners_(arena.make<SequenceId>(capacity.rows, Use::other)) {
  for (SequenceId id = 0; id < capacity.sequences; ++id) {
    const auto tokens = arena.make<Token>(context_, Use::other);
    const auto pages = arena.make<Page>(divide_up(context_, page_positions), Use::other);
    if (!sequences_.empty()) sequences_[id] = {.tokens = tokens, .pages = pages, .window = {}};
  }
}

void Scheduler::start(Sequence& sequence, const Prompt& prompt) const {
  std::ranges::copy(prompt.tokens, sequence.tokens.begin());
  const int length = static_cast<int>(prompt.tokens.size());
  sequence = {.state = State::waiting,
              .tokens = sequence.tokens,
              .pages = sequence.pages,
              .window = {context_, prompt.keep},
              .targets = prompt.targets,
              .priority = prompt.priority,
              .length = length,
              .first_wanted = length - prompt.wanted_rows,
              .growth = prompt.growth,
              .want = prompt.want,
              .is_cacheable = prompt.is_cacheable};
}

SequenceId Scheduler::add(const Prompt& prompt, Arrival arrival) {
  const auto free = std::ranges::find(sequences_, State::free, &Sequence::state);
  const auto id = static_cast<SequenceId>(free - sequences_.begin());
  start(*free, prompt);
  arrivals_[id] = arrival;
  const auto goes_later = [&](SequenceId other) {
    return std::pair(prompt.priority, arrivals_[other]) >
           std::pair(sequences_[other].priority, arrival);
  };
  int place = count_++;
  for (; place > 0 && goes_later(order_[place - 1]); --place) order_[place] = order_[place - 1];
  return order_[place] = id;
}

void Scheduler::remove(SequenceId id) {
  Sequence& sequence = sequences_[id];
  sequence.state = sequence.planned > 0 ? State::leaving : State::free;
  if (sequence.state == State::leaving) return;
  cache_pages(sequence, sequence.length);
  release_pages(sequence);
  const auto order = order_.first(count_--);
  std::shift_left(std::ranges::find(order, id), order.end(), 1);
}

void Scheduler::append(SequenceId id, Token token) {
  Sequence& sequence = sequences_[id];
  cache_pages(sequence, sequence.length);
  const bool was_drafted = sequence.drafts > 0 && sequence.tokens[sequence.length] == token;
  sequence.drafts = was_drafted ? sequence.drafts - 1 : 0;
  sequence.computed += int(was_drafted);

  const bool moves = sequence.length == context_;
  if (moves) {
    const auto movable = sequence.tokens.subspan(sequence.window.keep);
    std::ranges::copy(movable.subspan(sequence.window.stride()), movable.begin());
    sequence.length -= sequence.window.stride();
  }
  sequence.first_wanted = sequence.length;
  sequence.tokens[sequence.length++] = token;
  sequence.has_grown = true;
  --sequence.growth;
  if (moves && sequence.state == State::running) {
    release_pages(sequence);
    place(sequence);  // Within the reservation that it has just given up.
  }
}

void Scheduler::repeat_last_row(SequenceId id) {
  --sequences_[id].computed;
  sequences_[id].drafts = 0;
}

void Scheduler::suspend(SequenceId id) {
  Sequence& sequence = sequences_[id];
  cache_pages(sequence, sequence.length);
  release_pages(sequence);
  sequence.state = State::suspended;
}

void Scheduler::restart(SequenceId id, const Prompt& prompt) {
  suspend(id);
  start(sequences_[id], prompt);
}

void Scheduler::try_continuation(SequenceId id, int length, std::span<const Token> continuation) {
  Sequence& sequence = sequences_[id];
  cache_pages(sequence, length);
  // The last token is only a target, and the first was scored by the row before it.
  sequence.trial_tokens = static_cast<int>(continuation.size()) - 1;
  std::ranges::copy(continuation.first(sequence.trial_tokens),
                    sequence.tokens.subspan(length).begin());
  sequence.targets = continuation.subspan(1);
  sequence.computed = sequence.first_wanted = length;
  sequence.length = length + sequence.trial_tokens;
}

void Scheduler::place_waiting() {
  for (const SequenceId id : in_order()) {
    Sequence& sequence = sequences_[id];
    if (sequence.state != State::waiting || start_is_being_computed(sequence)) continue;
    while (!place(sequence)) {
      // If later sequences took the pages as they came free, a large one might never start.
      if (!evict_below(sequence.priority)) return;
    }
    sequence.reused = sequence.computed;
  }
}

/// Takes the pages of the last running sequence of lower priority, if there is one. That sequence
/// waits for pages again, and then computes again what the prefix cache has lost.
bool Scheduler::evict_below(int priority) {
  for (int last = count_ - 1; sequences_[order_[last]].priority < priority; --last) {
    Sequence& sequence = sequences_[order_[last]];
    if (sequence.state != State::running) continue;
    // Results that it has already given are not wanted again.
    const int given = std::max(sequence.computed - sequence.first_wanted, 0);
    sequence.first_wanted += given;
    if (!sequence.targets.empty()) sequence.targets = sequence.targets.subspan(given);
    suspend(order_[last]);
    sequence.state = State::waiting;
    return true;
  }
  return false;
}

int Scheduler::spare_rows() const {
  int spare = most_rows_with_drafts_;
  for (const SequenceId id : in_order()) {
    if (sequences_[id].pending() > 1) return 0;
    // A waiting sequence may get its pages before the batch begins.
    spare -= int(sequences_[id].state != State::suspended);
  }
  return spare;
}

std::span<Token> Scheduler::room_for_drafts(SequenceId id, int most) {
  const Sequence& sequence = sequences_[id];
  if (sequence.pending() != 1) most = 0;
  return sequence.tokens.first(
      std::min(context_, sequence.length + std::min(most, sequence.growth)));
}

std::span<model::Row> Scheduler::plan() {
  place_waiting();
  row_count_ = 0;
  logit_row_count_ = 0;
  // Each decoding sequence is sure of one row.
  int decoding = static_cast<int>(std::ranges::count_if(sequences_, &Sequence::is_decoding));
  for (const SequenceId id : in_order()) {
    if (sequences_[id].is_decoding()) add_rows(id, int(rows_.size()) - --decoding);
  }
  plan_prefill();
  return rows_.first(row_count_);
}

/// Only the prompts of the highest priority are read, and only as fast as those who decode allow.
void Scheduler::plan_prefill() {
  const auto has_prompt = [&](SequenceId id) {
    return sequences_[id].pending() > 0 && sequences_[id].planned == 0;
  };
  const auto first = std::ranges::find_if(in_order(), has_prompt);
  if (first == in_order().end()) return;
  const int priority = sequences_[*first].priority;
  const std::span prompts(first, std::find_if(first, in_order().end(), [&](SequenceId id) {
                            return sequences_[id].priority < priority;
                          }));

  int row_limit = static_cast<int>(rows_.size());
  if (row_count_ > 0) {
    const int decode_priority = sequences_[owners_[0]].priority;
    const int most = std::max(most_prefill_rows_beside_decode, prefill_rows_beside_decode_);
    const int shares =
        priority < decode_priority ? 1 : int(std::ranges::count_if(prompts, has_prompt));
    const int rows = shares * prefill_rows_beside_decode_ + 2 * (row_count_ - 1);
    row_limit = std::min(row_limit,
                         row_count_ + (priority > decode_priority ? most : std::min(rows, most)));
  }

  // Short prompts need not wait for a long one, but they leave it half of the room.
  const int short_limit = (row_count_ + row_limit) / 2;
  for (const SequenceId id : prompts) {
    if (has_prompt(id) && row_count_ + sequences_[id].pending() <= short_limit)
      add_rows(id, short_limit);
  }
  for (const SequenceId id : prompts) {
    if (has_prompt(id)) add_rows(id, row_limit);
  }
}

void Scheduler::add_rows(SequenceId id, int row_limit) {
  Sequence& sequence = sequences_[id];
  const int end = sequence.length + std::exchange(sequence.drafts, 0);
  for (int position = sequence.computed; position < end && row_count_ < row_limit; ++position) {
    const int wanted = position - sequence.first_wanted;
    Want want = sequence.targets.empty() ? sequence.want : Want::score;
    if (wanted < 0) want = Want::nothing;
    if (want == Want::logits && logit_row_count_++ >= logit_rows_) return;
    owners_[row_count_] = id;
    rows_[row_count_++] = {.token = sequence.tokens[position],
                           .position = position,
                           .pages = sequence.pages.data(),
                           .want = want,
                           .target = want == Want::score ? sequence.targets[wanted] : 0};
    ++(position < sequence.length ? sequence.planned : sequence.drafts);
  }
}

bool Scheduler::is_in_the_way_of(const Prompt& next) const {
  const auto starts_like_next = [&](const Sequence& sequence) {
    const int next_full = (sequence.computed / page_positions + 1) * page_positions;
    return next_full <= std::min(sequence.length, int(next.tokens.size())) &&
           std::ranges::equal(sequence.tokens.first(next_full), next.tokens.first(next_full));
  };
  return std::ranges::none_of(sequences_, [&](const Sequence& sequence) {
    const bool must_go_on = sequence.state != State::leaving && sequence.priority >= next.priority;
    return sequence.planned > 0 && (must_go_on || starts_like_next(sequence));
  });
}

void Scheduler::abandon() {
  for (Sequence& sequence : sequences_) sequence.planned = sequence.drafts = 0;
}

void Scheduler::complete() {
  for (SequenceId id = 0; id < std::ssize(sequences_); ++id) {
    Sequence& sequence = sequences_[id];
    sequence.computed += std::exchange(sequence.planned, 0);
    // The last row may be computed again, and a page that others share must not be written to.
    cache_pages(sequence, sequence.length - 1);
    if (sequence.state == State::leaving) remove(id);
  }
}

bool Scheduler::is_last(int row) const {
  const Sequence& sequence = sequences_[owners_[row]];
  return sequence.computed == sequence.length && rows_[row].position + 1 == sequence.length;
}

bool Scheduler::can_grow_in_place(SequenceId id) const {
  const Sequence& sequence = sequences_[id];
  return sequence.growth > 0 &&
         sequence.length < std::min(context_, sequence.held_pages * page_positions);
}

std::span<const Token> Scheduler::text_of(int row) const {
  return sequences_[owners_[row]].tokens.first(rows_[row].position + 1);
}

std::span<const Token> Scheduler::tokens_in_view(SequenceId id) const {
  return sequences_[id].tokens.first(sequences_[id].length);
}

/// Samples of one prompt let the first compute it, and then share its pages.
bool Scheduler::start_is_being_computed(const Sequence& sequence) const {
  return std::ranges::any_of(in_order(), [&](SequenceId id) {
    const Sequence& other = sequences_[id];
    const int next_full = (other.computed / page_positions + 1) * page_positions;
    return other.state == State::running && other.priority >= sequence.priority &&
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
  sequence.cached_pages = held;
  sequence.computed = held * page_positions;
  while (held < needed) sequence.pages[held++] = pool_.take();
  count_reservation(sequence, +1);
  sequence.state = State::running;
  return true;
}

/// Offers the full pages among the first `tokens` to the prefix cache.
void Scheduler::cache_pages(Sequence& sequence, int tokens) {
  if (!sequence.is_cacheable) return;
  tokens = std::min({tokens, sequence.computed, sequence.length - sequence.trial_tokens});
  for (int& index = sequence.cached_pages; index < tokens / page_positions; ++index) {
    count_reservation(sequence, -1);
    sequence.pages[index] = pool_.publish(sequence.pages[index], sequence.page_before(index),
                                          sequence.page_tokens(index));
    count_reservation(sequence, +1);
  }
}

void Scheduler::release_pages(Sequence& sequence) {
  count_reservation(sequence, -1);
  pool_.release(sequence.pages.first(std::exchange(sequence.held_pages, 0)));
  sequence.computed = sequence.cached_pages = sequence.drafts = 0;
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
