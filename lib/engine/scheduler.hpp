// Turns the sequences in flight into batches of rows. It sees tokens and pages, and no tensor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "base/arena.hpp"
#include "base/units.hpp"
#include "engine/page_pool.hpp"
#include "model/backend.hpp"

namespace gpt2::engine {

/// Which tokens of a long text stay in view: the first `keep`, and the newest.
///
/// GPT-2's positions are absolute, so a window that moves must be computed again. It therefore
/// moves seldom and far. Where it stands depends only on the text's length, so a prompt is cut
/// where the same text would have been if it had been generated.
struct Window {
  int context = 0;
  int keep = 0;  ///< Below `context`.

  int stride() const { return std::max(1, (context - keep) / 2); }

  /// How many tokens after the first `keep` are out of view in a text of this length.
  std::int64_t dropped(std::int64_t length) const {
    return length <= context ? 0 : round_up<std::int64_t>(length - context, stride());
  }
};

/// From 0 to `Capacity::sequences`. It is used again once its sequence is gone.
using SequenceId = int;

/// What a sequence starts from.
struct Prompt {
  std::span<const Token> tokens;  ///< At most a context.
  int wanted_rows = 1;            ///< Counted from the end. The rows before them want nothing.
  /// A token to score for each wanted row, valid while the sequence is in flight.
  std::span<const Token> targets = {};
  int growth = 0;  ///< Most tokens that will be appended.
  int keep = 0;
  int priority = 0;
  model::Want want = model::Want::logits;  ///< Of the wanted rows, if there are no targets.
  bool is_cacheable =
      true;  ///< False if its rows may skip layers, and so leave their pages partly empty.
};

class Scheduler {
 public:
  Scheduler(const model::Capacity& capacity, const model::Tuning& tuning, Arena& arena);

  bool has_room() const { return count_ < std::ssize(sequences_); }
  /// A request's id, and the sequence's number in it.
  using Arrival = std::pair<RequestId, int>;
  /// The sequence waits for its pages. They are then reserved for all its windows, and only a
  /// sequence of higher priority can take them away.
  SequenceId add(const Prompt& prompt, Arrival arrival);
  /// At any time. Its rows in the running batch still finish, and their pages can be reused.
  void remove(SequenceId id);
  /// By priority, and then by arrival.
  std::span<const SequenceId> in_order() const { return order_.first(count_); }

  // Between batches.
  /// Adds a token. If it is the next draft, its row is already computed.
  void append(SequenceId id, Token token);
  /// Has the last row computed again.
  void repeat_last_row(SequenceId id);
  /// Gives up its pages, and gets no rows until it is restarted.
  void suspend(SequenceId id);
  /// Starts again from a prompt, and waits for pages again.
  void restart(SequenceId id, const Prompt& prompt);
  /// Scores a continuation of the first `length` tokens, in place of whatever followed them. The
  /// sequence's growth must cover all of it but its last token. It never reaches the prefix cache.
  void try_continuation(SequenceId id, int length, std::span<const Token> continuation);

  /// Rows that the next batch has free for drafts. None while a prompt is being read.
  int spare_rows() const;
  /// The tokens in view, and room after them for up to `most` drafts.
  std::span<Token> room_for_drafts(SequenceId id, int most);
  /// Has so many drafts computed with the next row. None is cached before it is appended.
  /// After a batch, 0 rejects those that are left.
  void propose(SequenceId id, int drafts) { sequences_[id].drafts = drafts; }

  /// The next batch, empty if there is nothing to do. It holds until the next `plan`.
  /// First, waiting sequences get their pages, from those of lower priority if need be.
  std::span<model::Row> plan();
  /// Whether the running batch is of no use to `next`, and only for sequences that were removed or
  /// have a lower priority.
  bool is_in_the_way_of(const Prompt& next) const;
  /// The batch will not be computed after all. `complete` must still follow.
  void abandon();
  /// The batch has ended.
  void complete();
  SequenceId owner(int row) const { return owners_[row]; }
  /// Whether the row is its sequence's last. A draft's row is so only once the draft is appended.
  bool is_last(int row) const;
  /// Whether the sequence has a page for one more token, and its window need not move for it.
  bool can_grow_in_place(SequenceId id) const;
  /// The row's text, up to and with its token.
  std::span<const Token> text_of(int row) const;

  std::span<const Token> tokens_in_view(SequenceId id) const;
  /// Tokens of the prompt that were found in the prefix cache.
  int reused(SequenceId id) const { return sequences_[id].reused; }
  int unheld_pages() const { return pool_.unheld(); }

 private:
  enum class State { free, waiting, running, suspended, leaving };

  struct Sequence {
    State state = State::free;
    std::span<Token> tokens;
    std::span<Page> pages;
    Window window;
    std::span<const Token> targets = {};
    int priority = 0;
    int length = 0;  ///< Of the tokens in view.
    int first_wanted = 0;
    int growth = 0;
    model::Want want = model::Want::logits;
    bool is_cacheable = true;
    bool has_grown = false;
    int trial_tokens = 0;  ///< At the end, from `try_continuation`.
    int drafts = 0;        ///< After the end.

    int held_pages = 0;
    /// The first so many stay until the sequence ends. A window move drops the rest.
    int firm_pages = 0;
    int cached_pages = 0;  ///< The first so many are in the prefix cache.
    int computed = 0;
    int planned = 0;  ///< Rows in the running batch, drafts aside.
    int reused = 0;

    int pending() const { return state == State::running ? length - computed - planned : 0; }
    bool is_decoding() const;
    Page page_before(int index) const { return index == 0 ? PagePool::none : pages[index - 1]; }
    PageTokens page_tokens(int index) const;
  };

  void start(Sequence& sequence, const Prompt& prompt) const;
  bool start_is_being_computed(const Sequence& sequence) const;
  void place_waiting();
  bool place(Sequence& sequence);
  bool evict_below(int priority);
  void cache_pages(Sequence& sequence, int tokens);
  void release_pages(Sequence& sequence);
  void count_reservation(const Sequence& sequence, int change);
  void plan_prefill();
  void add_rows(SequenceId id, int row_limit);

  int context_;
  int logit_rows_;
  int most_rows_with_drafts_;
  int prefill_rows_beside_decode_;
  PagePool pool_;
  /// Pages that the running sequences can come to need together. A firm page counts once, however
  /// many share it. Any other counts for each holder, since each will need its own after a move.
  int reserved_ = 0;
  std::span<int> firm_holders_;  ///< By page.
  std::span<Sequence> sequences_;
  std::span<Arrival> arrivals_;  ///< By sequence.
  std::span<SequenceId> order_;
  int count_ = 0;

  std::span<model::Row> rows_;
  std::span<SequenceId> owners_;
  int row_count_ = 0;
  int logit_row_count_ = 0;
};

}  // namespace gpt2::engine
