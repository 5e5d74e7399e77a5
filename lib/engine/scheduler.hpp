// Turns the texts in flight into batches of rows. It sees tokens and pages, and no tensor.
#pragma once

#include <cstdint>
#include <span>

#include "base/arena.hpp"
#include "engine/page_pool.hpp"
#include "engine/window.hpp"
#include "model/backend.hpp"

namespace gpt2::engine {

/// A text's place among those in flight: from 0 to `Capacity::sequences`.
using Slot = int;

/// What to compute.
struct Text {
  std::span<const Token> tokens;
  int wanted_rows = 1;  ///< Counted from the end. The rows before them want nothing.
  /// A token to score for each wanted row, valid while the text is in flight. Without any, the
  /// rows want logits.
  std::span<const Token> targets = {};
  int growth = 0;  ///< Most tokens that will be appended.
  int keep = 0;
  int top = 0;  ///< As in a row.
};

class Scheduler {
 public:
  Scheduler(const model::Capacity& capacity, Arena& arena);

  bool has_room() const { return count_ < std::ssize(sequences_); }
  /// The text waits for its pages, in order of arrival. They are then reserved for all its
  /// windows, so it neither fails nor waits halfway.
  Slot add(const Text& text);
  /// After its last row was computed.
  void append(Slot slot, Token token);
  /// At any time. Its rows in the running batch still finish, and their pages can be reused.
  void remove(Slot slot);

  /// The next batch, empty if there is nothing to do. It holds until the next `plan`.
  std::span<const model::Row> plan();
  /// Whether the running batch is only for texts that were removed, and of no use to `next`.
  bool is_wasted(const Text& next) const;
  /// The batch will not be computed after all. `complete` must still follow.
  void abandon();
  /// The batch has ended.
  void complete();
  Slot owner(int row) const { return owners_[row]; }

  std::span<const Token> tokens_in_view(Slot slot) const;
  /// Tokens of the text as it was added that were found in the cache.
  int reused(Slot slot) const { return sequences_[slot].reused; }
  int unheld_pages() const { return pool_.unheld(); }

 private:
  enum class State { free, waiting, running, leaving };

  struct Sequence {
    State state = State::free;
    std::span<Token> tokens;
    std::span<Page> pages;
    Window window;
    std::span<const Token> targets = {};
    int length = 0;  ///< Of the tokens in view.
    int first_wanted = 0;
    int growth = 0;
    int top = 0;
    int held_pages = 0;
    /// The first so many stay until the text ends. A window move drops the rest.
    int firm_pages = 0;
    int computed = 0;
    int planned = 0;  ///< Rows in the running batch.
    int reused = 0;

    int pending() const { return length - computed - planned; }
    Page page_before(int index) const { return index == 0 ? PagePool::none : pages[index - 1]; }
    PageTokens page_tokens(int index) const;
  };

  std::span<const Slot> by_arrival() const { return order_.first(count_); }
  void place_waiting();
  bool start_is_being_computed(const Sequence& sequence) const;
  bool place(Sequence& sequence);
  void release_pages(Sequence& sequence);
  void count_reservation(const Sequence& sequence, int change);
  void add_rows(Slot slot, int row_limit);

  int context_;
  int logit_rows_;
  PagePool pool_;
  /// Pages that the running texts can come to need together. One that is held firmly counts once,
  /// however many share it. Any other counts for each holder, as each will need its own.
  int reserved_ = 0;
  std::span<int> firm_holders_;  ///< By page.
  std::span<Sequence> sequences_;
  std::span<Slot> order_;
  int count_ = 0;

  std::span<model::Row> rows_;
  std::span<Slot> owners_;
  int row_count_ = 0;
  int logit_row_count_ = 0;
};

}  // namespace gpt2::engine
